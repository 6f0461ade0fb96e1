import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  Client,
  type ClientOptions,
  type ElicitRequest,
  type ElicitResult,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { codewright } from '../support/command.js';
import { configFile } from '../support/config-files.js';
import { BUILT_COMMAND, descendantsOf, stillAlive } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { awkward, everything, filesystem, script } from './servers.js';
import { copyOfRegistry } from './stored-registry.js';

const TOOLS = `console.log('loading');
process.stdout.write('still loading');
let count = 0;
export const pay = { name: 'pay', description: '', input: { properties: { to: {} } }, needsApproval: true, execute: () => ++count };
export const paid = { name: 'paid', description: '', execute: () => (process.stdout.write('asked'), count) };`;
const PNG = 'b"\\x89PNG" + bytes([%d])';
const MODERN: ClientOptions = { versionNegotiation: { mode: { pin: '2026-07-28' } } };

interface Setting {
  yaml?: string;
  flags?: string[];
  client?: ClientOptions;
  onForm?(request: ElicitRequest): ElicitResult | Promise<ElicitResult>;
}

async function host({ yaml = '{}', flags = [], client: options, onForm }: Setting = {}) {
  const cwd = dirname(configFile(yaml, { 'tools.mjs': TOOLS }));
  const capabilities = onForm && { elicitation: {} };
  const client = new Client({ name: 'test', version: '1' }, { ...options, capabilities });
  if (onForm) client.setRequestHandler('elicitation/create', onForm);

  const { CODEWRIGHT_CACHE = '' } = process.env;
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [BUILT_COMMAND, 'mcp', ...flags],
    env: { CODEWRIGHT_CACHE },
    cwd,
    stderr: 'ignore',
  });
  onTestFinished(() => client.close());
  await client.connect(transport);

  const call = async (name: string, input: Record<string, unknown>, signal?: AbortSignal) => {
    const { content, isError } = await client.callTool({ name, arguments: input }, { signal });
    const [first, ...images] = content;
    return { text: first?.type === 'text' ? first.text : '', images, isError };
  };
  const run = (code: string, signal?: AbortSignal) => call('run_code', { code }, signal);
  return { client, call, run, cwd };
}

test('run_code keeps its state through errors, cancellation and a time limit', async () => {
  const flags = ['--backend', 'wasm', '--timeout', '2', '--max-output', '500'];
  const { run, call } = await host({ flags });
  expect(await run('x = 21\nx * 2')).toEqual({ text: 'Output:\n42', images: [], isError: false });
  expect(await run('1 / 0')).toMatchObject({
    isError: true,
    text: expect.stringContaining('ZeroDivisionError'),
  });
  expect((await run('print("a" * 10**6)')).text.length).toBeLessThan(520);
  expect(await call('run_code', {})).toMatchObject({
    isError: true,
    text: expect.stringContaining('"code"'),
  });
  expect(await call('other', {})).toMatchObject({ isError: true });

  const signal = AbortSignal.timeout(200);
  const cancelled = [run('x = 0\nwhile True: pass', signal), run('x = 1', signal)];
  await Promise.all(cancelled.map((each) => expect(each).rejects.toThrow()));
  expect((await run('x')).text).toBe('Output:\n21');

  expect(await run('while True: pass')).toMatchObject({
    isError: true,
    text: expect.stringContaining('stopped and undone'),
  });
});

test('calls at once run in order, each with its own picture, and files come and go', async () => {
  const given = join(scratchFolder(), 'in.txt');
  writeFileSync(given, 'hello');
  const { run, cwd } = await host({ flags: ['--file', given, '--out', 'made'] });

  const draw = (n: number) => run(`open("plot.png", "wb").write(${PNG.replace('%d', `${n}`)})`);
  const results = await Promise.all([1, 2, 3].map(draw));
  expect(results.map(({ images }) => images)).toEqual(
    [1, 2, 3].map((n) => {
      const data = Buffer.from([0x89, 0x50, 0x4e, 0x47, n]).toString('base64');
      return [{ type: 'image', mimeType: 'image/png', data }];
    }),
  );

  const large = await run(
    'for n in range(3): open(f"{n}.jpg", "wb").write(b"\\xff\\xd8\\xff" + bytes(2_800_000))',
  );
  expect([large.images.length, large.text.match(/\.jpg/g)?.length]).toEqual([
    2,
    expect.toSatisfy((count) => count >= 3),
  ]);

  const copied = await run('open("fake.png", "w").write(open("in.txt").read())');
  expect(copied).toMatchObject({ images: [], text: expect.stringContaining(join(cwd, 'made')) });
  expect(readFileSync(join(cwd, 'made', 'fake.png'), 'utf8')).toBe('hello');

  const flood = await Promise.all(
    ['import time; time.sleep(0.5)', ...Array(70).fill('1')].map((code) => run(code)),
  );
  expect(flood.filter(({ isError }) => isError)).toHaveLength(7);
});

test("saved tools are tools of their own, and code calls them, modules' and servers'", async () => {
  const { client, call, run } = await host({
    yaml: JSON.stringify({ mcpServers: { all: everything, files: filesystem('.') } }),
    flags: ['--registry', copyOfRegistry(), '--tools', 'tools.mjs'],
  });
  const { tools } = await client.listTools();
  expect(tools.map(({ name }) => name)).toEqual(['run_code', 'settle', 'twice']);
  expect(tools[0]?.description).toMatch(
    /- tools: paid, pay.*- all: all_echo.*- saved: settle, twice/s,
  );

  expect(await call('twice', { a: 4 })).toMatchObject({ text: '8', isError: false });
  expect(await call('twice', { a: 'a' })).toMatchObject({ isError: true });
  expect((await run('all_echo(str(twice(paid() + 1)))')).text).toContain('Echo: 2');
  expect((await run('print(look_up_tools("twice"))')).text).toContain('def twice(');

  // This client cannot be asked.
  for (const result of [await run('pay()'), await call('settle', { a: 1 })]) {
    expect(result).toMatchObject({ isError: true, text: expect.stringContaining('cannot ask') });
  }
  expect((await run('paid()')).text).toBe('Output:\n0');
});

test.for([
  ['2025', {}],
  ['2026', MODERN],
] as const)('a client of %s asks its user, and only a yes counts', async ([, client]) => {
  const answers: Record<string, ElicitResult> = {
    yes: { action: 'accept', content: { approve: true } },
    unticked: { action: 'accept', content: { approve: false } },
    declined: { action: 'decline' },
  };
  const { run } = await host({
    client,
    flags: ['--tools', 'tools.mjs'],
    onForm: ({ params }) =>
      answers[/"to": "(\w+)"/.exec(params.message)?.[1] ?? ''] ?? { action: 'cancel' },
  });
  const { text } = await run(`import asyncio
calls = [pay.aio(to=to) for to in ["unticked", "yes", "declined", "other"]]
[type(each).__name__ for each in await asyncio.gather(*calls, return_exceptions=True)], pay(to="yes"), paid()`);
  expect(text).toBe(`Output:
(['ToolError', 'int', 'ToolError', 'ToolError'], 2, 2)

These approved calls were run:
- 2 × pay: returned`);
});

test('cancelling while the user is asked frees the kernel, and pays nothing', async () => {
  const stop = new AbortController();
  const { run } = await host({
    flags: ['--tools', 'tools.mjs'],
    onForm: () => new Promise(() => stop.abort()),
  });
  await expect(run('pay()', stop.signal)).rejects.toThrow();
  expect((await run('paid()')).text).toBe('Output:\n0');
});

test('stdout holds only the protocol, and all ends when stdin does', async () => {
  const self = { command: process.execPath, args: [BUILT_COMMAND, 'mcp'] };
  const yaml = JSON.stringify({ mcpServers: { other: awkward(), self } });
  const cwd = dirname(configFile(yaml, { 'tools.mjs': TOOLS }));
  const flags = ['--tools', 'tools.mjs', '--registry', 'none'];
  const { child, shows, finished } = codewright(['mcp', ...flags], { cwd, input: null });
  const send = (id: number, method: string, params: object) =>
    child.stdin?.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
  const run = (id: number, code: string) =>
    send(id, 'tools/call', { name: 'run_code', arguments: { code } });

  const clientInfo = { name: 'test', version: '1' };
  child.stdin?.write('not JSON\n');
  send(1, 'initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  run(2, 'print(paid(), self_run_code("\'other_status\' in globals()"))');
  await shows('"id":2');
  run(3, 'while True: pass');
  const started = descendantsOf(child.pid);
  child.stdin?.end();

  const { code, stdout, stderr } = await finished;
  const replies = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(code).toBe(0);
  expect(replies.map(({ id }) => id)).toEqual([1, 2]);
  expect(replies[1].result.content[0].text).toBe('Output:\n0 Output:\nFalse');
  expect(stderr).toContain('still loading');
  await expect.poll(() => stillAlive(started)).toEqual([]);
});

test('a server that cannot start ends the command, with its line', async () => {
  const yaml = `mcpServers:\n  bad: ${JSON.stringify(script('console.error("no key")'))}`;
  const args = ['mcp', '--config', configFile(yaml)];
  expect(await codewright(args, { input: null }).finished).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/codewright.yaml:2:.*\nno key/),
  });
});

test.each([12, 250])('with %i tools the description fits, and each can be found', async (count) => {
  const names = Array.from({ length: count }, (_, index) => `count_crates_${index}`);
  const tools = names.map((name) => ({ name, description: 'Counts crates. '.repeat(20) }));
  const module = join(scratchFolder(), 'many.mjs');
  writeFileSync(
    module,
    `export default ${JSON.stringify(tools)}.map((tool) => ({ ...tool, execute: () => 7 }));`,
  );
  const { client, run } = await host({ flags: ['--tools', module] });

  const [listed] = (await client.listTools()).tools;
  expect(listed?.description?.length).toBeLessThanOrEqual(2048);
  expect(names.filter((name) => !JSON.stringify(listed).includes(name))).toEqual([]);
  expect((await run('print(look_up_tools("count_crates_9"), count_crates_9())')).text).toMatch(
    /def count_crates_9\(.*Counts crates.* 7$/s,
  );
});

test.each([undefined, MODERN])(
  'a long cell sends progress, with its last line (%#)',
  async (era) => {
    const { client } = await host({ client: era });
    const stop = new AbortController();
    const messages: unknown[] = [];
    const code = 'import time\nprint("a\\n1%\\r50%", end="")\ntime.sleep(50)';
    const onprogress = ({ message }: { message?: string }) => messages.push(message);
    const call = client.callTool(
      { name: 'run_code', arguments: { code } },
      { onprogress, signal: stop.signal },
    );

    await expect.poll(() => messages).toContain('50%');
    stop.abort();
    await expect(call).rejects.toThrow();
  },
);
