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
import { basename, dirname, join } from 'node:path';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import type { ToolUsage } from '../../tools/tool.js';
import {
  checkName,
  formatRecord,
  hashOf,
  normaliseSource,
  parseRecord,
  problemWithName,
  type VersionRecord,
} from './version.js';

/** Which versions a tool has. With none, there is no such tool. */
interface Numbering {
  /** In rising order. */
  versions: number[];
  /** The highest number that has been used, even by a version that is deleted. */
  highest: number;
}

/** A version as it is on disk now. */
export interface StoredVersion extends VersionRecord {
  source: string;
  /** Its code or tests are not those that passed. */
  edited: boolean;
}

/** The format that this release writes. */
export const FORMAT = 1;

const SCRATCH = '.tmp-';
const ABANDONED_MS = 3_600_000;
const activeFile = z.object({ active: z.int(), highest: z.int() });

/** Reads and writes one registry. Its methods throw the system's errors. */
export class RegistryFolder {
  readonly path: string;

  constructor(path: string) {
    this.path = path;
    const text = readIfThere(join(path, 'registry.json'));
    if (text === undefined) return;
    const { format } = this.#parse('registry.json', () =>
      z.object({ format: z.int() }).parse(JSON.parse(text)),
    );
    if (format <= FORMAT) return;
    const problem = `The registry ${path} has format ${format}, and this Codewright knows up to ${FORMAT}.`;
    throw new CodewrightError('registry-failed', `${problem} Upgrade Codewright.`);
  }

  /** The same by whichever link it was reached. */
  get realPath(): string {
    return realPathOf(this.path);
  }

  /**
   * Changes with every write that Codewright makes, as each goes through a file in the top folder.
   */
  get changedAtMs(): number {
    return fs.statSync(this.path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  }

  /** Those of deleted tools too. */
  names(): string[] {
    const folders = listIfThere(this.path).filter((entry) => entry.isDirectory());
    return folders
      .map(({ name }) => name)
      .filter((name) => !problemWithName(name))
      .sort();
  }

  /** Goes by the names of files alone, so it works whatever is in them. */
  numbering(name: string): Numbering {
    const entries = listIfThere(this.#folderOf(name));
    const numbers = (pattern: RegExp) =>
      entries.flatMap((entry) => pattern.exec(entry.name)?.[1] ?? []).map(Number);
    const deleted = Math.max(0, ...numbers(/^deleted-(\d{1,9})$/));
    const versions = numbers(/^([1-9]\d{0,8})$/)
      .filter((number) => number > deleted)
      .sort((a, b) => a - b);
    return { versions, highest: versions.at(-1) ?? deleted };
  }

  /** Undefined if there is no such tool. */
  activeVersion(name: string, { versions } = this.numbering(name)): number | undefined {
    const text = this.readNote(name, 'active.json');
    if (!text) return versions.at(-1);

    const { active, highest } = this.#parse(join(name, 'active.json'), () =>
      activeFile.parse(JSON.parse(text)),
    );
    return highest === versions.at(-1) && versions.includes(active) ? active : versions.at(-1);
  }

  readVersion(name: string, version: number): StoredVersion {
    const place = join(name, String(version));
    const read = (file: string) =>
      normaliseSource(fs.readFileSync(join(this.path, place, file), 'utf8'));
    const source = this.#parse(join(place, 'tool.py'), () => read('tool.py'));
    const record = this.#parse(join(place, 'version.json'), () =>
      parseRecord(read('version.json')),
    );
    return { ...record, source, edited: hashOf(source, record.tests) !== record.hash };
  }

  /** False if that number was taken meanwhile. */
  addVersion(name: string, version: number, source: string, record: VersionRecord): boolean {
    const target = join(this.#folderOf(name), String(version));
    const draft = this.#scratch();
    try {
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

  readNote(name: string, file: string): string | undefined {
    return readIfThere(join(this.#folderOf(name), file));
  }

  writeNote(name: string, file: string, text: string): void {
    const target = join(this.#folderOf(name), file);
    const draft = this.#scratch();
    fs.writeFileSync(draft, text, { flush: true });
    fs.renameSync(draft, target);
  }

  remove(name: string, highest: number): void {
    const folder = this.#folderOf(name);
    this.writeNote(name, `deleted-${highest}`, 'These version numbers are not used again.\n');
    for (const { name: entry } of listIfThere(folder)) {
      const [, mark, number] = /^(deleted-)?(\d+)$/.exec(entry) ?? [];
      const isNote = /^(active\.json|description\.txt|tags\.txt)$/.test(entry);
      const isDeleted = Number(number) < highest + (mark ? 0 : 1);
      if (isNote || isDeleted) fs.rmSync(join(folder, entry), { recursive: true, force: true });
    }
  }

  /** A count is not worth failing a cell for, so a registry that is read-only just keeps none. */
  logUse(name: string, version: number, { calls, failures, totalMs }: ToolUsage): void {
    try {
      fs.mkdirSync(join(this.path, '.usage'), { recursive: true });
      const line = `${calls} ${failures} ${totalMs.toFixed(3)}\n`;
      fs.appendFileSync(join(this.path, '.usage', `${name}-${version}`), line);
    } catch {
      return;
    }
  }

  usageOf(name: string, version: number): ToolUsage {
    const usage = { calls: 0, failures: 0, totalMs: 0 };
    const text = readIfThere(join(this.path, '.usage', `${name}-${version}`)) ?? '';
    for (const [, calls, failures, ms] of text.matchAll(/^(\d+) (\d+) (\d+\.\d+)$/gm)) {
      usage.calls += Number(calls);
      usage.failures += Number(failures);
      usage.totalMs += Number(ms);
    }
    return usage;
  }

  #folderOf(name: string): string {
    const folder = join(this.path, checkName(name));
    if (!fs.lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) return folder;
    throw new CodewrightError(
      'registry-failed',
      `${folder} is a link. Put the tool's own folder there.`,
    );
  }

  /** A path to write at before a rename. The registry itself is made by its first write. */
  #scratch(): string {
    const next = () => join(this.path, SCRATCH + randomUUID());
    if (!fs.existsSync(join(this.path, 'registry.json'))) {
      fs.mkdirSync(this.path, { recursive: true });
      fs.appendFileSync(join(this.path, '.gitignore'), `${SCRATCH}*\n.usage/\n`);
      const draft = next();
      fs.writeFileSync(draft, `{ "format": ${FORMAT} }\n`, { flush: true });
      fs.renameSync(draft, join(this.path, 'registry.json'));
    }

    for (const name of fs.readdirSync(this.path).filter((each) => each.startsWith(SCRATCH))) {
      const madeAt = fs.statSync(join(this.path, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
      if (Date.now() - madeAt > ABANDONED_MS) {
        fs.rmSync(join(this.path, name), { recursive: true, force: true });
      }
    }
    return next();
  }

  #parse<Result>(file: string, read: () => Result): Result {
    try {
      return read();
    } catch (cause) {
      const problem = `${join(this.path, file)} cannot be read: ${messageOf(cause).replace(/\s+/g, ' ')}.`;
      throw new CodewrightError('registry-failed', `${problem} Restore it, from git say.`, {
        cause,
      });
    }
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

/** A file's text with any byte order mark taken off, or undefined if there is no such file. */
function readIfThere(path: string): string | undefined {
  return fs.existsSync(path) ? fs.readFileSync(path, 'utf8').replace(/^\ufeff/, '') : undefined;
}

function listIfThere(path: string): fs.Dirent[] {
  try {
    return fs.readdirSync(path, { withFileTypes: true });
  } catch (error) {
    if (systemCodeOf(error) === 'ENOENT') return [];
    throw error;
  }
}

/** The folder may not have been made yet. */
function realPathOf(path: string): string {
  if (fs.existsSync(path)) return fs.realpathSync(path);
  return dirname(path) === path ? path : join(realPathOf(dirname(path)), basename(path));
}
