/**
 * The messages between a host and a kernel. The other end is guest/codewright_guest/runner.py, or
 * backends/quickjs/worker/main.ts for JavaScript and TypeScript.
 */
import * as z from 'zod';
import type { Json } from '../core/values.js';
import type { Shape } from '../tools/schema-shape.js';
import type { Binding } from '../tools/signature.js';
import type { Definition } from '../tools/tool.js';
import type { Policy } from './limits.js';
import { notebookOutput } from './notebook-output.js';
import { expandTables } from './tables.js';

/** Folders of packages to add to `sys.path`, and modules to import before the first cell. */
export interface Imports {
  paths: string[];
  preload: string[];
}

/** Python tools for a kernel that is already open, such as a registry's. */
export interface ToolUpdate {
  /** The update is skipped if the last one had this key. */
  key: string;
  tools: Definition[];
  /** A tool that was defined after the kernel opened is taken away, unless this has its version. */
  active: Record<string, number>;
}

/** What a runner is told of the doors that are open. */
export interface DoorSettings {
  /** `proxy` is for the programs that code starts. Requests to `ownHosts` stay in the kernel. */
  network?: { proxy?: { port: number; ownHosts: string[]; certificates: string } };
  installs?: true;
}

const versionsByName = z
  .record(z.string().regex(/^[a-z\d][a-z\d-]{0,199}$/), z.string().regex(/^\d[\w.!+-]{0,99}$/))
  .refine((versions) => Object.keys(versions).length <= 5000);

/** Checks one call of `install_packages`: what it asked for, what was there, and what it got. */
export const install = z.object({
  packages: z.array(z.string().max(500)).max(100),
  present: versionsByName,
  pins: versionsByName,
});

/** One call of `install_packages`. */
export type Install = z.infer<typeof install>;

/** Asks for a cell to be run. */
export interface RunRequest {
  type: 'run';
  language: string;
  /** Set for a cell of a Jupyter notebook. */
  notebook?: { whyNoShell?: string };
  code: string;
  number: number;
  fileName?: string;
  trusted?: boolean;
  profile?: boolean;
  define?: ToolUpdate;
  readings?: string[];
  answerShape?: Shape;
}

/** What a name in a workspace is to hold. With a `mode` of 0, a file is removed. */
export interface WrittenEdit {
  name: string;
  mode: number;
  /** Of its part of the payload, which is a file's bytes or a link's target. */
  size: number;
  /** These bytes go after those that the file has. */
  continues?: boolean;
}

/** Answered by the runner, which is the same on every backend. */
export type RunnerRequest =
  /** Without a `seed`, Python draws its own. */
  | {
      type: 'configure';
      tools: Binding[];
      policy: Policy;
      env?: Record<string, string>;
      timeZone: string;
      imports?: Imports;
      seed?: number;
      pythonTools?: Definition[];
      /** Their paths. One may lie in a folder of the kernel's, and is no part of that. */
      mounts?: string[];
      /** False for a folder of the user's, which is never saved. */
      ownsFolder?: boolean;
      /** The payload is then what any earlier runner in this folder gave for `seal-workspace`. */
      hasWorkspace?: boolean;
      recordsReadings?: boolean;
      doors?: DoorSettings;
    }
  | RunRequest
  /** That of an errand may have a payload. */
  | { type: 'tool-result'; id: number; value: Json }
  | { type: 'tool-result'; id: number; error: string }
  /**
   * The `known` chunks need not be sent. With a `skip`, those variables are left out, and each other
   * is named before it is touched.
   */
  | {
      type: 'save';
      known: string[];
      maxVariableBytes: number;
      maxFileBytes: number;
      skip?: string[];
    }
  | {
      type: 'load';
      index: string[];
      part: 'files' | 'variables';
      skip?: string[];
      installed?: { install: Install; path: string }[];
    }
  /** Answers `fetch`. The payload holds the chunks, one after another. */
  | { type: 'chunks'; sizes: number[] }
  /** Carries a request that changes nothing into a cell that waits. It is ignored if that has ended. */
  | { type: 'pause'; request?: RunnerRequest }
  | { type: 'list-changes' | 'list-variables' }
  /** `seal-workspace` takes the folder for its baseline. The answers are in the payload of `done`. */
  | { type: 'seal-workspace'; entries: number }
  | { type: 'list-edits'; isThorough: boolean }
  | { type: 'write-edits'; edits: WrittenEdit[] }
  | { type: 'read-file'; name: string; offset: number; size: number }
  | { type: 'write-file'; name: string; first: boolean; last: boolean };

/** Answered by the part of a backend that stands over the runner. */
type SupervisorRequest =
  /** Stop the last cell, save or load, and go back to just before it. Answered by `undone`. */
  | { type: 'undo' }
  /** Let no code run until the next message, which may be `thaw`. Neither is answered. */
  | { type: 'freeze' | 'thaw' }
  /**
   * Only for a backend that `hasSpares`, and never answered. `lull`: the last request will not be
   * undone, and there is time to get ready for the next. `rest`: none has come for long.
   */
  | { type: 'lull' | 'rest' }
  /** Only for such a backend too. Fork a new spare, and end the old one. Answered by `done`. */
  | { type: 'replace-spare' }
  /** Accept connections on this port of the kernel's own loopback, and relay them. Not answered. */
  | { type: 'listen'; port: number }
  | { type: 'tunnel'; id: number; event: 'data' | 'ack' | 'close' | 'reset' }
  /** On wasm: let the kernel read one more folder of the host's. Not answered. */
  | { type: 'mount'; source: string; target: string }
  /** Go back to before `configure`, with empty folders. */
  | { type: 'reset' };

/** What a host sends. */
export type HostMessage = RunnerRequest | SupervisorRequest;

const MAX_REPORTED_MS = 2 ** 40;

const listedFile = z.object({
  name: z.string(),
  size: z.int().nonnegative(),
  /** Differs once the file has been written again, whichever runner looks. */
  stamp: z.string().max(100),
});

const fileChanges = z.object({
  changed: z.array(listedFile),
  removed: z.array(z.string()),
  /** There are too many to list. */
  isPartial: z.boolean().optional(),
});

/** What became of the working folder's files since the runner last looked. */
export type FileChanges = z.infer<typeof fileChanges>;

/** A working folder that is as it was. */
export const NO_CHANGES: FileChanges = { changed: [], removed: [] };

/** Checks a list of variables that were left behind. */
export const droppedList = z.array(z.object({ name: z.string(), reason: z.string().max(1000) }));

/** Checks a cell's profile. */
export const profile = z.object({
  lines: z.array(z.object({ line: z.int(), timeMs: z.number() })).max(1000),
  peakMemoryMb: z.number(),
});

const sentValue = z.unknown().transform(expandTables);

/** What a kernel sends. Guest code can forge any of it, so none of it is taken on trust. */
export const guestMessage = z.discriminatedUnion('type', [
  /** The payload holds the bytes. */
  z.object({ type: z.literal('output'), stream: z.enum(['stdout', 'stderr']) }),
  z.object({
    type: z.literal('tool-call'),
    id: z.int(),
    name: z.string(),
    input: sentValue,
    waiting: z.boolean(),
    /** What the cell has read of the clock and of entropy since its last call. */
    readings: z.string().max(1_000_000).optional(),
  }),
  /** Asks for work that is not recorded. It is answered as a tool call is. */
  z.object({
    type: z.literal('errand'),
    id: z.int(),
    name: z.string(),
    input: z.unknown(),
    waiting: z.boolean().optional(),
  }),
  /** News of a program's connection to the kernel's proxy. It may come in any exchange. */
  z.object({
    type: z.literal('tunnel'),
    id: z.int(),
    event: z.enum(['open', 'data', 'ack', 'close']),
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
    ms: z.number().min(0).max(MAX_REPORTED_MS),
    isInside: z.boolean(),
  }),
  /** A call to a Python tool that failed or was slow. `call` is the JSON of a case, encoded. */
  z.object({
    type: z.literal('tool-sample'),
    name: z.string().max(200),
    version: z.uint32(),
    call: z.string(),
  }),
  /** The host prints `text`, and answers as it does a tool call, so that later output comes later. */
  z.object({
    type: z.literal('display'),
    id: z.int(),
    text: z.string(),
    data: z.record(z.string().max(100), z.string()),
    file: z.string().optional(),
  }),
  /** Answered as a `display` is. */
  z.object({ type: z.literal('notebook-output'), id: z.int(), output: notebookOutput }),
  z.object({ type: z.literal('answer'), value: sentValue }),
  z.object({ type: z.literal('out-of-memory') }),
  /** Where the cell was as it was stopped, as Python's `faulthandler` writes that. */
  z.object({ type: z.literal('stack'), text: z.string().max(100_000) }),
  z.object({
    type: z.literal('result'),
    value: z.string().optional(),
    error: z.object({ name: z.string(), message: z.string(), traceback: z.string() }).optional(),
    exitCode: z.int().optional(),
    profile: profile.optional(),
    files: fileChanges,
    /** The paths of those that it wrote in its temporary folder. */
    temporaryFiles: z.array(z.string()).max(1000).optional(),
    /** The kernel now holds something, such as a thread, that `undo` may be unable to keep. */
    isUndoInDoubt: z.boolean().optional(),
  }),
  /** A part of the state that is being saved. The payload holds its bytes. */
  z.object({ type: z.literal('chunk'), isText: z.boolean() }),
  z.object({ type: z.literal('progress'), variable: z.string().optional() }),
  z.object({
    type: z.literal('saved'),
    index: z.array(z.string()),
    chunks: z.array(z.string()),
    dropped: droppedList,
    folder: z.string().max(4096),
    memoryBytes: z.number().nonnegative(),
    installs: z.array(install).max(200),
  }),
  z.object({ type: z.literal('fetch'), hashes: z.array(z.string()).max(64) }),
  z.object({ type: z.literal('loaded'), dropped: droppedList }),
  /** The runner died in a cell. Its supervisor lives, and waits for `undo`. */
  z.object({ type: z.literal('crashed'), reason: z.string() }),
  /** After `lost`, the runner is new and needs `configure`. Its files are still there. */
  z.object({ type: z.literal('undone'), state: z.enum(['restored', 'lost']) }),
  /** Answers `list-changes`, a file's last `write-file`, and Python's `configure` with every file. */
  z.object({ type: z.literal('changes'), files: fileChanges }),
  /** For `read-file`, the payload holds the bytes. `variables` answers `list-variables`. */
  z.object({ type: z.literal('done'), variables: z.array(z.string().max(400)).optional() }),
  z.object({ type: z.literal('failed'), reason: z.string() }),
]);

/** A checked message from a kernel. */
export type GuestMessage = z.infer<typeof guestMessage>;

/** A {@link GuestMessage} of one type. */
export type GuestMessageOf<Type> = Extract<GuestMessage, { type: Type }>;

/** The files that a reply lists, if any. */
export function changesIn(reply: GuestMessage): FileChanges {
  return reply.type === 'changes' ? reply.files : NO_CHANGES;
}
