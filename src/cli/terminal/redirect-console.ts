// FORWARD
export * from './print-result.js';
