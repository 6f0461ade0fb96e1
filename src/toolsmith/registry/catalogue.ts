/** The tools in a registry: finding them, loading them, and the rules on changing them. */
import MiniSearch from 'minisearch';
import { CodewrightError } from '../../core/errors.js';
import type { ToolUse } from '../../kernel/tool-calls.js';
import type { PythonTool, ToolUsage } from '../../tools/tool.js';
import { RegistryFolder, type StoredVersion } from './folder.js';
import { problemWithName, type VersionRecord } from './version.js';

/** A tool, as its active version has it. */
export interface ToolSummary {
  name: string;
  version: number;
  kind: 'generated' | 'predefined';
  signature: string;
  description: string;
  tags: string[];
  /** The host tools that it calls. */
  uses: string[];
  /** Its files were changed by hand, so it cannot be loaded. */
  edited: boolean;
  /** Why its files cannot be read, if so. Only `list` gives such a tool. */
  problem?: string;
}

/** One version of a tool, with the totals of its calls. */
export interface ToolVersion extends VersionRecord {
  version: number;
  active: boolean;
  /** Its files were changed by hand, so it cannot be loaded. */
  edited: boolean;
  usage: ToolUsage;
}

/** The tools that could be read at one time, and an index of their words. */
interface Index {
  tools: ToolSummary[];
  words: MiniSearch<ToolSummary>;
  changedAtMs: number;
  builtAtMs: number;
}

// Git may change files without changing the top folder, so an index is not trusted for long.
const MAX_INDEX_AGE_MS = 30_000;
// File times are coarse: a change this close to a reading may have left the time as it was.
const RACY_MS = 20;
const MAX_QUERY_CHARS = 500;
const STOP_WORDS = new Set(
  'a an and are as at be by for from in into is it its of on or that the this to tool with'.split(
    ' ',
  ),
);

/** What is behind a `Registry`. It is synchronous, and trusts its arguments but for names. */
export class Catalogue {
  readonly folder: RegistryFolder;
  #index: Index | undefined;

  constructor(path: string) {
    this.folder = new RegistryFolder(path);
  }

  /** Of the tools that can be read. */
  get names(): string[] {
    return this.#currentIndex().tools.map(({ name }) => name);
  }

  /** The active version of each of those. */
  get active(): Record<string, number> {
    return Object.fromEntries(
      this.#currentIndex().tools.map(({ name, version }) => [name, version]),
    );
  }

  list(kind: 'all' | ToolSummary['kind']): ToolSummary[] {
    const all = this.folder.names().flatMap((name) => this.#listed(name) ?? []);
    return all.filter((tool) => kind === 'all' || tool.kind === kind);
  }

  search(query: string, limit: number, accepts = (_: ToolSummary) => true): ToolSummary[] {
    const found: ToolSummary[] = [];
    for (const name of this.#namesMatching(query)) {
      const tool = this.findReadable(name);
      if (tool && accepts(tool) && found.push(tool) === limit) break;
    }
    return found;
  }

  find(name: string): ToolSummary | undefined {
    const numbering = this.folder.numbering(name);
    const active = this.folder.activeVersion(name, numbering);
    if (active === undefined) return undefined;
    const { signature, description, uses, origin, edited } = this.folder.readVersion(name, active);
    const isNewest = active === numbering.highest;
    const isPredefined = isNewest ? origin.kind === 'predefined' : this.isPredefined(name);
    return {
      name,
      version: active,
      kind: isPredefined ? 'predefined' : 'generated',
      signature,
      description: this.#descriptionOf(name) ?? description,
      tags: this.folder.readNote(name, 'tags.txt')?.split(/\r?\n/).filter(Boolean) ?? [],
      uses,
      edited,
    };
  }

  /** One tool whose files are damaged must not keep the others from being found. */
  findReadable(name: string): ToolSummary | undefined {
    return unlessDamaged(() => this.find(name));
  }

  versions(name: string): ToolVersion[] {
    const { versions, active } = this.#versionsOf(name);
    return versions.map((version) => {
      const { source: _, ...record } = this.folder.readVersion(name, version);
      return {
        version,
        active: version === active,
        ...record,
        usage: this.folder.usageOf(name, version),
      };
    });
  }

  /** As it is on disk, edited or not. */
  read(name: string, wanted?: number): StoredVersion & { version: number } {
    const { versions, active } = this.#versionsOf(name);
    const version = wanted ?? active;
    if (versions.includes(version)) return { ...this.folder.readVersion(name, version), version };
    const message = `${name} has no version ${version}. It has: ${versions.join(', ')}.`;
    throw new CodewrightError('tool-not-found', message);
  }

  load(name: string, wanted?: number): PythonTool {
    const { version, description, signature, input, uses, source } = this.#readPassed(name, wanted);
    return {
      kind: 'python',
      name,
      version,
      signature,
      input,
      uses,
      source,
      description: this.#descriptionOf(name) ?? description,
      onUse: (usage) => this.folder.logUse(name, version, usage),
    };
  }

  /** The counts come from a kernel, so they may name a tool that does not exist. */
  logUse({ name, version, ...usage }: ToolUse): void {
    const isKnown =
      !problemWithName(name) && this.folder.numbering(name).versions.includes(version);
    if (isKnown) this.folder.logUse(name, version, usage);
  }

  update(
    name: string,
    { description, tags }: { description?: string | undefined; tags?: string[] | undefined },
  ): void {
    this.#versionsOf(name);
    if (description) this.folder.writeNote(name, 'description.txt', `${description}\n`);
    if (tags) this.folder.writeNote(name, 'tags.txt', tags.map((tag) => `${tag}\n`).join(''));
  }

  rollback(name: string, version: number): void {
    const { highest } = this.#versionsOf(name);
    this.#readPassed(name, version);
    this.folder.writeNote(name, 'active.json', `${JSON.stringify({ active: version, highest })}\n`);
  }

  delete(name: string): void {
    const { versions, highest } = this.folder.numbering(name);
    if (versions.length === 0) throw this.#notFound(name);
    if (this.isPredefined(name)) {
      throw new CodewrightError(
        'tool-protected',
        `${name} is predefined, so it cannot be deleted.`,
      );
    }
    this.folder.remove(name, highest);
  }

  /** By its newest version that can be read, so that a rollback does not lift the protection. */
  isPredefined(name: string): boolean {
    for (const version of this.folder.numbering(name).versions.toReversed()) {
      const stored = unlessDamaged(() => this.folder.readVersion(name, version));
      if (stored) return stored.origin.kind === 'predefined';
    }
    return false;
  }

  #listed(name: string): ToolSummary | undefined {
    try {
      return this.find(name);
    } catch (error) {
      if (!(error instanceof CodewrightError)) throw error;
      return {
        name,
        version: this.folder.numbering(name).highest,
        kind: this.isPredefined(name) ? 'predefined' : 'generated',
        signature: name,
        description: '',
        tags: [],
        uses: [],
        edited: true,
        problem: error.message,
      };
    }
  }

  #descriptionOf(name: string): string | undefined {
    return this.folder.readNote(name, 'description.txt')?.trim() || undefined;
  }

  #readPassed(name: string, wanted: number | undefined) {
    const stored = this.read(name, wanted);
    if (!stored.edited) return stored;
    const problem = `Version ${stored.version} of ${name} was edited after it passed its tests.`;
    const advice = `Undo the edit, or run \`codewright tools test ${name}\`, which registers an edit of the active version if it passes.`;
    throw new CodewrightError('tool-edited', `${problem} ${advice}`);
  }

  #versionsOf(name: string) {
    const numbering = this.folder.numbering(name);
    const active = this.folder.activeVersion(name, numbering);
    if (active === undefined) throw this.#notFound(name);
    return { ...numbering, active };
  }

  /** The best match first. */
  #namesMatching(query: string): string[] {
    const { words } = this.#currentIndex();
    return words.search(query.slice(0, MAX_QUERY_CHARS)).map(({ id }) => String(id));
  }

  /** Reads every tool again only if the folder has changed. */
  #currentIndex(): Index {
    const [changedAtMs, nowMs] = [this.folder.changedAtMs, Date.now()];
    const last = this.#index;
    const isUnchanged = last?.changedAtMs === changedAtMs && last.builtAtMs - changedAtMs > RACY_MS;
    if (isUnchanged && nowMs - last.builtAtMs < MAX_INDEX_AGE_MS) return last;

    const tools = this.folder.names().flatMap((name) => this.findReadable(name) ?? []);
    const words = new MiniSearch<ToolSummary>({
      idField: 'name',
      fields: ['name', 'description', 'tags'],
      tokenize: (text) => text.split(/[^\p{L}\p{N}]+/u),
      processTerm: stemOf,
      searchOptions: { prefix: (term) => term.length > 3, boost: { name: 3, tags: 2 } },
    });
    words.addAll(tools);
    this.#index = { tools, words, changedAtMs, builtAtMs: nowMs };
    return this.#index;
  }

  #notFound(name: string): CodewrightError {
    const similar = this.#namesMatching(name).slice(0, 3);
    const advice =
      similar.length > 0
        ? `Did you mean ${similar.join(' or ')}?`
        : '`codewright tools list` shows those that are.';
    return new CodewrightError(
      'tool-not-found',
      `There is no tool ${name} in ${this.folder.path}. ${advice}`,
    );
  }
}

function unlessDamaged<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof CodewrightError) return undefined;
    throw error;
  }
}

/** Enough for `converts` and `converting` to find `convert`. */
function stemOf(word: string): string | null {
  const plain = word.toLowerCase();
  return STOP_WORDS.has(plain) ? null : plain.replace(/(?<=\p{L}{3})(ing|ed|es|s|e)$/u, '');
}
