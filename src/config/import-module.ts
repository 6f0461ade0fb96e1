// FORWARD
export * from './user-modules.js';
