// FORWARD
export * from './model.js';
