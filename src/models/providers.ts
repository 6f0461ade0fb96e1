// FORWARD
export * from './open-model.js';
