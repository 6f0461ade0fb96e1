// FORWARD
export * from './pipeline.js';
