// FORWARD
export * from '../dialects.js';
