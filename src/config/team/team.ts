// FORWARD
export * from '../team.js';
