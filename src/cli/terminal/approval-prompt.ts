// FORWARD
export * from './screen.js';
