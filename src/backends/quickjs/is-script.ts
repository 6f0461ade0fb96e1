// FORWARD
export * from '../../kernel/backend.js';
