import * as z from 'zod';
import { identifier, optionsObject, parseOptions } from '../core/options.js';
import { isRecord } from '../core/values.js';
import type { Archive, PruneOptions } from './archive.js';
import type { Memory } from './memory.js';
import type { RunSummary, StoredEvent } from './records.js';

/** Runs, their events and files, and conversations, in one SQLite file that processes may share. */
export interface Store {
  /**
   * Its conversations. An agent with this store uses it, unless given another `memory`. Its `clear`
   * erases a conversation's runs too.
   */
  readonly memory: Memory;
  /** Newest first, 50 by default. For the next page, pass the last `runId` as `before`. */
  listRuns(options?: { limit?: number; before?: string }): Promise<RunSummary[]>;
  getRun(runId: string): Promise<RunSummary | undefined>;
  /**
   * The events of a run and of those nested in it, from just `after` a `seq`. Files have no bytes.
   */
  getEvents(runId: string, options?: { after?: number }): Promise<StoredEvent[]>;
  /** Erases a run, with its files, its saved states and its turn. One that is under way is refused. */
  deleteRun(runId: string): Promise<void>;
  /** Removes old runs and states, and gives their room back to the disk. */
  prune(options?: PruneOptions): Promise<{ runs: number; freedBytes: number }>;
  /** Closing twice is fine. Close the agents that use it first. */
  close(): Promise<void>;
}

/** The options of {@link openStore}. */
export interface StoreOptions {
  /** How much to keep of earlier steps' states, for `from`. The oldest go first. Default: 1,024. */
  rewindMb?: number;
}

// Registered, so that a store from another copy of this package is known too.
const ARCHIVE = Symbol.for('codewright.archive');

const listOptions = optionsObject({
  limit: z.int().min(1).default(50),
  before: identifier.optional(),
});
const storeOptions = optionsObject({ rewindMb: z.number().min(0).default(1024) });
const pruneOptions = optionsObject({
  before: z.date().optional(),
  rewindMb: z.number().min(0).optional(),
});
const eventOptions = optionsObject({ after: z.int().min(0).default(0) });

/** Checks a `store` option. */
export const storeOption = z.custom(
  (given) => isRecord(given) && ARCHIVE in given,
  'expected a store: await openStore(path)',
);

/** Opens the store at `path`, making or upgrading it as needed. `:memory:` is one in no file. */
export async function openStore(path: string, options: StoreOptions = {}): Promise<Store> {
  parseOptions(z.string('give the path of a file').min(1), path, 'openStore');
  const archive = await openArchive(
    path,
    parseOptions(storeOptions, options, 'openStore').rewindMb,
  );
  const idOf = (given: string) => parseOptions(identifier, given, 'runId');

  const store: Store = {
    memory: archive.memory,
    listRuns: async (options = {}) => archive.list(parseOptions(listOptions, options, 'listRuns')),
    getRun: async (runId) => archive.find(idOf(runId)),
    getEvents: async (runId, options = {}) =>
      archive
        .read(idOf(runId))
        .events(parseOptions(eventOptions, options, 'getEvents').after)
        .map((event) => ({ ...event })),
    deleteRun: async (runId) => archive.delete([idOf(runId)]),
    prune: async (options = {}) => archive.prune(parseOptions(pruneOptions, options, 'prune')),
    close: async () => archive.close(),
  };
  return Object.assign(store, { [ARCHIVE]: archive });
}

/** With no path, it is in a temporary file that nothing else can open, and is gone once closed. */
export async function openArchive(path: string | undefined, rewindMb: number): Promise<Archive> {
  const { SqliteArchive } = await import('./stores/sqlite-archive.js');
  return new SqliteArchive(path, rewindMb);
}

/** The part of a store that is not for users. */
export function archiveOf(store: Store): Archive {
  return Reflect.get(store, ARCHIVE);
}
