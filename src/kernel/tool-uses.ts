import type { ToolUsage } from '../tools/tool.js';
import type { GuestMessageOf } from './protocol.js';

/** What one cell did with one Python tool, by the kernel's own account. */
export interface ToolUse extends ToolUsage {
  name: string;
  version: number;
}

const MAX_PYTHON_TOOLS = 1000;
const MAX_SAMPLES = 10;
const MAX_SAMPLE_CHARS = 4_000_000;

/** Adds up a cell's reports of its calls to Python tools. */
export class ToolUses {
  readonly #uses = new Map<string, { use: ToolUse; enteredAt: number | undefined }>();
  #sampleCount = 0;

  add({ name, version, calls, failures, ms, isInside }: GuestMessageOf<'tool-use'>): void {
    const key = `${name} ${version}`;
    const use = this.#uses.get(key)?.use ?? { name, version, calls: 0, failures: 0, totalMs: 0 };
    use.calls += calls;
    use.failures += failures;
    use.totalMs += ms;
    if (this.#uses.size >= MAX_PYTHON_TOOLS && !this.#uses.has(key)) return;
    this.#uses.set(key, { use, enteredAt: isInside ? performance.now() : undefined });
  }

  addSample({ name, version, call }: GuestMessageOf<'tool-sample'>): void {
    const use = this.#uses.get(`${name} ${version}`)?.use;
    if (!use || call.length > MAX_SAMPLE_CHARS || ++this.#sampleCount > MAX_SAMPLES) return;
    use.samples = [...(use.samples ?? []), call];
  }

  /** A call that never came back was stopped, and counts as a failure. */
  finish(): ToolUse[] {
    return [...this.#uses.values()].map(({ use, enteredAt }) => {
      if (enteredAt === undefined) return use;
      const totalMs = use.totalMs + performance.now() - enteredAt;
      return { ...use, failures: use.failures + 1, totalMs };
    });
  }
}
