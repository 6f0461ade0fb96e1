/** What an agent needs of a registry. The toolsmith, a layer above, provides it. */

import type { Sandbox } from '../backends/sandbox.js';
import type { ToolUse } from '../kernel/tool-uses.js';
import type { Model } from '../models/model.js';
import type { PythonTool } from '../tools/python-tool.js';
import type { Tool } from '../tools/tool.js';

/** The key of a {@link Library} in what the `registry` option takes. */
export const LIBRARY: unique symbol = Symbol.for('codewright.library');

/** A `Registry`, or a `Toolsmith` to make tools in its own way. */
export interface ToolLibrary {
  readonly [LIBRARY]: unknown;
}

/** The part of a registry or a toolsmith that is not for users. An agent has none. */
export function libraryIn(holder: object): Library | undefined {
  return Reflect.get(holder, LIBRARY);
}

/** An agent, as a library sees it. */
export interface Borrower {
  model(): Model;
  sandbox(): Promise<Sandbox>;
  hostTools: readonly Tool[];
  /** The Python names of all its own tools. */
  takenNames: readonly string[];
  createsTools: boolean;
}

/** A version of a tool, which a run keeps to even if the registry moves on. */
export interface Pin {
  name: string;
  version: number;
}

/** Saved tools, and the means to find and make more. */
export interface Library {
  /** Its folder, if adding to that needs approval. */
  guardedFolder: string | undefined;
  /** `colleagues` are those of the toolsmiths that the agent can hand off to. */
  toolsFor(agent: Borrower, colleagues?: readonly Library[]): Tool[];
  /** Those that are in the prompt for this task, and defined from its start. */
  shownTo(agent: Borrower, task: string): Pin[];
  load(pins: readonly Pin[]): PythonTool[];
  /** The active version of each that is saved now, by name. */
  active(): Record<string, number>;
  logUse(use: ToolUse): void;
}
