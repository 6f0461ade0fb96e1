import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  dynamicTool,
  generateText,
  jsonSchema,
  stepCountIs,
  type ToolSet,
  tool,
  zodSchema,
} from 'ai';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { loadToolModule } from '../../src/config/user-modules.js';
import {
  Agent,
  aiSdkTools,
  createCodeTool,
  createSandbox,
  executeBlocks,
  type KernelOptions,
  openRegistry,
  openStore,
  tool as ownTool,
  Toolsmith,
} from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { modelRunning, shownTo } from './scripted-model.js';

const agentWith = await scriptedAgents();
const sandbox = await createSandbox();
afterAll(() => sandbox.close());

const inputSchema = z.object({ n: z.int() });
const double = tool({
  description: 'Twice n.',
  inputSchema,
  outputSchema: z.int(),
  execute: ({ n }) => n * 2,
});
const one = ownTool({ name: 'one', description: 'One.', execute: () => 1 });

/** Gives a function that runs a cell, and gives its value or its error. */
async function kernelWith(options: KernelOptions) {
  const kernel = await sandbox.open(options);
  onTestFinished(() => kernel.close());
  return async (code: string) => {
    const { value, error } = await kernel.run(code);
    return value ?? error?.message;
  };
}

test('an agent takes a tool set, and a run takes one beside our own tools', async () => {
  const set: ToolSet = { double };
  const { agent, model } = agentWith([python('final_answer(double(twice(one())))')], {
    tools: set,
  });
  const { answer } = await agent.run('Go.', { tools: [one, { twice: double }] });

  expect(answer).toBe(4);
  expect(model.requests[0]?.[0]?.content).toMatch(/def double\(n: int\) -> int:\s+"""Twice n/);
});

test('a code tool, blocks and a toolsmith take one', async () => {
  const runCode = await createCodeTool({ sandbox, tools: { double } });
  onTestFinished(runCode.close);
  const model = modelRunning('double(21)');
  await generateText({ model, prompt: 'Go.', tools: { runCode }, stopWhen: stepCountIs(2) });
  expect(shownTo(model)).toEqual(['Output:\n42']);

  const blocks = [{ language: 'python', code: 'print(double(4))' }];
  expect(JSON.stringify(await executeBlocks(blocks, { sandbox, tools: { double } }))).toContain(
    '"8\\n"',
  );

  const registry = await openRegistry(scratchFolder());
  expect(() => new Toolsmith({ registry, tools: [{ double }, { double }] })).toThrow(
    /both `double`/,
  );
});

test('every kind of schema is shown and checked', async () => {
  const json = () => ({
    type: 'object' as const,
    properties: { n: { type: 'integer' as const } },
    required: ['n'],
  });
  const execute = ({ n }: { n: number }) => n;
  const even = (value: unknown) => {
    const { n } = inputSchema.parse(value);
    if (n % 2 === 0) return { success: true as const, value: { n: n / 2 } };
    return { success: false as const, error: new Error('n is odd') };
  };
  const tools = {
    plain: tool({ inputSchema: jsonSchema<{ n: number }>(json()), execute }),
    late: tool({ inputSchema: jsonSchema<{ n: number }>(async () => json()), execute }),
    wrapped: tool({ inputSchema: zodSchema(inputSchema), execute }),
    lazy: tool({ inputSchema: () => zodSchema(inputSchema), execute }),
    dynamic: dynamicTool({ inputSchema: jsonSchema(json()), execute: (input) => Object(input).n }),
  };
  const half = tool({ inputSchema: jsonSchema(json(), { validate: even }), execute });
  const run = await kernelWith({ tools: [tools, { half }] });

  for (const name of Object.keys(tools)) {
    expect(await run(`${name}(3)`)).toBe('3');
    expect(await run(`${name}("x")`)).toContain(`bad arguments for ${name}: n: `);
  }
  expect(await run('half(8)')).toBe('4');
  expect(await run('half(3)')).toContain('n is odd');
});

test('a generator gives its last value, and is ended with its call', async () => {
  const ended = vi.fn();
  const count = tool({
    inputSchema,
    async *execute({ n }) {
      for (let each = 1; each <= n; each++) yield each;
      if (n === 0) throw new Error('nothing to count');
    },
  });
  const stop = new AbortController();
  const endless = tool({
    inputSchema,
    async *execute() {
      try {
        stop.abort();
        for (;;) yield await new Promise(setImmediate);
      } finally {
        ended();
      }
    },
  });
  const kernel = await sandbox.open({ tools: { count, endless } });
  onTestFinished(() => kernel.close());

  expect((await kernel.run('count(3)')).value).toBe('3');
  expect((await kernel.run('count(0)')).error?.message).toBe('nothing to count');
  await kernel.run('endless(1)', { signal: stop.signal });
  await expect.poll(() => ended).toHaveBeenCalled();
});

test('needsApproval pauses a run, and both functions are told of the call', async () => {
  const store = await openStore(join(scratchFolder(), 'runs.db'));
  onTestFinished(() => store.close());
  const told: unknown[] = [];
  const pay = tool({
    inputSchema,
    needsApproval: async ({ n }, options) => n > 10 && told.push(options) > 0,
    execute: ({ n }, options) => (n > 10 ? told.push(options) && 'paid' : 'small'),
  });
  const { agent } = agentWith([python('final_answer([pay(1), pay(50)])')], { store });

  const paused = await agent.run('Pay.', { tools: { pay }, context: { user: 'ann' } });
  const [{ id = '', ...request } = {}] = paused.status === 'paused' ? paused.approvals : [];
  expect(request).toMatchObject({ tool: 'pay', input: { n: 50 } });

  const approvals = { [id]: { approved: true } };
  const { answer } = await agent.resume(paused.runId, { approvals, tools: { pay } });
  expect(answer).toEqual(['small', 'paid']);
  const context = { user: 'ann' };
  const options = { toolCallId: id, messages: [], context, experimental_context: context };
  expect(told).toEqual([options, { ...options, abortSignal: expect.any(AbortSignal) }]);
});

test('with nobody to approve it, a call is denied', async () => {
  const execute = vi.fn(() => 1);
  const run = await kernelWith({
    tools: { pay: tool({ inputSchema, needsApproval: true, execute }) },
  });
  expect(await run('pay(1)')).toContain('denied');
  expect(execute).not.toHaveBeenCalled();
});

test('toolApproval runs, asks or denies, and wins over needsApproval', async () => {
  const guarded = { ...double, needsApproval: true };
  const set = { free: guarded, asks: double, never: double, sized: double, left: guarded };
  const onApproval = () => ({ approved: false, reason: 'asked' });
  const toolApproval = {
    free: 'approved',
    asks: 'user-approval',
    never: { type: 'denied', reason: 'not here' },
    sized: async ({ n }: { n: number }) => (n > 10 ? ('user-approval' as const) : undefined),
  } as const;
  const run = await kernelWith({ tools: aiSdkTools(set, { toolApproval }), onApproval });

  expect([await run('free(1)'), await run('sized(1)')]).toEqual(['2', '2']);
  for (const name of ['asks', 'sized', 'left']) expect(await run(`${name}(11)`)).toContain('asked');
  expect(await run('never(1)')).toBe('the call to never was denied: not here');

  const tools = aiSdkTools(set, {
    toolApproval: ({ toolCall }) => (toolCall.toolName === 'left' ? 'not-applicable' : 'denied'),
  });
  const runAll = await kernelWith({ tools });
  expect([await runAll('left(1)'), await runAll('free(1)')]).toEqual([
    '2',
    'the call to free was denied',
  ]);
});

test('a mistake in toolApproval lets no call through', async () => {
  expect(() => aiSdkTools({ double }, { toolApproval: { doubel: 'denied' } })).toThrow(
    'there is no tool "doubel". Did you mean "double"?',
  );
  // @ts-expect-error This is needsApproval's form.
  expect(() => aiSdkTools({ double }, { toolApproval: { double: true } })).toThrow(/user-approval/);
  // @ts-expect-error So is this.
  const run = await kernelWith({ tools: aiSdkTools({ double }, { toolApproval: () => true }) });
  expect(await run('double(1)')).toContain('must give one of');
});

test("a tool's context is checked, and can shape its description", async () => {
  const where = {
    description: ({ context }: { context: { city: string } }) => `Near ${context.city}.`,
    inputSchema: z.object({}),
    contextSchema: z.object({ city: z.string().toUpperCase() }),
    execute: (_: object, { context }: { context: { city: string } }) => context.city,
  };
  const tools = aiSdkTools({ where }, { toolsContext: { where: { city: 'Oslo' } } });
  expect(tools[0]?.description).toBe('Near Oslo.');
  expect(await (await kernelWith({ tools }))('where()')).toBe("'OSLO'");

  expect(() => new Agent({ tools: { where } })).toThrow(/description.*toolsContext/);
  const run = await kernelWith({ tools: { where: { ...where, description: 'Near.' } } });
  expect(await run('where()')).toContain('the context does not suit where');
});

test('what cannot be called is refused at set-up', () => {
  const ask = tool({ inputSchema, outputSchema: z.string() });
  expect(() => new Agent({ tools: { ask } })).toThrow('The tool "ask" has no `execute`');
  // @ts-expect-error It has no name.
  expect(() => new Agent({ tools: [double] })).toThrow('Give it in a set');
  // @ts-expect-error Ours go in an array.
  expect(() => new Agent({ tools: { one } })).toThrow('"one" is not an AI SDK tool');
  // @ts-expect-error It was not awaited.
  expect(() => new Agent({ tools: Promise.resolve({ double }) })).toThrow(/expected an array/);
});

test("a module's AI SDK tools are named by their exports and keys", async () => {
  vi.stubGlobal('given', { double, ask: tool({ inputSchema, outputSchema: z.string() }) });
  const folder = scratchFolder();
  let count = 0;
  async function load(source: string, only?: string[]) {
    const module = join(folder, `tools-${count++}.ts`);
    await writeFile(module, `const { double, ask } = globalThis.given;\n${source}`);
    return loadToolModule({ module, only });
  }

  const tools = await load(`export const twice = double;
    export const listing = { inputSchema: { type: 'object' } };
    export default { twice, again: double };`);
  expect(tools.map(({ name }) => name).sort()).toEqual(['again', 'twice']);
  expect(await (await kernelWith({ tools }))('again(twice(1))')).toBe('4');

  expect(await load('export default { double, ask };', ['double'])).toHaveLength(1);
  await expect(load('export default { double, ask };')).rejects.toThrow('"ask" has no `execute`');
  await expect(load('export default double;')).rejects.toThrow('AI SDK tool with no name');
});
