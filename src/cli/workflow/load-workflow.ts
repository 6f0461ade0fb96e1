// FORWARD
export * from './workflow.js';
