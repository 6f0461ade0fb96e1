// FORWARD
export * from '../choose-model.js';
