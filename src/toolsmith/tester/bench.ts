/** Where a tool is tried: a kernel that is clean for each call, with mocks for the host's tools. */
import type { Sandbox } from '../../backends/sandbox.js';
import { toPythonName } from '../../tools/syntax.js';
import type { PythonTool, Tool } from '../../tools/tool.js';
import { type Called, callTool } from '../call-tool.js';
import type { TestCase } from './test-case.js';

/** The host tools lend their names and schemas, and are never called. */
export interface BenchSettings {
  sandbox(): Promise<Sandbox>;
  hostTools: readonly Tool[];
  timeoutMs: number;
}

/** A call to a mock. */
export interface Call {
  tool: string;
  input: unknown;
}

/** One tool's kernel. Its calls are not counted as the tool's use. */
export interface Bench {
  try(each: TestCase, options?: { profile?: boolean }): Promise<Called & { calls: Call[] }>;
  close(): Promise<void>;
}

type Trial = { mocks?: TestCase['mocks']; calls: Call[] };

/** Its `try` throws the signal's reason, once that has aborted. */
export async function openBench(
  { sandbox, hostTools, timeoutMs }: BenchSettings,
  { onUse: _, ...tool }: PythonTool,
  signal: AbortSignal | undefined,
): Promise<Bench> {
  let current: Trial | undefined;
  const mocks = hostTools.map(({ name, description, input }): Tool => {
    const execute = (given: unknown) =>
      current && answer({ tool: toPythonName(name), input: given }, current);
    return { name, description, input, execute };
  });
  const tools = [...mocks, { ...tool, version: 0 }];
  const kernel = await (await sandbox()).open({ tools, seed: 0, signal });

  return {
    async try(each, { profile } = {}) {
      if (current) await kernel.reset();
      const calls: Call[] = [];
      current = { mocks: each.mocks, calls };
      const options = { timeoutMs, signal, profile, isTrial: true };
      const called = await callTool(kernel, { ...each, name: tool.name }, options);
      signal?.throwIfAborted();
      return { ...called, calls };
    },
    close: () => kernel.close(),
  };
}

function answer(call: Call, { mocks = {}, calls }: Trial): unknown {
  const turn = calls.filter(({ tool }) => tool === call.tool).length;
  calls.push(call);
  const mock = Object.hasOwn(mocks, call.tool) ? mocks[call.tool] : undefined;
  if (!mock || 'returns' in mock) return mock?.returns;
  if ('raises' in mock) throw new Error(mock.raises);
  if (turn < mock.returnsInTurn.length) return mock.returnsInTurn[turn];
  throw new Error(`the mock of ${call.tool} has only ${turn} values`);
}
