/** What an agent needs of a registry. The toolsmith, a layer above, provides it. */

import type { Sandbox } from '../backends/sandbox.js';
import type { ToolUse } from '../kernel/tool-uses.js';
import type { Model } from '../models/model.js';
import type { PythonTool, Tool } from '../tools/tool.js';

/** A `Registry`, or a `Toolsmith` to make tools in its own way. */
export interface ToolLibrary {
  /** Its tools, as an agent uses them. */
  readonly library: Library;
}

/** An agent, as a library sees it. */
export interface LibraryUser {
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
  toolsFor(agent: LibraryUser, colleagues?: readonly Library[]): Tool[];
  /** Those that are in the prompt for this task, and defined from its start. */
  shownTo(agent: LibraryUser, task: string): Promise<Pin[]>;
  load(pins: readonly Pin[]): PythonTool[];
  /** The active version of each that is saved now, by name. */
  active(): Record<string, number>;
  logUse(use: ToolUse): void;
}
