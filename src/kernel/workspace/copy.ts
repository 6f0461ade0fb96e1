/** One kernel's copy of a workspace: a baseline, and the edits that the kernel has made to it. */
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import type { Dropped } from '../cell-result.js';
import { isAboutFile } from '../files.js';
import {
  type ChunkStore,
  chunkHash,
  chunksOf,
  getChunks,
  MemoryChunks,
  putChunk,
} from '../state/chunks.js';
import { type Requester, readFrom } from '../working-folder.js';
import type { Change } from './apply.js';
import type { Baseline } from './baseline.js';
import { type Changes, changesFrom, patchOf } from './changes.js';
import { diffOf } from './diff.js';
import { type Edit, layBaseline, listEdits, type Named, removalOf, writeEdits } from './edits.js';
import { lossFinder, whyLeftOut } from './left-out.js';
import {
  foldersOf,
  GONE,
  gitModeOf,
  idOf,
  isInGit,
  Mode,
  readVersion,
  SET_ASIDE,
  type Version,
} from './version.js';

const MB = 2 ** 20;
const MAX_CHANGES_MB = 100;
const MAX_LEFT_OUT = 100;
const NEW_GIT = "the user's repository has moved on, and has replaced your commits and branches";

const savedEdit = z.object({
  name: z.string(),
  mode: z.uint32(),
  /** The ids of its version, and of the one that this replaces. */
  id: z.string(),
  from: z.string(),
  chunks: z.array(chunkHash),
});

/** Stores and snapshots hold these, so a change needs a new format. */
const savedEdits = z.object({ baseline: z.string(), gitId: z.string(), edits: z.array(savedEdit) });

/** A kernel's edits, in a chunk store. */
export interface SavedEdits {
  /** The chunks of their list. */
  index: string[];
  /** Those, and the chunks of the files. */
  chunks: string[];
  dropped: Dropped[];
}

/** An edit that is yet to be made. It is sound only where the name still holds `from`. */
type Pending = Omit<z.infer<typeof savedEdit>, 'chunks'> & { read(): Promise<Buffer> };

/** A folder of the user's. */
interface Workspace {
  readonly path: string;
  /** The caller must release it. */
  current(): Promise<Baseline>;
}

/** Files travel through the protocol, so this is the same on every backend. */
export class WorkspaceCopy {
  /** What the runner knows of the folder as it began. The host only hands it to the next runner. */
  seal: Uint8Array = new Uint8Array();
  readonly #workspace: Workspace;
  readonly #diskMb: number;
  #baseline: Baseline | undefined;
  /** The versions that have reached the host's folder since the baseline. */
  #applied = new Map<string, Version>();
  #read = new Map<string, { stamp: string; id: string; chunks: string[] }>();
  #mirror: { store: MemoryChunks; index: string[] } | undefined;

  constructor(workspace: Workspace, diskMb: number) {
    this.#workspace = workspace;
    this.#diskMb = diskMb;
  }

  /** The folder as it was when this was first asked. */
  async baseline(): Promise<Baseline> {
    this.#baseline ??= await this.#workspace.current();
    return this.#baseline;
  }

  /** Whether the host's folder has changed since then. */
  async isBehind(): Promise<boolean> {
    const current = await this.#workspace.current();
    void current.release();
    if (current !== this.#baseline) return true;
    this.#forgetUndone(current);
    return false;
  }

  /** For a fork. */
  twin(): WorkspaceCopy {
    const twin = new WorkspaceCopy(this.#workspace, this.#diskMb);
    twin.#baseline = this.#baseline?.hold();
    twin.#applied = new Map(this.#applied);
    return twin;
  }

  /** Lets go of the baseline. Any later use begins from the folder as it is then. */
  async release(): Promise<void> {
    const baseline = this.#baseline;
    this.#baseline = this.#mirror = undefined;
    this.#applied = new Map();
    await baseline?.release();
  }

  /** Gives a new kernel the baseline, unless its backend has. */
  async fill(kernel: Requester): Promise<void> {
    this.#read.clear();
    const baseline = await this.baseline();
    this.seal = await layBaseline(kernel, baseline);
  }

  /** Only files that have been written since the last time are read. */
  async save(
    kernel: Requester,
    store: ChunkStore,
    has: (hash: string) => boolean,
  ): Promise<SavedEdits> {
    const baseline = await this.baseline();
    const put = (data: Uint8Array) => chunksOf(data).map((chunk) => putChunk(store, chunk, false));
    const earlier = this.#read;
    this.#read = new Map();
    const edits: z.infer<typeof savedEdit>[] = [];
    const dropped: Dropped[] = [];
    const reader = new EditReader(kernel, Math.ceil(1.5 * this.#diskMb) + baseline.sizeMb);

    for (const edit of await this.#list(kernel)) {
      const { name, mode, stamp } = edit;
      let known = earlier.get(name);
      if (stamp && known?.stamp === stamp && known.chunks.every(has)) reader.count(edit);
      else {
        const version = await reader.read(edit, dropped);
        known = version && { stamp, id: idOf(version), chunks: put(version.data) };
      }
      if (!known) continue;
      this.#read.set(name, known);
      const applied = this.#applied.get(name);
      const from = applied ? idOf(applied) : baseline.idAt(name);
      edits.push({ name, mode, id: known.id, from, chunks: known.chunks });
    }

    const list = JSON.stringify({ baseline: baseline.id, gitId: baseline.gitId, edits });
    const index = put(Buffer.from(list));
    return { index, chunks: [...index, ...edits.flatMap(({ chunks }) => chunks)], dropped };
  }

  /** Makes saved edits again, in a kernel that has none. Gives those that could not be. */
  async load(kernel: Requester, store: ChunkStore, index: readonly string[]): Promise<Dropped[]> {
    const join = async (hashes: readonly string[]) => Buffer.concat(await getChunks(store, hashes));
    const saved = savedEdits.parse(JSON.parse((await join(index)).toString()));
    const edits = saved.edits.map((edit) => ({ ...edit, read: () => join(edit.chunks) }));
    const baseline = await this.baseline();
    if (saved.baseline === baseline.id) return writeEdits(kernel, inOrder(edits)).then(() => []);

    // Git's files are sound only all together.
    const inGit = edits.filter(({ name }) => name.startsWith('.git/'));
    const keepsGit = saved.gitId === baseline.gitId;
    if (keepsGit) await writeEdits(kernel, inOrder(inGit));
    const others = edits.filter(({ name }) => !name.startsWith('.git/'));
    const dropped = await this.#merge(kernel, others);
    const hadMore = inGit.some(({ name }) => name !== '.git/index');
    return keepsGit || !hadMore ? dropped : [...dropped, { name: '.git', reason: NEW_GIT }];
  }

  /** Keeps the edits on the host, for a kernel that nobody saves after each cell. */
  async mirror(kernel: Requester): Promise<void> {
    const store = this.#mirror?.store ?? new MemoryChunks();
    const { index, chunks } = await this.save(kernel, store, (hash) => store.has(hash));
    store.keepOnly(chunks);
    this.#mirror = { store, index };
  }

  get isMirrored(): boolean {
    return this.#mirror !== undefined;
  }

  /** The reverse of {@link mirror}. */
  async putBack(kernel: Requester): Promise<void> {
    if (this.#mirror) await this.load(kernel, this.#mirror.store, this.#mirror.index);
  }

  async changes(kernel: Requester): Promise<Changes> {
    const baseline = await this.baseline();
    const { prefix, hashName } = baseline.git;
    const folder = this.#workspace.path;
    const applied = this.#applied;
    const reader = new EditReader(kernel, MAX_CHANGES_MB);
    const changes: Change[] = [];
    const [leftOut, unread]: [Dropped[], Dropped[]] = [[], []];
    let diff = '';

    this.#forgetUndone(baseline);
    const edits = await this.#list(kernel, { isThorough: true });
    const reasons = new Map(edits.map((edit) => [edit, whyLeftOut(edit, baseline, folder)]));
    const whyLost = lossFinder(
      edits.filter((edit) => reasons.get(edit)),
      (edit) => new EditReader(kernel, MAX_CHANGES_MB).read(edit, []),
    );

    for (const [edit, reason] of reasons) {
      const { name } = edit;
      if (reason) leftOut.push({ name, reason });
      const read = reason === undefined && (await reader.read(edit, unread));
      if (!read) continue;

      const to =
        gitModeOf(read.mode) === Mode.folder ? GONE : { ...read, mode: gitModeOf(read.mode) };
      const before = applied.get(name) ?? baseline.versionOf(name);
      const [from, id] = [idOf(before), idOf(to)];
      if (from === id) continue;
      const loss = await whyLost(name, before, to);
      // The user has applied it in some other way.
      if (idOnHost(folder, name) === id) applied.set(name, to);
      else if (loss) leftOut.unshift({ name, reason: loss });
      else {
        changes.push({ name, from, to });
        diff += diffOf(prefix + name, before, to, hashName);
      }
    }

    const named = [...unread, ...leftOut].slice(0, MAX_LEFT_OUT);
    return changesFrom(
      { folder, changes, diff, leftOut: named, isPartial: unread.length > 0 },
      () => {
        for (const { name, to } of changes) applied.set(name, to);
      },
    );
  }

  /** Puts another kernel's changes in the place of this one's. False if they are another folder's. */
  async adopt(kernel: Requester, theirs: Changes): Promise<boolean> {
    const { folder, changes } = patchOf(theirs);
    if (folder !== this.#workspace.path) return false;
    const baseline = await this.baseline();
    const pending = (name: string, from: string, to: Version): Pending => {
      return { name, from, mode: to.mode, id: idOf(to), read: async () => to.data };
    };

    const own = patchOf(await this.changes(kernel)).changes;
    await writeEdits(
      kernel,
      inOrder(own.map(({ name }) => pending(name, '', baseline.versionOf(name)))),
    );
    await this.#merge(
      kernel,
      changes.map(({ name, from, to }) => pending(name, from, to)),
    );
    return true;
  }

  /** What was applied, and has been undone by the user, is a change again. */
  #forgetUndone(baseline: Baseline): void {
    for (const name of this.#applied.keys()) {
      if (idOnHost(this.#workspace.path, name) === baseline.idAt(name)) this.#applied.delete(name);
    }
  }

  /** With each name that was applied and has since gone back to what the baseline has. */
  async #list(kernel: Requester, { isThorough = false } = {}): Promise<Edit[]> {
    const baseline = await this.baseline();
    const edits = await listEdits(kernel, baseline, isThorough);
    const listed = new Set(edits.map(({ name }) => name));
    for (const name of [...this.#applied.keys()].filter((each) => !listed.has(each))) {
      const { mode, data } = baseline.versionOf(name);
      const target = mode === Mode.link ? data.toString('latin1') : undefined;
      edits.push({ ...removalOf(name), mode, size: data.length, stamp: '', target });
    }
    return edits.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Makes edits that were made to another baseline. Where both changed a file, the user's stands. */
  async #merge(kernel: Requester, edits: Pending[]): Promise<Dropped[]> {
    const baseline = await this.baseline();
    const due = edits.filter(({ name, id, from }) => id !== from && id !== baseline.idAt(name));
    const isUntouched = ({ name, from }: Pending) => baseline.idAt(name) === from;
    const leaving = new Set(due.filter(isUntouched).map(({ name }) => name));
    const stays = (name: string) => baseline.files.has(name) && !leaving.has(name);
    const fits = (edit: Pending) => {
      const kind = gitModeOf(edit.mode);
      if (!isUntouched(edit) || kind === Mode.gone) return isUntouched(edit);
      return (
        !foldersOf(edit.name).some(stays) &&
        (kind === Mode.folder || !baseline.filesAt(edit.name).some(stays))
      );
    };

    const dropped: Dropped[] = [];
    const made = due.flatMap((edit) => {
      const { name, mode } = edit;
      if (fits(edit)) return edit;
      if (gitModeOf(mode) === Mode.folder || isInGit(name)) return [];
      const own = mode === Mode.gone ? 'You had removed it' : `Yours is in ${SET_ASIDE}`;
      dropped.push({
        name,
        reason: `the user has changed it too, and it is now as they have it. ${own}`,
      });
      return mode === Mode.gone ? [] : { ...edit, name: SET_ASIDE + name };
    });
    await writeEdits(kernel, inOrder(made));
    return dropped;
  }
}

/** Removals first, as they may make room. Each file is read as its turn comes. */
async function* inOrder(edits: Pending[]): AsyncIterable<Named> {
  const rank = ({ mode }: Pending) => Number(mode !== Mode.gone);
  for (const { name, mode, read } of edits.toSorted((a, b) => rank(a) - rank(b))) {
    yield { name, mode, data: await read() };
  }
}

function idOnHost(folder: string, name: string): string | undefined {
  try {
    return idOf(readVersion(folder, name));
  } catch {
    return undefined;
  }
}

/** Reads edits from a kernel, up to a size in all. A listed size may be a lie. */
class EditReader {
  readonly #kernel: Requester;
  readonly #maxMb: number;
  #room: number;

  constructor(kernel: Requester, maxMb: number) {
    this.#kernel = kernel;
    this.#maxMb = maxMb;
    this.#room = maxMb * MB;
  }

  count({ size }: Edit): void {
    this.#room -= size;
  }

  /** One that cannot be read is added to `unread`. */
  async read(
    { name, mode, size, target = '' }: Edit,
    unread: Dropped[],
  ): Promise<Version | undefined> {
    const kind = gitModeOf(mode);
    if (kind !== Mode.file && kind !== Mode.program) {
      return { mode, data: Buffer.from(kind === Mode.link ? target : '', 'latin1') };
    }
    try {
      if (size > this.#room) throw new CodewrightError('limit-exceeded', '');
      const { buffer, byteOffset, length } = await readFrom(this.#kernel, name, this.#room);
      this.#room -= length;
      return { mode, data: Buffer.from(buffer, byteOffset, length) };
    } catch (error) {
      if (!isAboutFile(error)) throw error;
      const tooLarge = `with it, the changes come to over ${this.#maxMb} MB`;
      unread.push({
        name,
        reason: error.code === 'limit-exceeded' ? tooLarge : 'it cannot be read',
      });
      return undefined;
    }
  }
}
