/**
 * The messages between a host and a kernel. The other end is guest/codewright_guest/runner.py, or
 * script/worker/runner.ts for JavaScript and TypeScript.
 */
import * as z from 'zod';
import type { Json } from '../core/values.js';
import type { Definition } from '../tools/python-tool.js';
import type { Binding } from '../tools/signature.js';
import type { CellExtras, Entry } from './cell-extras.js';
import type { Policy } from './options.js';

/** Folders of packages to add to `sys.path`, and modules to import before the first cell. */
export interface Imports {
  paths: string[];
  preload: string[];
}

/** Answered by the runner, which is the same on every backend. */
type RunnerRequest =
  /** Without a `seed`, Python draws its own. */
  | {
      type: 'configure';
      tools: Binding[];
      policy: Policy;
      imports: Imports;
      seed?: number;
      pythonTools?: Definition[];
    }
  | {
      type: 'run';
      language: string;
      code: string;
      fileName?: string;
      number: number;
      entry?: Entry;
      define?: CellExtras['define'];
    }
  | { type: 'tool-result'; id: number; value: Json }
  | { type: 'tool-result'; id: number; error: string }
  | { type: 'list-changes' }
  | { type: 'read-file'; name: string; offset: number; size: number }
  | { type: 'write-file'; name: string; first: boolean; last: boolean };

/** Answered by the part of a backend that stands over the runner. */
type SupervisorRequest =
  /** Stop the last cell if it still runs, and go back to just before it. Answered by `undone`. */
  | { type: 'undo' }
  /** Go back to before `configure`, with empty folders. */
  | { type: 'reset' };

/** What a host sends. */
export type HostMessage = RunnerRequest | SupervisorRequest;

const listedFile = z.object({
  name: z.string(),
  size: z.int().nonnegative(),
  /** Differs once the file has been written again, whichever runner looks. */
  stamp: z.string().max(100),
});

const fileChanges = z.object({
  changed: z.array(listedFile),
  removed: z.array(z.string()),
});

/** What became of the working folder's files since the runner last looked. */
export type FileChanges = z.infer<typeof fileChanges>;

/** A working folder that is as it was. */
export const NO_CHANGES: FileChanges = { changed: [], removed: [] };

/** What a kernel sends. Guest code can forge any of it, so none of it is taken on trust. */
export const guestMessage = z.discriminatedUnion('type', [
  /** The payload holds the bytes. */
  z.object({ type: z.literal('output'), stream: z.enum(['stdout', 'stderr']) }),
  z.object({
    type: z.literal('tool-call'),
    id: z.int(),
    name: z.string(),
    input: z.unknown(),
    waiting: z.boolean(),
  }),
  /** Whether the cell has nothing to do but wait for its tool calls. */
  z.object({ type: z.literal('waiting'), waiting: z.boolean(), hasTimers: z.boolean().optional() }),
  /** Calls to a Python tool since its last report, and whether one is now under way. */
  z.object({
    type: z.literal('tool-use'),
    name: z.string().max(200),
    version: z.uint32(),
    calls: z.uint32(),
    failures: z.uint32(),
    ms: z
      .number()
      .min(0)
      .max(2 ** 40),
    isInside: z.boolean(),
  }),
  z.object({ type: z.literal('answer'), value: z.unknown() }),
  z.object({ type: z.literal('out-of-memory') }),
  z.object({
    type: z.literal('result'),
    value: z.string().optional(),
    error: z.object({ name: z.string(), message: z.string(), traceback: z.string() }).optional(),
    exitCode: z.int().optional(),
    files: fileChanges,
  }),
  /** The runner died in a cell. Its supervisor lives, and waits for `undo`. */
  z.object({ type: z.literal('crashed'), reason: z.string() }),
  /** After `lost`, the runner is new and needs `configure`. Its files are still there. */
  z.object({ type: z.literal('undone'), state: z.enum(['restored', 'lost']) }),
  /** Answers `list-changes`, a file's last `write-file`, and Python's `configure` with every file. */
  z.object({ type: z.literal('changes'), files: fileChanges }),
  /** For `read-file`, the payload holds the bytes. */
  z.object({ type: z.literal('done') }),
  z.object({ type: z.literal('failed'), reason: z.string() }),
]);

/** A checked message from a kernel. */
export type GuestMessage = z.infer<typeof guestMessage>;

/** The files that a reply lists, if any. */
export function changesIn(reply: GuestMessage): FileChanges {
  return reply.type === 'changes' ? reply.files : NO_CHANGES;
}
