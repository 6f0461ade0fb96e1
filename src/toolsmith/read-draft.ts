// FORWARD
export * from './drafting.js';
