/** How a kernel's folder differs from its baseline, on the wire. The other end is the guest's workspace.py. */
import { closeSync, openSync, readlinkSync, readSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { tryJson } from '../../core/unknown-values.js';
import { plainFileName } from '../files.js';
import type { WrittenEdit } from '../protocol.js';
import type { Requester } from '../working-folder.js';
import type { Baseline } from './baseline.js';
import { foldersOf, gitModeOf, Mode, type Version } from './version.js';

const BATCH = { bytes: 1024 * 1024, entries: 1000 };
const KINDS: number[] = Object.values(Mode);

const reported = z.array(
  z.object({
    name: z.string().max(4096),
    /** The system's. With 0, the name is gone with all that was under it. */
    mode: z.uint32(),
    size: z.int().nonnegative(),
    /** Differs once it has been written again. Empty if that is not yet sure. */
    stamp: z.string().max(200),
    /** A link's, with a character for each byte. */
    target: z.string().max(4096).optional(),
  }),
);

/** A name that may differ from the baseline's. */
export type Edit = z.infer<typeof reported>[number];

/** What a name is to hold. A mode of `gone` removes a file or a link. */
export type Named = Version & { name: string };

/** Asks a kernel, and makes of what it says one sound tree, with a removal for each file. */
export async function listEdits(
  kernel: Requester,
  baseline: Baseline,
  isThorough: boolean,
): Promise<Edit[]> {
  const { reply, payload } = await kernel.request({ type: 'list-edits', isThorough });
  const { data } = reported.safeParse(tryJson(payload.toString()));
  if (!data)
    throw failure(
      'list the changes to',
      reply.type === 'failed' ? reply.reason : 'its list is malformed',
    );

  const sound = data.filter(({ name }) => plainFileName(name) === name);
  const given = new Map(sound.map((edit) => [edit.name, edit]));
  const isLeaf = (name: string) => gitModeOf(given.get(name)?.mode ?? Mode.folder) !== Mode.folder;
  const edits = new Map<string, Edit>();
  for (const edit of given.values()) {
    const { name } = edit;
    const kind = gitModeOf(edit.mode);
    if (foldersOf(name).some(isLeaf) || (kind === Mode.folder && baseline.folders.has(name)))
      continue;
    for (const old of baseline.filesAt(name)) edits.set(old, removalOf(old));
    if (kind !== Mode.gone && KINDS.includes(kind)) edits.set(name, edit);
    // A removal is made again with the folders that it empties, but this one is still there.
    const parent = kind === Mode.gone ? foldersOf(name).at(-1) : undefined;
    if (parent && baseline.folders.has(parent))
      edits.set(parent, { name: parent, mode: Mode.folder | 0o755, size: 0, stamp: '' });
  }
  return [...edits.values()];
}

/** The edit that leaves a name with nothing. */
export function removalOf(name: string): Edit {
  return { name, mode: Mode.gone, size: 0, stamp: 'gone' };
}

/** Sends the baseline's files, unless the kernel finds them all there. Gives its record of them. */
export async function layBaseline(kernel: Requester, baseline: Baseline) {
  const entries = baseline.files.size + baseline.folders.size;
  const seal = () => kernel.request({ type: 'seal-workspace', entries });
  const found = await seal();
  if (found.reply.type !== 'failed') return new Uint8Array(found.payload);

  await writeEdits(kernel, contentsOf(baseline));
  const { reply, payload } = await seal();
  if (reply.type === 'failed') throw failure('copy', reply.reason);
  return new Uint8Array(payload);
}

/** Gives a kernel these versions, in order. */
export async function writeEdits(
  kernel: Requester,
  versions: Iterable<Named & Partial<WrittenEdit>> | AsyncIterable<Named>,
) {
  let [edits, parts, bytes]: [WrittenEdit[], Buffer[], number] = [[], [], 0];
  let sent: Promise<void> = Promise.resolve();
  // The next batch is read while the kernel writes this one.
  const send = async () => {
    await sent;
    sent = kernel.request({ type: 'write-edits', edits }, ...parts).then(({ reply }) => {
      if (reply.type === 'failed') throw failure('copy', reply.reason);
    });
    sent.catch(() => {});
    [edits, parts, bytes] = [[], [], 0];
  };

  for await (const version of versions) {
    const { name, mode, data, continues }: Named & Partial<WrittenEdit> = version;
    for (let start = 0; start === 0 || start < data.length; start += BATCH.bytes) {
      const part = data.subarray(start, start + BATCH.bytes);
      edits.push({
        name,
        mode,
        size: part.length,
        ...((continues || start > 0) && { continues: true }),
      });
      parts.push(part);
      bytes += part.length;
      if (bytes >= BATCH.bytes || edits.length >= BATCH.entries) await send();
    }
  }
  if (edits.length > 0) await send();
  await sent;
}

/** All of a baseline, for {@link writeEdits}. No large file is held whole. */
function* contentsOf({ path, files, folders }: Baseline) {
  for (const name of folders) yield { name, mode: Mode.folder | 0o755, data: Buffer.alloc(0) };
  for (const [name, { mode, size }] of files) {
    if (mode === Mode.link) {
      yield { name, mode, data: readlinkSync(join(path, name), 'buffer') };
      continue;
    }
    const file = openSync(join(path, name), 'r');
    try {
      for (let continues = false, isFull = true; isFull; continues = true) {
        const room = Buffer.allocUnsafe(continues ? BATCH.bytes : Math.min(size + 1, BATCH.bytes));
        const count = readSync(file, room);
        isFull = count === room.length;
        yield { name, mode, data: room.subarray(0, count), continues };
      }
    } finally {
      closeSync(file);
    }
  }
}

function failure(action: string, reason: string): CodewrightError {
  const advice = /No space|too large/.test(reason) ? ' Raise limits.diskMb.' : '';
  const message = `The kernel could not ${action} its workspace: ${reason.slice(0, 400)}.${advice}`;
  return new CodewrightError(advice ? 'limit-exceeded' : 'file-error', message);
}
