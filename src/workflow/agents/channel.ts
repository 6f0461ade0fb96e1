// FORWARD
export * from '../phase.js';
