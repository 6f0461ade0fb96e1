import * as z from 'zod';
import { extrasOf, withExtras } from '../kernel/cell-extras.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { CellOptions, Kernel } from '../kernel/kernel.js';
import type { TestCase } from './tester/test-case.js';

const outcome = z.union([
  z.object({
    raised: z.array(z.string()),
    isLoaded: z.boolean(),
    name: z.string(),
    message: z.string(),
    traceback: z.string(),
  }),
  z.object({ returned: z.unknown() }),
]);

/** What a Python tool returned or raised. It has no `outcome` if it did neither. */
export interface Called {
  cell: CellResult;
  outcome: z.infer<typeof outcome> | undefined;
}

/** Calls one of a kernel's Python tools from the host, in place of a cell. */
export async function callTool(
  kernel: Kernel,
  call: { name: string } & Pick<TestCase, 'input' | 'literals' | 'script'>,
  options: CellOptions,
): Promise<Called> {
  const extras = withExtras({ ...extrasOf(options), entry: { name: 'call', input: call } });
  const cell = await kernel.run('', { ...options, ...extras });
  return { cell, outcome: outcome.safeParse(cell.answer?.value).data };
}
