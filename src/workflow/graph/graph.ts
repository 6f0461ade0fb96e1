// FORWARD
export * from '../graph.js';
