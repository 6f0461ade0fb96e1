import * as z from 'zod';
import { identifier, optionsObject, parseOptions } from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import type { Memory } from './memory.js';
import {
  DEFAULT_REWIND_MB,
  type PruneOptions,
  type RunStorage,
  type RunSummary,
} from './storage.js';

/** Runs, their events and files, and conversations. */
export interface Store {
  /** What agents and workflows write their runs through. */
  readonly storage: RunStorage;
  /**
   * Its conversations. An agent with this store uses it, unless given another `memory`. Its `clear`
   * erases a conversation's runs too.
   */
  readonly memory: Memory;
  /** Newest first, 50 by default. For the next page, pass the last `runId` as `before`. */
  listRuns(options?: { limit?: number; before?: string }): Promise<RunSummary[]>;
  getRun(runId: string): Promise<RunSummary | undefined>;
  /** The events of a run and of those nested in it, from just `after` a `seq`. Files have no bytes. */
  getEvents(runId: string, options?: { after?: number }): Promise<StoredEvent[]>;
  /** Erases a run, with its files, its saved states and its turn. One that is under way is refused. */
  deleteRun(runId: string): Promise<void>;
  /** Removes old runs and states, and gives their room back to the disk. */
  prune(options?: PruneOptions): Promise<{ runs: number; freedBytes: number }>;
  /** Closing twice is fine. Close the agents that use it first. */
  close(): Promise<void>;
}

/** An event as a store gives it back. */
export type StoredEvent = { type: string; runId: string; seq: number } & Record<string, unknown>;

const storeOptions = optionsObject({
  /** How many MB to keep of earlier steps' states, for `from`. The oldest go first. */
  rewindMb: z.number().min(0).default(DEFAULT_REWIND_MB),
});

/** The options of {@link openStore}. */
export interface StoreOptions extends z.input<typeof storeOptions> {}

const listOptions = optionsObject({
  limit: z.int().min(1).default(50),
  before: identifier.optional(),
});
const pruneOptions = optionsObject({
  before: z.date().optional(),
  rewindMb: z.number().min(0).optional(),
});
const eventOptions = optionsObject({ after: z.int().min(0).default(0) });

const isStorage = (given: unknown) => typeof fieldOf(given, 'takeOver') === 'function';

/** Checks a `store` option. */
export const storeOption = z.custom<Store>(
  (given) => isStorage(fieldOf(given, 'storage')),
  'expected a store: await openStore(path)',
);

/**
 * Opens the SQLite file at a path, which processes may share, and makes or upgrades it as needed.
 * `:memory:` is a store in no file. In place of a path it takes a {@link RunStorage} of your own.
 */
export async function openStore(
  place: string | RunStorage,
  options: StoreOptions = {},
): Promise<Store> {
  if (!isStorage(place))
    parseOptions(
      z.string('give the path of a file, or a whole RunStorage').min(1),
      place,
      'openStore',
    );
  const { rewindMb } = parseOptions(storeOptions, options, 'openStore');
  const storage = typeof place === 'string' ? await openSqlite(place, rewindMb) : place;
  const idOf = (given: string) => parseOptions(identifier, given, 'runId');

  return {
    storage,
    memory: storage.memory,
    listRuns: async (options = {}) => storage.list(parseOptions(listOptions, options, 'listRuns')),
    getRun: async (runId) => storage.find(idOf(runId)),
    getEvents: async (runId, options = {}) =>
      storage
        .read(idOf(runId))
        .events(parseOptions(eventOptions, options, 'getEvents').after)
        .map((event) => ({ ...event })),
    deleteRun: async (runId) => storage.delete([idOf(runId)]),
    prune: async (options = {}) => storage.prune(parseOptions(pruneOptions, options, 'prune')),
    close: async () => storage.close(),
  };
}

/** With no path, it is in a temporary file that nothing else can open, and is gone once closed. */
export async function openSqlite(path: string | undefined, rewindMb: number): Promise<RunStorage> {
  const { SqliteStorage } = await import('./stores/sqlite-storage.js');
  return new SqliteStorage(path, rewindMb);
}
