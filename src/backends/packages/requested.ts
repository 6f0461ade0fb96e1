// FORWARD
export * from './requirements.js';
