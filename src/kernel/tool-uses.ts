import type { ToolUsage } from '../tools/python-tool.js';
import type { GuestMessage } from './protocol.js';

/** What one cell did with one Python tool, by the kernel's own account. */
export interface ToolUse extends ToolUsage {
  name: string;
  version: number;
}

const MAX_TOOLS = 1000;

/** Adds up a cell's reports of its calls to Python tools. */
export class ToolUses {
  readonly #uses = new Map<string, { use: ToolUse; enteredAt: number | undefined }>();

  add({
    name,
    version,
    calls,
    failures,
    ms,
    isInside,
  }: Extract<GuestMessage, { type: 'tool-use' }>): void {
    const key = `${name} ${version}`;
    const use = this.#uses.get(key)?.use ?? { name, version, calls: 0, failures: 0, totalMs: 0 };
    use.calls += calls;
    use.failures += failures;
    use.totalMs += ms;
    if (this.#uses.size >= MAX_TOOLS && !this.#uses.has(key)) return;
    this.#uses.set(key, { use, enteredAt: isInside ? performance.now() : undefined });
  }

  /** A call that never came back was stopped, and counts as a failure. */
  finish(): ToolUse[] {
    return [...this.#uses.values()].map(({ use, enteredAt }) =>
      enteredAt === undefined
        ? use
        : {
            ...use,
            failures: use.failures + 1,
            totalMs: use.totalMs + performance.now() - enteredAt,
          },
    );
  }
}
