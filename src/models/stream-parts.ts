// FORWARD
export * from './read-reply.js';
