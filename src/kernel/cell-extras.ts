/** Options of a cell that only Codewright's own layers pass. */
import type { Definition } from '../tools/python-tool.js';
import type { Mediator } from './mediator.js';
import type { ToolUse } from './tool-uses.js';

/** Their key in a cell's options. */
const EXTRAS = Symbol.for('codewright.cellExtras');

/** Work that guest/codewright_guest/toolsmith/entries.py does in place of a cell's code. */
export interface Entry {
  name: 'analyse' | 'asserts' | 'cases' | 'call';
  input: unknown;
}

/** What can be under {@link EXTRAS}. */
export interface CellExtras {
  /** Takes the place of `onApproval`. */
  mediate?: Mediator;
  /** Hears that the code only waits, and that `mediate` has had every call which it has made. */
  onIdle?(waiting: { hasTimers: boolean }): void;
  /** Has the clock and entropy recorded. These are what the cell read the first time, if it has run. */
  readings?: string[];
  entry?: Entry;
  /**
   * Python tools to define first, unless those of this `key` were the last to be. Any that an
   * earlier cell was given, and whose version is not the `active` one, is taken away.
   */
  define?: { key: string; tools: Definition[]; active: Record<string, number> };
  /** Hears of the calls to Python tools, in place of each one's `onUse`. */
  onUse?(use: ToolUse): void;
}

/** For spreading into a cell's options. */
export function withExtras(extras: CellExtras): object {
  return { [EXTRAS]: extras };
}

/** The reverse of {@link withExtras}. */
export function extrasOf(options: object): CellExtras {
  return Reflect.get(options, EXTRAS) ?? {};
}
