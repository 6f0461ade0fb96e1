/** What a kernel offers its users, and the runs that keep its state. */
import * as z from 'zod';
import { callbackOf, checkedAs, milliseconds, optionsObject } from '../core/options.js';
import type { Shape } from '../tools/schema-shape.js';
import type { ApprovalHandler, CallHandler, ToolCall, ToolResult } from './call-handler.js';
import type { CellResult, Display, Dropped } from './cell-result.js';
import type { Output } from './cell-run.js';
import type { OutputFile } from './files.js';
import type { NotebookOutput } from './notebook-output.js';
import type { ToolUpdate } from './protocol.js';
import type { News } from './python-session.js';
import type { KernelState } from './state/kernel-state.js';
import type { ToolUse } from './tool-uses.js';
import type { Changes } from './workspace/changes.js';

/** A session with its own variables and files. Its methods take effect in call order. */
export interface Kernel {
  /** Runs code as the next cell. Python has one set of variables, and the two scripts another. */
  run(code: string, options?: CellOptions): Promise<CellResult>;
  /** Writes a file in the working folder. Text is written as UTF-8. */
  writeFile(name: string, data: Uint8Array | string): Promise<void>;
  readFile(name: string): Promise<Uint8Array>;
  /** What it has changed in its copy of the sandbox's `workspace`, and the host has yet to get. */
  changes(): Promise<Changes>;
  /** Saves its variables and files, for `sandbox.open({ from })`. */
  snapshot(): Promise<Snapshot>;
  /** Opens another kernel with the same variables, files and tools. They share nothing after that. */
  fork(): Promise<Kernel>;
  /** Makes the kernel as it was when opened, for the same user's next job. */
  reset(): Promise<void>;
  /** Aborts any running cell and ends the process. Closing twice is fine. */
  close(): Promise<void>;
}

/** Checks the options of {@link Kernel.run}. */
export const cellOptions = optionsObject({
  /** `python`, the default, `javascript`, `typescript`, or `bash` where the sandbox has a `shell`. */
  language: z.string().optional(),
  /** Where in the working folder this code has been saved: Python's `__file__`, a shell's `$0`. */
  fileName: z.string().optional(),
  /** Overrides the sandbox's `limits.timeoutMs` for this cell. */
  timeoutMs: milliseconds.optional(),
  /** Stops the cell, which then has the status `aborted`. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Passed on to the tools that the cell calls. */
  runId: z.string().optional(),
  /**
   * Runs Python of your own, never a model's, beside the cells. It has the tools and `final_answer`,
   * but not the cells' variables, and the sandbox's `policy` does not apply. It is confined as they are.
   */
  trusted: z.boolean().optional(),
  /** Gives the result a `profile`: the time that each line of Python took, and the peak memory. */
  profile: z.boolean().optional(),
  /** Decides this cell's calls to `needsApproval` tools, in place of the kernel's `onApproval`. */
  onApproval: callbackOf<ApprovalHandler>().optional(),
  /** Receives output as it is printed. */
  onOutput: callbackOf<(output: Output) => void>().optional(),
  /** Receives each picture, page or table as it is shown, after any text that stands for it. */
  onDisplay: callbackOf<(display: Display) => void>().optional(),
  /** A tool starts: its arguments are valid, and any approval was given. */
  onToolCall: callbackOf<(call: ToolCall) => void>().optional(),
  /** A tool that started has ended. */
  onToolResult: callbackOf<(result: ToolResult) => void>().optional(),
});

/** The options of {@link Kernel.run}. */
export interface CellOptions extends z.input<typeof cellOptions> {}

/** What {@link Kernel.snapshot} gives. */
export interface Snapshot {
  data: Uint8Array;
  /** The variables that are not in it, such as generators and connections. */
  dropped: Dropped[];
}

/** A kernel whose owner decides its tool calls, saves its state and puts it to sleep, as a run does. */
export interface RunKernel extends Kernel {
  /** The names of the files in the working folder, as of the last request. */
  readonly fileNames: string[];
  run(code: string, options?: RunCellOptions): Promise<CellResult>;
  /** Reads a file that the code can read, wherever it is. */
  readPath(path: string): Promise<Uint8Array>;
  /** Like `writeFile`, for bytes that will not change. Those that are `isStored` are in `chunks`. */
  putFile(name: string, data: Uint8Array, options: { isStored: boolean }): Promise<void>;
  /** Puts another kernel's changes in the place of its own. False if they are another folder's. */
  adopt(changes: Changes): Promise<boolean>;
  /** Whether the workspace has changed on the host since this kernel got its copy. */
  isBehind(): Promise<boolean>;
  /** Its cells' variables, oldest first. Python's have their types, as in `df (DataFrame)`. */
  listVariables(): Promise<string[]>;
  /** Saves its state into its chunk store. */
  save(): Promise<Saved>;
  /**
   * Saves its state while its cell waits for a tool, and gives the files that the cell has written
   * so far too. Undefined if the cell ends first.
   */
  saveInCell(): Promise<(Saved & { files: OutputFile[] }) | undefined>;
  /** A frozen kernel, and any cell in it, uses no CPU and does not keep Node from exiting. */
  setFrozen(isFrozen: boolean): void;
  /** Makes sure that it is alive, and says what has become of its variables since the last cell. */
  wake(): Promise<News>;
}

/** Checks the options of {@link RunKernel.run}. */
export const runCellOptions = cellOptions.extend({
  /** Decides what becomes of each tool call. It takes the place of `onApproval`. */
  handleCall: callbackOf<CallHandler>().optional(),
  /** Hears that the code only waits, and that `handleCall` has had every call which it has made. */
  onIdle: callbackOf<(waiting: { hasTimers: boolean }) => void>().optional(),
  /** Makes it a Jupyter notebook's cell, and hears all that it shows. */
  onNotebookOutput: callbackOf<(output: NotebookOutput) => void>().optional(),
  /** Has the clock and entropy recorded. These are what the cell read the first time, if it has run. */
  readings: z.array(z.string()).optional(),
  /** What the answer's schema has room for. */
  answerShape: z.custom<Shape>().optional(),
  /** Python tools to define first. */
  define: checkedAs<ToolUpdate>(z.object({ key: z.string() })).optional(),
  /** Hears of the calls to Python tools, in place of each one's `onUse`. */
  onUse: callbackOf<(use: ToolUse) => void>().optional(),
});

/** The options of {@link RunKernel.run}. */
export type RunCellOptions = z.input<typeof runCellOptions>;

/** A state in a kernel's chunk store, and about how much memory the kernel takes. */
export interface Saved {
  state: KernelState;
  /** Its process had died, and the variables with it. */
  isLost: boolean;
  dropped: Dropped[];
  memoryMb: number;
}
