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
  z.object({ returned: z.unknown(), ms: z.number() }),
]);

const aside = z.object({
  /** What is in each expected file that is there. */
  files: z.record(z.string(), z.instanceof(Uint8Array)).default({}),
  /** Its time by line, if it was profiled. */
  lines: z.array(z.object({ line: z.int(), timeMs: z.number() })).default([]),
});

/** What a Python tool returned or raised. It has no `outcome` if it did neither. */
export interface Called extends z.infer<typeof aside> {
  cell: CellResult;
  outcome: z.infer<typeof outcome> | undefined;
}

/**
 * Calls one of a kernel's Python tools from the host. The cells' variables play no part. A call
 * that `isTrial` is made in a folder of its own, which has only the case's files.
 */
export async function callTool(
  kernel: Kernel,
  {
    name,
    input = {},
    literals = {},
    script,
    files = {},
    expectedFiles = {},
  }: TestCase & { name: string },
  { isTrial, profile = false, ...options }: CellOptions & { isTrial?: boolean },
): Promise<Called> {
  const call = script ? { script } : { given: input, literals, profile };
  const folder = isTrial ? { files, wanted: Object.keys(expectedFiles) } : null;
  const code = codeToCall('trials.try_tool', { folder, ...call }, name);
  const cell = await kernel.run(code, { ...options, trusted: true });
  const answer = cell.answer?.value;
  return {
    cell,
    outcome: outcome.safeParse(answer).data,
    ...(aside.safeParse(answer).data ?? aside.parse({})),
  };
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
