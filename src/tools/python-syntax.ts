// FORWARD
export * from './syntax.js';
