// FORWARD
export * from './install.js';
