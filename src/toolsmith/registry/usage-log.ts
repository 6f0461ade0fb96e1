/**
 * Counts of calls. Each cell appends a line, which processes can do side by side. Git ignores them.
 */
import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { ToolUse } from '../../kernel/tool-uses.js';
import type { ToolUsage } from '../../tools/python-tool.js';
import { readIfThere } from './folder.js';

/** A count is not worth failing a cell for, so a registry that is read-only just keeps none. */
export function logUse(
  registry: string,
  { name, version, calls, failures, totalMs }: ToolUse,
): void {
  try {
    mkdirSync(join(registry, '.usage'), { recursive: true });
    appendFileSync(
      join(registry, '.usage', `${name}-${version}`),
      `${calls} ${failures} ${totalMs.toFixed(3)}\n`,
    );
  } catch {
    return;
  }
}

/** The totals for one version. */
export function usageOf(registry: string, name: string, version: number): ToolUsage {
  const usage = { calls: 0, failures: 0, totalMs: 0 };
  const text = readIfThere(join(registry, '.usage', `${name}-${version}`)) ?? '';
  for (const [, calls, failures, ms] of text.matchAll(/^(\d+) (\d+) (\d+\.\d+)$/gm)) {
    usage.calls += Number(calls);
    usage.failures += Number(failures);
    usage.totalMs += Number(ms);
  }
  return usage;
}
