// FORWARD
export type { Restored as Awakening } from './restore-point.js';
