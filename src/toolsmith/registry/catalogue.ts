/** What is listed of a registry's tools, and searching that by words. */
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import type MiniSearch from 'minisearch';
import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { type VersionRecord, versionRecord } from './version.js';

/** Describes a {@link ToolSummary}. */
export const toolSummary = z.object({
  name: z.string(),
  version: z.int(),
  kind: z.enum(['generated', 'predefined']),
  signature: z.string(),
  description: z.string(),
  tags: z.array(z.string()),
  /** The host tools that it calls. */
  uses: z.array(z.string()),
  /** The saved tools that it calls. */
  needs: z.array(z.string()),
  /** What it needs installed. */
  packages: z.array(z.string()),
  /** Its files were changed by hand, so it cannot be loaded. */
  edited: z.boolean(),
  /** Why its files cannot be read, if so. Only `list` gives such a tool. */
  problem: z.string().optional(),
});

/** A tool, as its active version has it. */
export interface ToolSummary extends z.infer<typeof toolSummary> {}

const tag = z
  .string()
  .trim()
  .regex(/^.{1,100}$/, 'expected a word or a few');

/** Checks what `update` takes. */
export const toolMetadata = optionsObject({
  description: z.string().trim().min(1).max(4000).optional(),
  tags: z.array(tag).max(50).optional(),
});

const standing = z.object({
  version: z.int(),
  active: z.boolean(),
  /** Its files were changed by hand, so it cannot be loaded. */
  edited: z.boolean(),
  usage: z.object({ calls: z.int(), failures: z.int(), totalMs: z.number() }),
});

/** Describes a {@link ToolVersion}. */
export const toolVersion = versionRecord.extend(standing.shape);

/** One version of a tool, with the totals of its calls. */
export interface ToolVersion extends VersionRecord, z.infer<typeof standing> {}

// Git may change files without changing the top folder, so a catalogue is not trusted for long.
const MAX_AGE_MS = 30_000;
// File times are coarse: a change this close to a reading may have left the time as it was.
const RACY_MS = 20;
const MAX_QUERY_CHARS = 500;
const STOP_WORDS =
  /^(an?|and|are|as|at|be|by|for|from|in|into|is|its?|of|on|or|that|the|this|to|tool|with)$/;

/** The tools that could be read from a folder at one time, and an index of their words. */
export class Catalogue {
  readonly tools: ToolSummary[];
  readonly #folder: string;
  readonly #changedAtMs: number;
  readonly #readAtMs = Date.now();
  readonly #words: MiniSearch<ToolSummary>;

  constructor(folder: string, read: () => ToolSummary[]) {
    this.#folder = folder;
    this.#changedAtMs = changedAtMs(folder);
    this.tools = read();

    // Loaded only now, so that a program with no registry starts sooner.
    const Index: typeof MiniSearch = createRequire(import.meta.url)('minisearch');
    this.#words = new Index<ToolSummary>({
      idField: 'name',
      fields: ['name', 'description', 'tags'],
      tokenize: (text) => text.split(/[^\p{L}\p{N}]+/u),
      processTerm: stemOf,
      searchOptions: { prefix: (term) => term.length > 3, boost: { name: 3, tags: 2 } },
    });
    this.#words.addAll(this.tools);
  }

  get isCurrent(): boolean {
    return (
      changedAtMs(this.#folder) === this.#changedAtMs &&
      this.#readAtMs - this.#changedAtMs > RACY_MS &&
      Date.now() - this.#readAtMs < MAX_AGE_MS
    );
  }

  /** The best match first. */
  namesMatching(query: string): string[] {
    return this.#words.search(query.slice(0, MAX_QUERY_CHARS)).map(({ id }) => String(id));
  }
}

/** Each write of Codewright's changes this, as it goes through a file in the top folder. */
function changedAtMs(folder: string): number {
  return statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

/** Enough for `converts` and `converting` to find `convert`. */
function stemOf(word: string): string | null {
  const plain = word.toLowerCase();
  return STOP_WORDS.test(plain) ? null : plain.replace(/(?<=\p{L}{3})(ing|ed|es|s|e)$/u, '');
}
