// FORWARD
export type { RunFilter, RunReader } from './storage.js';
export type { SqliteStorage as Archive } from './stores/sqlite-storage.js';
