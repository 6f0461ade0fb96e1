import * as z from 'zod';
import { identifier, optionsObject, parseOptions } from '../core/options.js';
import { isRecord } from '../core/values.js';
import type { Archive } from './archive.js';
import type { Memory } from './memory.js';
import type { RunSummary, StoredEvent } from './records.js';

/** Runs, their events and files, and conversations, in one SQLite file that processes may share. */
export interface Store {
  /** Its conversations. An agent with this store uses it, unless given another `memory`. */
  readonly memory: Memory;
  /** Newest first, 50 by default. For the next page, pass the last `runId` as `before`. */
  listRuns(options?: { limit?: number; before?: string }): Promise<RunSummary[]>;
  getRun(runId: string): Promise<RunSummary | undefined>;
  /**
   * The events of a run and of those nested in it, from just `after` a `seq`. Files have no bytes.
   */
  getEvents(runId: string, options?: { after?: number }): Promise<StoredEvent[]>;
  /** Deletes a run, its files and its turn of a conversation. One that is under way is refused. */
  deleteRun(runId: string): Promise<void>;
  /** Closing twice is fine. Close the agents that use it first. */
  close(): Promise<void>;
}

// Registered, so that a store from another copy of this package is known too.
const ARCHIVE = Symbol.for('codewright.archive');

const listOptions = optionsObject({
  limit: z.int().min(1).default(50),
  before: identifier.optional(),
});
const eventOptions = optionsObject({ after: z.int().min(0).default(0) });

/** Checks a `store` option. */
export const storeOption = z.custom(
  (given) => isRecord(given) && ARCHIVE in given,
  'expected a store: await openStore(path)',
);

/** Opens the store at `path`, making or upgrading it as needed. `:memory:` is one in no file. */
export async function openStore(path: string): Promise<Store> {
  parseOptions(z.string('give the path of a file').min(1), path, 'openStore');
  const archive = new (await import('./archive.js')).Archive(path);
  const idOf = (given: string) => parseOptions(identifier, given, 'runId');

  const store: Store = {
    memory: archive.memory,
    listRuns: async (options = {}) => archive.list(parseOptions(listOptions, options, 'listRuns')),
    getRun: async (runId) => archive.find(idOf(runId)),
    getEvents: async (runId, options = {}) =>
      archive.read(idOf(runId)).events(parseOptions(eventOptions, options, 'getEvents').after),
    deleteRun: async (runId) => archive.delete(idOf(runId)),
    close: async () => archive.close(),
  };
  return Object.assign(store, { [ARCHIVE]: archive });
}

/** The part of a store that is not for users. */
export function archiveOf(store: Store): Archive {
  return Reflect.get(store, ARCHIVE);
}
