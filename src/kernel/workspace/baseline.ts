/** A folder at one moment, copied so that nothing changes it. Kernels start from it. */
import { randomBytes } from 'node:crypto';
import {
  accessSync,
  chmodSync,
  constants,
  linkSync,
  mkdirSync,
  readlinkSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { chmod, copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, systemCodeOf } from '../../core/errors.js';
import { type Listed, type Listing, listFolder, Turns } from './listing.js';
import { fingerprintOf, type Repository, writeRepository } from './repository.js';
import type { Rules } from './rules.js';
import { removeFolder } from './scratch.js';
import { GONE, idOf, isInGit, Mode, readVersion, type Version } from './version.js';

// Enough to keep Node's four threads busy.
const COPIES_AT_ONCE = 16;
// Unless it is to be new, Node truncates the file, which has ext4 write it to the disk at once.
const NEW_CLONE = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE;

/** What was found in the user's folder. */
export interface Survey extends Listing {
  root: string;
  rules: Rules;
  repository: Repository | undefined;
}

/** It is removed when the last who holds it lets go. */
export class Baseline {
  /** Twelve hex digits, which name its folder. */
  readonly id = randomBytes(6).toString('hex');
  readonly path: string;
  /** With those of `.git`. */
  readonly files: Map<string, Listed>;
  readonly folders: Set<string>;
  /** Equal for two baselines whose `.git` is alike. */
  readonly gitId: string;
  readonly git: Pick<Repository, 'prefix' | 'hashName'>;
  rules: Rules;
  /** Why it has no `.git`, though the folder is in a repository. */
  gitFailure: string | undefined;
  readonly #ids = new Map<string, string>();
  #sizeMb: number | undefined;
  #holders = 1;

  constructor(parent: string, { files, folders, rules, repository }: Survey) {
    this.path = join(parent, this.id);
    this.files = new Map(files);
    this.folders = new Set(folders);
    this.rules = rules;
    this.gitId = repository ? fingerprintOf(repository) : '';
    this.git = { prefix: rules.prefix ?? '', hashName: repository?.hashName ?? 'sha1' };
  }

  /** About what a copy takes on a disk that gives each entry whole blocks. */
  get sizeMb(): number {
    const add = (blocks: number, { size }: Listed) => blocks + 1 + Math.ceil(size / 4096);
    this.#sizeMb ??= Math.ceil([...this.files.values()].reduce(add, this.folders.size) / 256);
    return this.#sizeMb;
  }

  versionOf(name: string): Version {
    return this.files.has(name) ? readVersion(this.path, name) : GONE;
  }

  idAt(name: string): string {
    const id = this.#ids.get(name) ?? idOf(this.versionOf(name));
    if (id) this.#ids.set(name, id);
    return id;
  }

  /** The files and links at a name, or under it. */
  filesAt(name: string): string[] {
    if (!this.folders.has(name)) return this.files.has(name) ? [name] : [];
    return [...this.files.keys()].filter((each) => each.startsWith(`${name}/`));
  }

  /** Whether the folder is still as this has it. If so, this takes in the newer rules and stamps. */
  matches(survey: Survey): boolean {
    const { files, folders, repository } = survey;
    const own = (names: Iterable<string>) => [...names].filter((name) => !isInGit(name));
    const isSame =
      this.gitId === (repository ? fingerprintOf(repository) : '') &&
      own(this.folders).join('\0') === [...folders].join('\0') &&
      own(this.files.keys()).every((name) => files.has(name)) &&
      [...files.keys()].every((name) => this.#has(name, survey));
    if (!isSame) return false;
    for (const [name, listed] of files) if (this.files.has(name)) this.files.set(name, listed);
    this.rules = survey.rules;
    return true;
  }

  /** Makes its folder. What the `last` baseline has already is shared with that. */
  async write(survey: Survey, last: Baseline | undefined): Promise<void> {
    for (const folder of ['', ...this.folders]) makeFolder(join(this.path, folder));
    const jobs = [this.#writeGit(survey, last), ...this.#writeFiles(survey, last)];
    // None may still be writing when a failure has the folder removed.
    await Promise.allSettled(jobs);
    await Promise.all(jobs);
  }

  hold(): this {
    this.#holders += 1;
    return this;
  }

  async release(): Promise<void> {
    if (--this.#holders === 0) await removeFolder(this.path).catch(() => {});
  }

  #writeFiles(survey: Survey, last: Baseline | undefined): Promise<void>[] {
    const names = survey.files.keys();
    const turns = new Turns();
    return Array.from({ length: COPIES_AT_ONCE }, async () => {
      for (const name of names) {
        const isShared = last ? last.#has(name, survey) && this.#share(name, last) : false;
        if (!isShared) await this.#copy(name, survey);
        else if (turns.isOver) await turns.next();
      }
    });
  }

  #has(name: string, { root, files }: Survey): boolean {
    const [mine, theirs] = [this.files.get(name), files.get(name)];
    if (mine?.stamp && mine.stamp === theirs?.stamp) return true;
    try {
      if (theirs?.mode !== Mode.link) accessSync(join(root, name), constants.R_OK);
      if (!mine || mine.size !== theirs?.size) return false;
      return this.idAt(name) === idOf(readVersion(root, name));
    } catch {
      // A file that cannot be read is rightly left out.
      return !mine;
    }
  }

  #share(name: string, last: Baseline): boolean {
    try {
      if (last.files.get(name)?.mode === Mode.link) return false;
      linkSync(join(last.path, name), join(this.path, name));
      return true;
    } catch {
      return false;
    }
  }

  async #copy(name: string, { root, files, unreadable }: Survey): Promise<void> {
    const [source, target] = [join(root, name), join(this.path, name)];
    const listed = files.get(name);
    if (!listed) return;
    try {
      // The file may have changed since it was listed.
      const size = await copyEntry(source, target, listed);
      if (size !== listed.size) this.files.set(name, { ...listed, size, stamp: undefined });
    } catch (error) {
      const code = systemCodeOf(error) ?? '';
      if (!['EACCES', 'EPERM', 'EBUSY', 'ENOENT'].includes(code)) throw error;
      if (code !== 'ENOENT') unreadable.push(name);
      this.files.delete(name);
    }
  }

  async #writeGit({ repository, rules }: Survey, last: Baseline | undefined): Promise<void> {
    if (!repository) return;
    const path = join(this.path, '.git');
    const alike = last?.gitId === this.gitId && !last.gitFailure ? last : undefined;
    try {
      if (!alike) await writeRepository(repository, this.path, rules);
    } catch (error) {
      this.gitFailure = messageOf(error);
      return removeFolder(path);
    }

    const { files, folders } = await listFolder(alike ? join(alike.path, '.git') : path);
    for (const folder of ['.git', ...[...folders].map((each) => `.git/${each}`)]) {
      makeFolder(join(this.path, folder));
      this.folders.add(folder);
    }
    for (const [inside, listed] of files) {
      const name = `.git/${inside}`;
      this.files.set(name, { ...listed, mode: Mode.file });
      if (!alike) await chmod(join(this.path, name), Mode.file & 0o777);
      else if (!this.#share(name, alike))
        await copyFile(join(alike.path, name), join(this.path, name));
    }
  }
}

/** Gives the size of the copy. */
async function copyEntry(source: string, target: string, { mode, size }: Listed): Promise<number> {
  if (mode === Mode.link) {
    symlinkSync(readlinkSync(source, 'buffer'), target);
    return size;
  }
  await copyFile(source, target, NEW_CLONE);
  const copy = statSync(target);
  // Whatever the original's permissions.
  if (copy.mode !== mode) chmodSync(target, mode & 0o777);
  return copy.size;
}

/** Kernels may run as another user, whatever the umask. The scratch folder keeps all others out. */
export function makeFolder(path: string): void {
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}
