/**
 * A registry's files. Each change takes effect by one rename or one new file, so there is no lock,
 * and a process that is killed leaves the old state or the new.
 *
 *   registry.json                  the format
 *   NAME/N/tool.py, version.json   a version. The highest is active, unless
 *   NAME/active.json               names another, and has seen that highest one
 *   NAME/description.txt, tags.txt what was changed of its metadata
 *   NAME/deleted-N                 versions up to N are gone, and their numbers are not used again
 *   .usage/NAME-N                  a line of counts for each cell that called it. Git ignores these
 */
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import type { ToolUse } from '../../kernel/tool-uses.js';
import type { PythonTool, ToolUsage } from '../../tools/tool.js';
import { CallRecord } from './call-record.js';
import { Catalogue, type ToolSummary, type toolMetadata } from './catalogue.js';
import { type LoneTool, withNeeds } from './dependencies.js';
import {
  checkName,
  formatRecord,
  hashOf,
  normaliseSource,
  parseRecord,
  problemWithName,
  type VersionRecord,
} from './version.js';

/** The format that this release writes. It reads format 1 as it is, until it adds a version. */
export const FORMAT = 2;

const SCRATCH = '.tmp-';
const ABANDONED_MS = 3_600_000;
const formatFile = z.object({ format: z.int() });
const activeFile = z.object({ active: z.int(), highest: z.int() });

/** Reads and writes one registry. Its methods are synchronous, and throw the system's errors. */
export class RegistryFolder {
  readonly path: string;
  readonly calls: CallRecord;
  #catalogue: Catalogue | undefined;

  constructor(path: string, { recordCalls = true } = {}) {
    this.path = path;
    this.calls = new CallRecord(path, recordCalls);
    const format = this.#format();
    if (format <= FORMAT) return;
    const problem = `The registry ${path} has format ${format}, and this Codewright knows up to ${FORMAT}.`;
    throw new CodewrightError('registry-failed', `${problem} Upgrade Codewright.`);
  }

  /** Reads every tool again only if the folder has changed. */
  get catalogue(): Catalogue {
    if (this.#catalogue?.isCurrent) return this.#catalogue;
    this.#catalogue = new Catalogue(this.path, () => this.list().filter(({ problem }) => !problem));
    return this.#catalogue;
  }

  /** By name. */
  list(): ToolSummary[] {
    return listIfThere(this.path)
      .flatMap((entry) => (entry.isDirectory() && !problemWithName(entry.name) ? entry.name : []))
      .sort()
      .flatMap((name) => this.find(name) ?? []);
  }

  /** The best match first. */
  search(query: string, limit: number, accepts = (_: ToolSummary) => true): ToolSummary[] {
    const found: ToolSummary[] = [];
    for (const name of this.catalogue.namesMatching(query)) {
      const tool = unlessDamaged(() => this.find(name));
      if (tool && !tool.problem && accepts(tool) && found.push(tool) === limit) break;
    }
    return found;
  }

  /** A tool whose files are damaged has a `problem`, so that the others can still be listed. */
  find(name: string): ToolSummary | undefined {
    const { versions, highest } = this.numbering(name);
    if (versions.length === 0) return undefined;
    try {
      const version = this.activeAmong(name, versions);
      const stored = this.readVersion(name, version);
      const { signature, description, uses, needs = {}, packages = [], origin, edited } = stored;
      const isPredefined =
        version === highest ? origin.kind === 'predefined' : this.isPredefined(name);
      return {
        name,
        version,
        kind: isPredefined ? 'predefined' : 'generated',
        signature,
        description: this.#readNote(name, 'description.txt').trim() || description,
        tags: this.#readNote(name, 'tags.txt').split(/\r?\n/).filter(Boolean),
        uses,
        needs: Object.keys(needs),
        packages,
        edited,
      };
    } catch (error) {
      if (!(error instanceof CodewrightError)) throw error;
      const kind = this.isPredefined(name) ? 'predefined' : 'generated';
      const unknown = {
        signature: name,
        description: '',
        tags: [],
        uses: [],
        needs: [],
        packages: [],
      };
      return { name, version: highest, kind, ...unknown, edited: true, problem: error.message };
    }
  }

  /** By its newest version that can be read, so that a rollback does not lift the protection. */
  isPredefined(name: string): boolean {
    for (const version of this.numbering(name).versions.toReversed()) {
      const stored = unlessDamaged(() => this.readVersion(name, version));
      if (stored) return stored.origin.kind === 'predefined';
    }
    return false;
  }

  /** A version that is as it was when it passed its tests. The active one, by default. */
  load(name: string, wanted?: number): PythonTool {
    return withNeeds(this.loadAlone(name, wanted), (needed) => this.loadAlone(needed));
  }

  /** Without the saved tools that it calls. */
  loadAlone(name: string, wanted?: number): LoneTool {
    const stored = this.read(name, wanted);
    const { version, edited, description, signature, input, uses, packages, source } = stored;
    if (edited) {
      const problem = `Version ${version} of ${name} was edited after it passed its tests.`;
      const advice = `Undo the edit, or run \`codewright tools test ${name}\`, which registers an edit of the active version if it passes.`;
      throw new CodewrightError('tool-edited', `${problem} ${advice}`);
    }
    return {
      kind: 'python',
      name,
      version,
      signature,
      input,
      uses,
      calls: Object.keys(stored.needs ?? {}),
      packages,
      source,
      description: this.#readNote(name, 'description.txt').trim() || description,
      onUse: (usage) => this.logUse({ name, version, ...usage }),
    };
  }

  /** A version as it is on disk, edited or not. The active one, by default. */
  read(name: string, wanted?: number) {
    const { versions } = this.existing(name);
    const version = wanted ?? this.activeAmong(name, versions);
    if (versions.includes(version)) return this.readVersion(name, version);
    const message = `${name} has no version ${version}. It has: ${versions.join(', ')}.`;
    throw new CodewrightError('tool-not-found', message);
  }

  /** `edited` says that its code or tests are not those that passed. */
  readVersion(name: string, version: number) {
    const source = this.#parse(join(name, `${version}/tool.py`), (text) => text);
    const record = this.#parse(join(name, `${version}/version.json`), parseRecord);
    return { version, ...record, source, edited: hashOf(source, record.tests) !== record.hash };
  }

  /**
   * A tool's versions in rising order, and the highest number used, even by one that is deleted.
   * It goes by the names of files alone, so it works whatever is in them.
   */
  numbering(name: string): { versions: number[]; highest: number } {
    const entries = listIfThere(this.#folderOf(name));
    const numbers = (pattern: RegExp) =>
      entries.flatMap((entry) => pattern.exec(entry.name)?.[1] ?? []).map(Number);
    const deleted = Math.max(0, ...numbers(/^deleted-(\d{1,9})$/));
    const versions = numbers(/^([1-9]\d{0,8})$/)
      .filter((number) => number > deleted)
      .sort((a, b) => a - b);
    return { versions, highest: versions.at(-1) ?? deleted };
  }

  /** Its numbering. Throws if there is no such tool. */
  existing(name: string) {
    const numbering = this.numbering(name);
    if (numbering.versions.length > 0) return numbering;

    const similar = this.catalogue.namesMatching(name).slice(0, 3).join(' or ');
    const advice = similar
      ? `Did you mean ${similar}?`
      : '`codewright tools list` shows those that are.';
    const message = `There is no tool ${name} in ${this.path}. ${advice}`;
    throw new CodewrightError('tool-not-found', message);
  }

  activeAmong(name: string, versions: number[]): number {
    const newest = versions.at(-1) ?? 0;
    if (!this.#readNote(name, 'active.json')) return newest;
    const parse = (text: string) => activeFile.parse(JSON.parse(text));
    const { active, highest } = this.#parse(join(name, 'active.json'), parse);
    return highest === newest && versions.includes(active) ? active : newest;
  }

  /** False if that number was taken meanwhile. */
  addVersion(name: string, version: number, source: string, record: VersionRecord): boolean {
    const target = join(this.#folderOf(name), String(version));
    const draft = this.#scratch();
    try {
      if (this.#format() < FORMAT) this.#writeFormat(draft);
      fs.mkdirSync(draft);
      fs.writeFileSync(join(draft, 'tool.py'), source, { flush: true });
      fs.writeFileSync(join(draft, 'version.json'), formatRecord(record), { flush: true });
      fs.mkdirSync(this.#folderOf(name), { recursive: true });
      fs.renameSync(draft, target);
    } catch (error) {
      fs.rmSync(draft, { recursive: true, force: true });
      if (fs.existsSync(target)) return false;
      throw error;
    }

    // The number may have been both used and deleted since it was chosen.
    if (this.numbering(name).versions.includes(version)) return true;
    fs.rmSync(target, { recursive: true, force: true });
    return false;
  }

  describe(name: string, { description, tags }: z.output<typeof toolMetadata>): void {
    if (description) this.writeNote(name, 'description.txt', `${description}\n`);
    if (tags) this.writeNote(name, 'tags.txt', tags.map((tag) => `${tag}\n`).join(''));
  }

  writeNote(name: string, file: string, text: string): void {
    const target = join(this.#folderOf(name), file);
    const draft = this.#scratch();
    fs.writeFileSync(draft, text, { flush: true });
    fs.renameSync(draft, target);
  }

  remove(name: string, highest: number): void {
    const folder = this.#folderOf(name);
    this.calls.forget(name);
    this.writeNote(name, `deleted-${highest}`, 'These version numbers are not used again.\n');
    for (const { name: entry } of listIfThere(folder)) {
      const [, mark, number] = /^(deleted-)?(\d+)$/.exec(entry) ?? [];
      const isNote = /^(active\.json|description\.txt|tags\.txt)$/.test(entry);
      const isDeleted = Number(number) < highest + (mark ? 0 : 1);
      if (isNote || isDeleted) fs.rmSync(join(folder, entry), { recursive: true, force: true });
    }
  }

  /** The counts come from a kernel, so they may name a tool that does not exist. */
  logUse({ name, version, calls, failures, totalMs, samples = [] }: ToolUse): void {
    try {
      if (!this.numbering(name).versions.includes(version)) return;
      for (const sample of samples) this.calls.add(name, sample);
      fs.mkdirSync(join(this.path, '.usage'), { recursive: true });
      const line = `${calls} ${failures} ${totalMs.toFixed(3)}\n`;
      fs.appendFileSync(join(this.path, '.usage', `${name}-${version}`), line);
    } catch {
      // A count is not worth failing a cell for, so a registry that is read-only just keeps none.
    }
  }

  usageOf(name: string, version: number): ToolUsage {
    const usage = { calls: 0, failures: 0, totalMs: 0 };
    const text = readIfThere(join(this.path, '.usage', `${name}-${version}`));
    for (const [, calls, failures, ms] of text.matchAll(/^(\d+) (\d+) (\d+\.\d+)$/gm)) {
      usage.calls += Number(calls);
      usage.failures += Number(failures);
      usage.totalMs += Number(ms);
    }
    return usage;
  }

  /** 0 if the registry is not yet made. */
  #format(): number {
    if (!fs.existsSync(join(this.path, 'registry.json'))) return 0;
    return this.#parse('registry.json', (text) => formatFile.parse(JSON.parse(text))).format;
  }

  #writeFormat(draft: string): void {
    fs.writeFileSync(draft, `{ "format": ${FORMAT} }\n`, { flush: true });
    fs.renameSync(draft, join(this.path, 'registry.json'));
  }

  #readNote(name: string, file: string): string {
    return readIfThere(join(this.#folderOf(name), file));
  }

  #folderOf(name: string): string {
    const folder = join(this.path, checkName(name));
    if (!fs.lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) return folder;
    const message = `${folder} is a link. Put the tool's own folder there.`;
    throw new CodewrightError('registry-failed', message);
  }

  /** A path to write at before a rename. The registry itself is made by its first write. */
  #scratch(): string {
    const next = () => join(this.path, SCRATCH + randomUUID());
    if (!fs.existsSync(join(this.path, 'registry.json'))) {
      fs.mkdirSync(this.path, { recursive: true });
      fs.appendFileSync(join(this.path, '.gitignore'), `${SCRATCH}*\n.usage/\n`);
      this.#writeFormat(next());
    }

    for (const name of fs.readdirSync(this.path).filter((each) => each.startsWith(SCRATCH))) {
      const madeAt = fs.statSync(join(this.path, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
      if (Date.now() - madeAt > ABANDONED_MS) {
        fs.rmSync(join(this.path, name), { recursive: true, force: true });
      }
    }
    return next();
  }

  #parse<Result>(file: string, parse: (text: string) => Result): Result {
    const path = join(this.path, file);
    try {
      return parse(normaliseSource(fs.readFileSync(path, 'utf8')));
    } catch (cause) {
      const message = `${path} cannot be read: ${messageOf(cause).replace(/\s+/g, ' ')}. Restore it, from git say.`;
      throw new CodewrightError('registry-failed', message, { cause });
    }
  }
}

/** What `read` gives, or nothing if the tool is gone, edited or cannot be read. */
export function unlessDamaged<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof CodewrightError) return undefined;
    throw error;
  }
}

/** Runs `work`, and throws any error of the system's as `registry-failed`. */
export function explaining<Result>(folder: string, work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof CodewrightError) throw cause;
    const message = `The registry ${folder} cannot be used: ${messageOf(cause)}. It must be a folder that you can write to.`;
    throw new CodewrightError('registry-failed', message, { cause });
  }
}

/** A file's text with any byte order mark taken off, or none if there is no such file. */
function readIfThere(path: string): string {
  return fs.existsSync(path) ? fs.readFileSync(path, 'utf8').replace(/^\ufeff/, '') : '';
}

function listIfThere(path: string): fs.Dirent[] {
  try {
    return fs.readdirSync(path, { withFileTypes: true });
  } catch (error) {
    if (systemCodeOf(error) === 'ENOENT') return [];
    throw error;
  }
}
