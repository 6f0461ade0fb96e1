// FORWARD
export * from '../code-tool.js';
