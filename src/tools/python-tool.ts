// FORWARD
export * from './tool.js';
