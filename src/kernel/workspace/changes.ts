/** What a kernel has changed in its workspace, for a user to review and apply, now or later. */
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import type { Dropped } from '../cell-result.js';
import { applyChanges, type Change } from './apply.js';
import { Mode } from './version.js';

/** What a kernel's copy of the workspace has that the folder on the host has not. */
export interface Changes {
  /** Sorted by name. */
  files: { name: string; kind: 'added' | 'changed' | 'removed' }[];
  /** Text that `git apply` takes. */
  diff: string;
  /** What else the code wrote, which is never applied, and why. Caches and `.git` are not listed. */
  leftOut: Dropped[];
  /** Writes all of them to the folder, or none. Refuses if one of them has changed there meanwhile. */
  apply(): Promise<void>;
}

/** All that {@link Changes} are made from. */
export interface Patch {
  /** The folder's real path. */
  folder: string;
  changes: Change[];
  diff: string;
  leftOut: Dropped[];
  /** Some changes could not be read, and are the first of `leftOut`. */
  isPartial: boolean;
}

const packedPatch = z.object({
  folder: z.string(),
  changes: z.array(
    z.object({
      name: z.string(),
      from: z.string(),
      to: z.object({
        mode: z.literal([Mode.gone, Mode.file, Mode.program, Mode.link]),
        data: z.string().transform((text) => Buffer.from(text, 'base64')),
      }),
    }),
  ),
  diff: z.string(),
  leftOut: z.array(z.object({ name: z.string(), reason: z.string() })),
  isPartial: z.boolean(),
});

const patches = new WeakMap<Changes, Patch>();

/** They need neither the kernel nor the sandbox. */
export function changesFrom(patch: Patch, onApplied?: () => void): Changes {
  const changes: Changes = {
    files: patch.changes.map(({ name, from, to }) => ({
      name,
      kind: from === '' ? 'added' : to.mode === Mode.gone ? 'removed' : 'changed',
    })),
    diff: patch.diff,
    leftOut: patch.leftOut,
    async apply() {
      const [unread] = patch.isPartial ? patch.leftOut : [];
      if (unread) {
        const problem = `Nothing was applied, as the changes lack ${JSON.stringify(unread.name)}: ${unread.reason}.`;
        throw new CodewrightError(
          'limit-exceeded',
          `${problem} \`git apply\` takes the diff of the rest.`,
        );
      }
      applyChanges(patch.folder, patch.changes);
      onApplied?.();
    },
  };
  // So that a result is still plain data, to print or to send.
  Object.defineProperty(changes, 'apply', { enumerable: false });
  patches.set(changes, patch);
  return changes;
}

/** The reverse of {@link changesFrom}. */
export function patchOf(changes: Changes): Patch {
  const patch = patches.get(changes);
  if (patch) return patch;
  throw new Error('only a kernel or a store gives changes');
}

/** For a store. */
export function packChanges(changes: Changes): Uint8Array {
  const patch = patchOf(changes);
  const encoded = patch.changes.map(({ to, ...change }) => ({
    ...change,
    to: { mode: to.mode, data: to.data.toString('base64') },
  }));
  return Buffer.from(JSON.stringify({ ...patch, changes: encoded }));
}

/** The reverse of {@link packChanges}. */
export function unpackChanges(data: Uint8Array): Changes {
  return changesFrom(packedPatch.parse(JSON.parse(Buffer.from(data).toString())));
}
