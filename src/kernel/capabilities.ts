// FORWARD
export * from './backend.js';
