// FORWARD
export { turnEntry } from './memory.js';
export { type EncodedEvent, RUN_STATUSES, type RunPoint, type RunSummary } from './storage.js';
export { encodeEvent } from './stored-events.js';
