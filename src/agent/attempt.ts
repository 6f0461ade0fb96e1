import type { Sandbox } from '../backends/sandbox.js';
import type { CellResult } from '../kernel/cell-result.js';

/** A cell that has run, and where. */
export interface Attempt {
  language: string;
  code: string;
  result: CellResult;
  sandbox: Sandbox;
  /** As Python has them. */
  toolNames: string[];
}

/** Advice, if it applies. `failure` is the error's name and message, or empty. */
export type Hint = (attempt: Attempt, failure: string) => string | false | undefined;
