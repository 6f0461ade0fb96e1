// FORWARD
export * from './call-handler.js';
