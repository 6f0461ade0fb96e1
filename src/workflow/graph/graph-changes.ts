// FORWARD
export * from '../graph-changes.js';
