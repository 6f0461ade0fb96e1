// FORWARD
export * from './files.js';
