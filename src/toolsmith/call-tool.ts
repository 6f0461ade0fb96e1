/** Runs the toolsmith's Python, guest/codewright_guest/toolsmith, in a kernel. */
import * as z from 'zod';
import { encodeValue } from '../core/values.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { CellOptions, Kernel } from '../kernel/kernel.js';
import { toIdentifier, toLiteral } from '../tools/syntax.js';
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

/** Calls one of a kernel's Python tools from the host. The cells' variables play no part. */
export async function callTool(
  kernel: Kernel,
  { name, input = {}, literals = {}, script }: TestCase & { name: string },
  options: CellOptions,
): Promise<Called> {
  const call = script
    ? codeToCall('trials.run_script', { script }, name)
    : codeToCall('trials.call_tool', { given: input, literals }, name);
  const cell = await kernel.run(call, { ...options, trusted: true });
  return { cell, outcome: outcome.safeParse(cell.answer?.value).data };
}

/**
 * A `trusted` cell whose answer is what `path`, such as `facts.facts_of`, gives for these keyword
 * arguments. They travel as JSON, so no text in them is run. A `tool` is passed before them.
 */
export function codeToCall(path: string, keywords: object, tool?: string): string {
  const [module, name] = path.split('.');
  const json = toLiteral(JSON.stringify(encodeValue(keywords)));
  return [
    // First, as an import below may take the tool's name.
    `tools = [${tool === undefined ? '' : toIdentifier(tool)}]`,
    'from json import loads',
    'from codewright_guest.values import decode',
    `from codewright_guest.toolsmith.${module} import ${name}`,
    `final_answer(${name}(*tools, **decode(loads(${json}))))`,
  ].join('\n');
}
