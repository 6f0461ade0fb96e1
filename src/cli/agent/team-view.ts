// FORWARD
export * from '../terminal/run-view.js';
