// FORWARD
export * from '../read-config.js';
