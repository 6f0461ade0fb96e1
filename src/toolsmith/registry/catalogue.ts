import { CodewrightError } from '../../core/errors.js';
import type { ToolUse } from '../../kernel/tool-uses.js';
import type { PythonTool, ToolUsage } from '../../tools/python-tool.js';
import { RegistryFolder, type StoredVersion } from './folder.js';
import { SearchIndex } from './search-index.js';
import { problemWithName } from './tool-name.js';
import { logUse, usageOf } from './usage-log.js';
import type { VersionRecord } from './version.js';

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

/** One version of a tool, and how it has fared. */
export interface ToolVersion extends VersionRecord {
  version: number;
  active: boolean;
  /** Its files were changed by hand, so it cannot be loaded. */
  edited: boolean;
  usage: ToolUsage;
}

/** The tools in a registry's folder, and the rules on changing them. */
export class Catalogue {
  readonly folder: RegistryFolder;
  readonly #index: SearchIndex;

  constructor(path: string) {
    this.folder = new RegistryFolder(path);
    this.#index = new SearchIndex({
      changedAtMs: () => this.folder.changedAtMs,
      readAll: () => this.folder.names().flatMap((name) => this.findSound(name) ?? []),
    });
  }

  /** Of those that can be read. */
  get names(): string[] {
    return this.#index.names;
  }

  /** The active version of each of those. */
  get active(): Record<string, number> {
    return this.#index.versions;
  }

  list(kind: 'all' | ToolSummary['kind']): ToolSummary[] {
    const all = this.folder.names().flatMap((name) => this.#listed(name) ?? []);
    return all.filter((tool) => kind === 'all' || tool.kind === kind);
  }

  search(query: string, limit: number, accepts = (_: ToolSummary) => true): ToolSummary[] {
    const found: ToolSummary[] = [];
    for (const name of this.#index.search(query)) {
      const tool = this.findSound(name);
      if (tool && accepts(tool) && found.push(tool) === limit) break;
    }
    return found;
  }

  find(name: string): ToolSummary | undefined {
    const { active, versions } = this.folder.shelf(name);
    if (active === undefined) return undefined;
    const { signature, description, uses, origin, edited } = this.folder.readVersion(name, active);
    const isPredefined =
      active === versions.at(-1) ? origin.kind === 'predefined' : this.isPredefined(name);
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

  /** One tool whose files are spoilt must not keep the others from being found. */
  findSound(name: string): ToolSummary | undefined {
    return unlessSpoilt(() => this.find(name));
  }

  versions(name: string): ToolVersion[] {
    const { versions, active } = this.#shelfOf(name);
    return versions.map((version) => {
      const { source: _, ...record } = this.folder.readVersion(name, version);
      return {
        version,
        active: version === active,
        ...record,
        usage: usageOf(this.folder.path, name, version),
      };
    });
  }

  /** As it is on disk, edited or not. */
  read(name: string, wanted?: number): StoredVersion & { version: number } {
    const { versions, active } = this.#shelfOf(name);
    const version = wanted ?? active;
    if (versions.includes(version)) return { ...this.folder.readVersion(name, version), version };
    const message = `${name} has no version ${version}. It has: ${versions.join(', ')}.`;
    throw new CodewrightError('tool-not-found', message);
  }

  load(name: string, wanted?: number): PythonTool {
    const { version, description, signature, input, uses, source } = this.#readPassed(name, wanted);
    return {
      kind: 'python',
      ...{ name, version, signature, input, uses, source },
      description: this.#descriptionOf(name) ?? description,
      onUse: (usage) => logUse(this.folder.path, { ...usage, name, version }),
    };
  }

  /** For a kernel's own account, which may name anything. */
  logUse(use: ToolUse): void {
    const isKnown =
      !problemWithName(use.name) && this.folder.shelf(use.name).versions.includes(use.version);
    if (isKnown) logUse(this.folder.path, use);
  }

  update(
    name: string,
    { description, tags }: { description?: string | undefined; tags?: string[] | undefined },
  ): void {
    this.#shelfOf(name);
    if (description) this.folder.writeNote(name, 'description.txt', `${description}\n`);
    if (tags) this.folder.writeNote(name, 'tags.txt', tags.map((tag) => `${tag}\n`).join(''));
  }

  rollback(name: string, version: number): void {
    const { spent: highest } = this.#shelfOf(name);
    this.#readPassed(name, version);
    this.folder.writeNote(name, 'active.json', `${JSON.stringify({ active: version, highest })}\n`);
  }

  delete(name: string): void {
    const { versions, spent } = this.folder.numbering(name);
    if (versions.length === 0) throw this.#notFound(name);
    if (this.isPredefined(name)) {
      throw new CodewrightError(
        'invalid-option',
        `${name} is predefined, so it cannot be deleted.`,
      );
    }
    this.folder.remove(name, spent);
  }

  /** By its newest version that can be read, so that a rollback does not lift the protection. */
  isPredefined(name: string): boolean {
    for (const version of this.folder.numbering(name).versions.toReversed()) {
      const stored = unlessSpoilt(() => this.folder.readVersion(name, version));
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
        version: this.folder.numbering(name).spent,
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

  #shelfOf(name: string) {
    const shelf = this.folder.shelf(name);
    if (shelf.active !== undefined) return { ...shelf, active: shelf.active };
    throw this.#notFound(name);
  }

  #notFound(name: string): CodewrightError {
    const similar = this.#index.search(name).slice(0, 3);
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

function unlessSpoilt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof CodewrightError) return undefined;
    throw error;
  }
}
