import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { Agent, createSandbox, type KernelOptions } from '../../src/index.js';
import { connectMcp, type McpServerOptions } from '../../src/mcp.js';
import { scriptedModel } from '../../src/testing.js';
import { stillAlive } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import {
  awkward,
  connect,
  everything,
  everythingOverHttp,
  filesystem,
  literal,
  overHttp,
  script,
} from './servers.js';

const sandbox = await createSandbox();
afterAll(() => sandbox.close());
afterEach(() => void vi.unstubAllEnvs());

/** Gives a function that runs a cell, and gives its value or its error. */
async function open(options: KernelOptions) {
  const kernel = await sandbox.open(options);
  onTestFinished(() => kernel.close());
  return async (code: string) => {
    const { value, error } = await kernel.run(code);
    return error ? `${error.name}: ${error.message}` : value;
  };
}

test.for(['stdio', 'HTTP'])("server-everything's tools are functions, over %s", async (kind) => {
  const server = kind === 'stdio' ? everything : { url: (await everythingOverHttp()).url };
  const { tools, notices } = await connect(server);
  const run = await open({ tools });

  expect(await run('get_sum(2, b=3)')).toBe("'The sum of 2 and 3 is 5.'");
  expect(await run('sorted(get_structured_content("Chicago"))')).toBe(
    "['conditions', 'humidity', 'temperature']",
  );
  expect(await run('_, image, _ = get_tiny_image()\nimage["mimeType"], image["data"][:4]')).toBe(
    "('image/png', b'\\x89PNG')",
  );
  expect(await run('get_resource_reference("Text", 1)[1]["text"][:10]')).toBe("'Resource 1'");
  expect(await run('get_resource_reference("Blob", 2)[1]["data"][:10]')).toBe("b'Resource 2'");
  expect(await run('get_resource_links(1)[1]["uri"]')).toMatch(/^'demo:/);
  expect(
    await run('import asyncio\nawait asyncio.gather(*[echo.aio(str(n)) for n in range(3)])'),
  ).toBe("['Echo: 0', 'Echo: 1', 'Echo: 2']");
  expect(await run('get_sum("2", 3)')).toMatch(
    /^ToolError: .*Input validation error.*expected number/s,
  );
  expect(notices).toEqual([expect.stringMatching(/simulate-research-query.* task/)]);
});

test.for(['stdio', 'json', 'sse'])(
  'values go and come unjudged and exact, over %s',
  async (kind) => {
    const server =
      kind === 'stdio' ? literal : { url: (await overHttp([...literal.args, kind])).url };
    const run = await open({ tools: (await connect(server)).tools });
    expect(await run('echo(id=2 ** 53 + 1, order="ASC 12345678901234567", wait="90s")')).toBe(
      "{'id': 9007199254740993, 'order': 'ASC 12345678901234567', 'wait': '90s', '_content': ['Cut short.', {'type': 'image', 'mimeType': 'image/png', 'data': b'\\x01\\x02'}]}",
    );
  },
);

test("a server's instructions are in the prompt once", async () => {
  const connections = await Promise.all(
    ['a_', 'b_'].map((prefix) => connect({ ...literal, prefix })),
  );
  const model = scriptedModel([{ text: 'Hello.', calls: [] }]);
  const agent = new Agent({ model, sandbox, tools: connections.flatMap(({ tools }) => tools) });
  onTestFinished(() => agent.close());
  await agent.run('Hi.');
  expect(model.requests[0]?.[0]?.content.match(/of test:\nWeights are in stones/g)).toHaveLength(1);
});

test('server-filesystem: isError is a ToolError, and writing needs approval', async () => {
  const folder = scratchFolder();
  const { tools } = await connect({ ...filesystem(folder), needsApproval: 'unless-read-only' });
  const onApproval = vi.fn(({ input }) => ({ approved: input.content === 'yes' }));
  const run = await open({ tools, onApproval });
  await run(`path = ${JSON.stringify(join(folder, 'a.txt'))}`);

  expect(await run('write_file(path, "no")')).toMatch(/^ToolError: .* denied/);
  expect(existsSync(join(folder, 'a.txt'))).toBe(false);
  expect(await run('read_text_file(path)')).toMatch(/^ToolError: ENOENT/);
  expect(await run('write_file(path, "yes")\nread_text_file(path)')).toBe("{'content': 'yes'}");
  expect(onApproval).toHaveBeenCalledTimes(2);
});

test("`only`, `prefix` and `needsApproval` go by the server's names, and refuse a typo", async () => {
  const picked = { prefix: 'x_', only: ['status', 'die'], needsApproval: ['die'] };
  expect((await connect({ ...awkward(), ...picked })).tools).toMatchObject([
    { name: 'x_die', needsApproval: true },
    { name: 'x_status', needsApproval: false },
  ]);
  await expect(connect({ ...awkward(), needsApproval: ['statos'] })).rejects.toThrow(
    'needsApproval: the MCP server "test" has no tool "statos". Did you mean "status"?',
  );
  const twins = { ...awkward(), only: ['say-back', 'say_back'] };
  await expect(connect(twins)).rejects.toThrow(/both `say_back`/);
});

test('a tool that cannot be used is left out, and a collision says what to do', async () => {
  const { tools, notices, call } = await connect(awkward());
  expect(notices).toEqual([expect.stringMatching(/"say_back" is left out/)]);
  expect(await (await open({ tools }))('bad_input(a=1)["input"]')).toBe("{'a': 1}");
  expect(await call('bad_output')).toMatchObject({ name: 'bad_output' });
  await expect(sandbox.open({ tools: [...tools, ...tools] })).rejects.toThrow(
    'Give the MCP server "test" a `prefix`',
  );
});

test('bytes go as base64, and a number that JSON lacks is refused', async () => {
  const run = await open({ tools: (await connect(awkward())).tools });
  expect(await run('say_back(data=b"hi")["input"]')).toBe("{'data': 'aGk='}");
  expect(await run('say_back(x=float("nan"))')).toMatch(/^ToolError: x: MCP cannot carry/);
  expect(await run('refuse()')).toMatch(/^ToolError: .*not today/);
});

test('a stdio server gets only the variables that it is given', async () => {
  vi.stubEnv('OPENAI_API_KEY', 'sk-not-for-servers');
  const { call } = await connect({ ...everything, env: { GIVEN: 'yes' } });
  const env = JSON.parse(String(await call('get-env')));
  expect(env).toMatchObject({ GIVEN: 'yes', PATH: process.env.PATH });
  expect(Object.keys(env).filter((name) => /KEY|NODE|VITEST/.test(name))).toEqual([]);
});

test('a time limit or an abort cancels the call on the server', async () => {
  const { tools, call } = await connect({ ...awkward(), timeoutMs: 200 });
  expect(await (await open({ tools }))('hang()')).toBe('ToolError: hang timed out after 200 ms');
  await expect(call('hang', {}, AbortSignal.timeout(200))).rejects.toThrow(/aborted/);
  await expect.poll(() => call('status')).toMatchObject({ cancelled: 2 });
});

test('a server that dies is reported with its stderr, and started again', async () => {
  const { call, close } = await connect({ ...awkward(), env: { TOKEN: 'a-long-secret' } });
  await expect(call('die')).rejects.toMatchObject({
    code: 'mcp-failed',
    message: expect.stringMatching(
      /"test" failed: its process ended.*\nout of cheese, with \[TOKEN]$/,
    ),
  });
  await expect(call('flood')).rejects.toThrow(/over 10 MB/);

  const { pid } = Object(await call('status'));
  await Promise.all([close(), close()]);
  expect(stillAlive([pid])).toEqual([]);
  await expect(call('status')).rejects.toMatchObject({ code: 'closed' });
});

test('an HTTP server that restarts gets a new session', async () => {
  const { url, child, finished } = await everythingOverHttp();
  const { call } = await connect({ url });
  child.kill('SIGKILL');
  await finished;
  await expect(call('echo', { message: 'a' })).rejects.toThrow(/could not be reached/);

  await everythingOverHttp(new URL(url).port);
  await expect(call('echo', { message: 'b' })).rejects.toThrow(/connects afresh/);
  expect(await call('echo', { message: 'c' })).toBe('Echo: c');
});

test('headers are sent, and a refusal shows neither them nor the query', async () => {
  const seen: unknown[] = [];
  const server = createServer(({ headers, url }, response) => {
    seen.push(headers.authorization);
    response.writeHead(seen.length === 1 ? 401 : 500).end(`${url} ${headers.authorization}`);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');

  const url = `http://127.0.0.1:${Object(server.address()).port}/?key=secret-in-query`;
  const options = { url, headers: { Authorization: 'Bearer secret-in-header' } };
  await expect(connectMcp(options)).rejects.toThrow(/HTTP 401. Give it a valid token/);
  await expect(connectMcp(options)).rejects.toThrow(/key=\[key] Bearer \[Authorization]/);
  expect(seen[0]).toBe('Bearer secret-in-header');
});

test('a server of revision 2026-07-28 alone is reached too', async () => {
  expect(await (await connect(awkward('modern'))).call('status')).toMatchObject({ cancelled: 0 });
});

test.for(['its time limit', 'a signal'])('a silent server is ended by %s', async (cause) => {
  const file = join(scratchFolder(), 'pid');
  const server = script(
    `fs.writeFileSync(${JSON.stringify(file)}, String(process.pid)); setInterval(() => {}, 1000)`,
  );
  await (cause === 'a signal'
    ? expect(connectMcp(server, { signal: AbortSignal.timeout(300) })).rejects.toThrow(/aborted/)
    : expect(connectMcp({ ...server, startTimeoutMs: 300 })).rejects.toThrow(
        /not ready in 300 ms/,
      ));
  expect(stillAlive([Number(readFileSync(file, 'utf8'))])).toEqual([]);
});

test.for<[string, McpServerOptions]>([
  ['Its stderr ends:\nno key', script('console.error("no key"); process.exit(1)')],
  ['there is no command "no-such-program". Check it', { command: 'no-such-program' }],
  ['Put its arguments in `args`', { command: 'no-such-program --stdio' }],
  ['does not exist', { ...awkward(), cwd: 'no-such-folder' }],
  ['had not ended after 100 pages', awkward('endless')],
  ['give either `command`', {}],
  ['headers: this goes only with `url`', { command: 'a', headers: {} }],
  ['type: this type needs `url`', { command: 'a', type: 'http' }],
  ['url: expected an address', { url: 'mcp' }],
])('connecting fails with: %s', async ([message, server]) => {
  await expect(connectMcp(server)).rejects.toThrow(message);
});
