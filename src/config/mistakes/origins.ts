// FORWARD
export * from '../mistakes.js';
