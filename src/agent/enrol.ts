// FORWARD
export { type QueuedTask as Enrolment, queueTask as enrol } from './agent.js';
