/**
 * Keeps a run's large values in a store. Clients and activities swap them for references, which the
 * workflow passes on unread. With the SDK's own external storage the workflow would hold every value
 * in memory, and fetch them all at each replay, where a failure reaches no client.
 */
import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { CodewrightError } from '../../core/errors.js';
import { isRecord, type Json, TAG } from '../../core/values.js';
import type { Store } from '../../runs/store.js';
import type { ValueStorage } from '../../runs/value-storage.js';
import type { Approval } from '../graph.js';

// A reference takes 70 bytes. A fan-out's results travel together, so even small ones add up.
const MAX_INLINE_BYTES = 256;
const MAX_STORED_BYTES = 100_000_000;
const QUERIES_AT_ONCE = 4;
/** The tag of a reference. `decodeValue` refuses it, so one that is missed cannot pass for data. */
const STORED = 'stored';
/** Begins a line of a journal that stands for some lines in the store. */
const STORED_LINE = '@';

/** One run's values in a store. Those that it takes and gives are encoded. */
export class StoredValues {
  readonly set: string;
  readonly #storage: ValueStorage;
  readonly #inTurn = pLimit(QUERIES_AT_ONCE);

  /** For a new run, if there is a store. */
  static async create(store: Store | undefined, runId: string): Promise<StoredValues | undefined> {
    const storage = store?.storage.values;
    if (!storage) return undefined;
    const set = randomUUID();
    await storage.create(set, runId);
    return new StoredValues(storage, set);
  }

  /** For a run that was begun with that `set`, if it was. Throws unless `store` has it. */
  static async find(
    store: Store | undefined,
    set: string | undefined,
    who: 'client' | 'worker',
  ): Promise<StoredValues | undefined> {
    if (set === undefined) return undefined;
    const storage = store?.storage.values;
    if (!storage) {
      const message = `The run keeps its large values in a store, and this ${who} has none. Give it the \`store\` (--store) that the run was begun with.`;
      throw new CodewrightError('invalid-option', message);
    }
    if (await storage.has(set)) return new StoredValues(storage, set);
    const message = `The run's large values are not in this ${who}'s store. Either the run was begun with another \`store\` (--store), or they have been pruned or deleted.`;
    throw new CodewrightError('state-gone', message);
  }

  private constructor(storage: ValueStorage, set: string) {
    this.#storage = storage;
    this.set = set;
  }

  /** The store prunes them only once they are `ended`. */
  mark(state: 'open' | 'ended'): Promise<void> {
    return this.#storage.mark(this.set, state);
  }

  /** The value if it is small, or else a reference to it. Throws `limit-exceeded`. */
  async put(value: Json): Promise<Json> {
    const json = JSON.stringify(value);
    const bytes = Buffer.byteLength(json);
    if (bytes <= MAX_INLINE_BYTES) return value;
    if (bytes <= MAX_STORED_BYTES) return { [TAG]: STORED, value: await this.#write(json) };
    const message = `A value came to ${(bytes / 1e6).toFixed(1)} MB, and the store takes ${MAX_STORED_BYTES / 1e6}. Write it to a file that the workers share, and pass on its name.`;
    throw new CodewrightError('limit-exceeded', message);
  }

  /** For a list of items or a packed input, which must keep its shape. */
  putParts(value: Json): Promise<Json> {
    return mapParts(value, (part) => this.put(part));
  }

  /** Puts values back for their references, which the walk may have gathered in lists and records. */
  async get(value: Json): Promise<Json> {
    if (!isRecord(value) || !Object.hasOwn(value, TAG)) {
      return mapParts(value, (part) => this.get(part));
    }
    // Under any other tag is a user's own data, whatever it looks like.
    if (value[TAG] !== STORED) return value;
    return JSON.parse(await this.#read(String(value.value), { revealKeys: true }));
  }

  /** {@link get} for each phase's result. */
  getResults(results: Record<string, Json>): Promise<Record<string, Json>> {
    return mapFields(results, (result) => this.get(result));
  }

  /** {@link put} for each call's input. */
  putCalls(calls: Approval[]): Promise<Approval[]> {
    return Promise.all(calls.map(async (call) => ({ ...call, input: await this.put(call.input) })));
  }

  /** The reverse of {@link putCalls}. */
  getCalls(calls: Approval[]): Promise<Approval[]> {
    return Promise.all(calls.map(async (call) => ({ ...call, input: await this.get(call.input) })));
  }

  /** Whole lines of a journal if they are short, or else one line that refers to them. */
  async putLines(lines: string): Promise<string> {
    if (Buffer.byteLength(lines) <= MAX_INLINE_BYTES) return lines;
    return `${STORED_LINE}${await this.#write(JSON.stringify(lines))}\n`;
  }

  /** The reverse of {@link putLines}, for a whole journal. That puts its own API keys back. */
  async getLines(journal: string): Promise<string> {
    const expand = async (line: string): Promise<string> =>
      line.startsWith(STORED_LINE)
        ? JSON.parse(await this.#read(line.slice(1), { revealKeys: false }))
        : `${line}\n`;
    return (await Promise.all(journal.split('\n').slice(0, -1).map(expand))).join('');
  }

  #write(json: string): Promise<string> {
    return this.#inTurn(() => this.#storage.put(this.set, json));
  }

  async #read(name: string, options: { revealKeys: boolean }): Promise<string> {
    const json = await this.#inTurn(() => this.#storage.get(this.set, name, options));
    if (json !== undefined) return json;
    const message =
      "One of the run's large values is missing from the store, or damaged. Restore the store from a backup, or begin a new run.";
    throw new CodewrightError('state-damaged', message);
  }
}

type Change = (part: Json) => Promise<Json>;

async function mapParts(value: Json, change: Change): Promise<Json> {
  if (Array.isArray(value)) return Promise.all(value.map(change));
  return typeof value === 'object' && value !== null ? mapFields(value, change) : value;
}

async function mapFields(fields: Record<string, Json>, change: Change) {
  const changed = Object.entries(fields).map(
    async ([name, field]) => [name, await change(field)] as const,
  );
  return Object.fromEntries(await Promise.all(changed));
}
