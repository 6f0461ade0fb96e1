import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { identifier, optionsObject, parseOptions } from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import type { RunEvent } from './events.js';
import { cancelRun, pagesOf } from './follow.js';
import type { Memory } from './memory.js';
import {
  type BuiltInStorage,
  DEFAULT_REWIND_MB,
  type PruneOptions,
  type RunStorage,
  type RunSummary,
} from './storage.js';
import { decodeEvent } from './stored-events.js';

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
  listRuns(options?: {
    limit?: number;
    before?: string;
    conversation?: string;
  }): Promise<RunSummary[]>;
  getRun(runId: string): Promise<RunSummary | undefined>;
  /** The events of a run and of those nested in it, from just `after` a `seq`. Files have no bytes. */
  getEvents(runId: string, options?: { after?: number }): Promise<StoredEvent[]>;
  /** Like `getEvents`, and then each new one, for as long as any process has the run under way. */
  follow(
    runId: string,
    options?: { after?: number; signal?: AbortSignal },
  ): AsyncGenerator<RunEvent, void, undefined>;
  /** Stops a run, whichever process drives it, and waits for that. It can be resumed. */
  cancelRun(runId: string): Promise<RunSummary>;
  /**
   * Erases a run, with its files, its saved states and its turn. One that is under way is refused.
   * Of a run on Temporal it erases the large values, even if that is under way.
   */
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
  /** On PostgreSQL: how long a process may be silent before others can take its runs. */
  leaseMs: z.int().min(500).default(15_000),
  /** On PostgreSQL: how long to wait for a database that is away, before runs and requests fail. */
  outageMs: z.int().min(0).default(60_000),
});

/** The options of {@link openStore}. */
export interface StoreOptions extends z.input<typeof storeOptions> {}

const listOptions = optionsObject({
  limit: z.int().min(1).default(50),
  before: identifier.optional(),
  conversation: identifier.optional(),
});
const pruneOptions = optionsObject({
  before: z.date().optional(),
  rewindMb: z.number().min(0).optional(),
});
const eventOptions = optionsObject({ after: z.int().min(0).default(0) });
const followOptions = eventOptions.extend({ signal: z.instanceof(AbortSignal).optional() });

const isStorage = (given: unknown) => typeof fieldOf(given, 'takeOver') === 'function';

/** Checks a `store` option. */
export const storeOption = z.custom<Store>(
  (given) => isStorage(fieldOf(given, 'storage')),
  'expected a store: await openStore(path)',
);

/**
 * Opens the SQLite file at a path, or the database at a `postgres://` URL, and makes or upgrades it
 * as needed. Processes may share either. `:memory:` is a store in no file. It also takes a {@link RunStorage} of your own.
 */
export async function openStore(
  place: string | RunStorage,
  options: StoreOptions = {},
): Promise<Store> {
  if (!isStorage(place))
    parseOptions(
      z.string('give the path of a file, a postgres:// URL, or a whole RunStorage').min(1),
      place,
      'openStore',
    );
  const storage = typeof place === 'string' ? await openStorage(place, options) : place;
  const idOf = (given: string) => parseOptions(identifier, given, 'runId');

  return {
    storage,
    memory: storage.memory,
    listRuns: async (options = {}) => storage.list(parseOptions(listOptions, options, 'listRuns')),
    getRun: async (runId) => storage.find(idOf(runId)),
    async getEvents(runId, options = {}) {
      const { after } = parseOptions(eventOptions, options, 'getEvents');
      const events = await (await storage.read(idOf(runId))).events(after);
      return events.map((event) => ({ ...event }));
    },
    async *follow(runId, options = {}) {
      const { after, signal } = parseOptions(followOptions, options, 'follow');
      for await (const page of pagesOf(storage, idOf(runId), after, signal)) {
        for (const { body } of page) yield decodeEvent(body);
      }
    },
    cancelRun: async (runId) => cancelRun(storage, idOf(runId)),
    async deleteRun(runId) {
      const wasOnTemporal = await storage.values?.delete(idOf(runId));
      if (!wasOnTemporal || (await storage.find(runId))) await storage.delete([idOf(runId)]);
    },
    prune: async (options = {}) => storage.prune(parseOptions(pruneOptions, options, 'prune')),
    close: async () => storage.close(),
  };
}

/** Whether a store's place is a PostgreSQL database. */
export function isPostgresUrl(place: string): boolean {
  return /^postgres(ql)?:\/\//i.test(place);
}

/** What is behind the store at a path or URL. */
export async function openStorage(
  place: string,
  options: StoreOptions = {},
): Promise<BuiltInStorage> {
  const settings = parseOptions(storeOptions, options, 'openStore');
  if (isPostgresUrl(place)) {
    return (await import('./stores/postgres/storage.js')).PostgresStorage.open(place, settings);
  }
  const [scheme] = /^[\s"']*[a-z][a-z\d+]+:\/\//i.exec(place) ?? [];
  if (!scheme) return openSqlite(place, settings.rewindMb);
  const message = `A store cannot be at ${scheme}. Give the path of a file, or a postgres:// URL with no quotes.`;
  throw new CodewrightError('invalid-option', message);
}

/** With no path, it is in a temporary file that nothing else can open, and is gone once closed. */
export async function openSqlite(
  path: string | undefined,
  rewindMb: number,
): Promise<BuiltInStorage> {
  const { SqliteStorage } = await import('./stores/sqlite/storage.js');
  return new SqliteStorage(path, rewindMb);
}
