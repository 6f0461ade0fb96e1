// FORWARD
export * from './command-store.js';
