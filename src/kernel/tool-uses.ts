// FORWARD
export * from './tool-calls.js';
