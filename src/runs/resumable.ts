// FORWARD
export { isResumable } from './run-state.js';
