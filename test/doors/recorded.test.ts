/** Requests in a run: events, spans, pauses and retraces. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, type SandboxOptions, type Store } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { AVAILABLE } from '../support/backends.js';
import { codewright } from '../support/command.js';
import { scratchFolder } from '../support/scratch.js';
import { startSite } from '../support/sites.js';
import { collect, deciding, scratchStore } from '../support/stores.js';
import { recordSpans } from '../support/tracing.js';

const TOKEN = 'stand-in-token-5821';
const IMPORT = 'from urllib.request import urlopen';

function agentWith(cells: string[], sandbox: SandboxOptions, store?: Store) {
  const model = scriptedModel(cells.map(python));
  const agent = new Agent({ model, sandbox, store });
  onTestFinished(() => agent.close());
  return { agent, told: () => JSON.stringify(model.requests) };
}

test('a request is an event and a span, and its secret is in neither, nor in the store', async () => {
  const site = await startSite();
  const spans = recordSpans({ capture: 'true' });
  const store = await scratchStore();
  const network = { allow: [site.host], headers: { [site.host]: { key: TOKEN } } };
  const cells = [
    `${IMPORT}\nkept = urlopen("${site.url}/a").read()\nprint(kept)`,
    'final_answer(1)',
  ];
  const { agent, told } = agentWith(cells, { network }, store);
  const events = await collect(agent.stream('Fetch.'));

  expect(events.filter(({ type }) => type.startsWith('tool-'))).toMatchObject([
    { tool: 'http_request', input: { method: 'GET', url: `${site.url}/a` } },
    { output: { status: 200, body: expect.stringContaining('*'.repeat(TOKEN.length)) } },
  ]);
  expect(spans.all().map(({ name }) => name)).toContain('execute_tool http_request');
  expect(told()).toContain(`these hosts, and no others: ${site.host}`);
  expect(told()).not.toMatch(/no network|def http_request/);

  const folder = dirname(store.path);
  const stored = readdirSync(folder, { withFileTypes: true }).filter((each) => each.isFile());
  const everything = [
    ...[
      told(),
      JSON.stringify(events),
      JSON.stringify(spans.all().map(({ attributes }) => attributes)),
    ],
    ...stored.map(({ name }) => readFileSync(join(folder, name), 'latin1')),
  ];
  expect(everything.join()).not.toContain(TOKEN);
  expect(site.seen[0]?.headers.key).toBe(TOKEN);
});

/** Pauses at a POST, and resumes in a new agent, whose kernel has to retrace the cell. */
async function retrace(first: (url: string) => string, more: string[] = []) {
  const site = await startSite((response, { url }) =>
    response.end(url === '/long' ? 'x'.repeat(3e6) : 'read'),
  );
  const guarded = await startSite((response) => response.end('sent'));
  const sandbox = { network: { allow: [site.host, { host: guarded.host, needsApproval: true }] } };
  const store = await scratchStore();
  const cell = `${IMPORT}\n${first(site.url)}\nfinal_answer([got, urlopen("${guarded.url}", b"pay").read().decode()])`;

  const before = agentWith([cell], sandbox, store);
  const paused = await before.agent.run('Pay.');
  expect(paused).toMatchObject({ status: 'paused', approvals: [{ input: { body: 'pay' } }] });
  await before.agent.close();
  expect(guarded.seen).toEqual([]);

  const { agent, told } = agentWith(more, sandbox, await scratchStore(store.path));
  const { answer } = await agent.resume(paused.runId, deciding(paused));
  expect([site.seen.length, guarded.seen.length]).toEqual([1, 1]);
  return { answer, told: told() };
}

test('a retraced cell gets its old replies, and sends nothing twice', async () => {
  const { answer } = await retrace((url) => `got = urlopen("${url}", b"once").read().decode()`);
  expect(answer).toEqual(['read', 'sent']);
});

test('a reply too long to record is not fetched again: the cell is cut, with its variables', async () => {
  const { answer, told } = await retrace(
    (url) => `try: got = len(urlopen("${url}/long").read())\nexcept OSError: got = 0`,
    ['final_answer(got)'],
  );
  expect([answer, told]).toEqual([3e6, expect.stringContaining('was cut')]);
});

test.runIf(AVAILABLE.includes('native'))("nor is a program's request sent again", async () => {
  const curl = (url: string) =>
    `got = __import__("subprocess").getoutput("curl -s -d once ${url}")`;
  expect((await retrace(curl, ['final_answer(got)'])).answer).toBe('read');
});

test('hosts and their headers can be given by flags and in YAML', async () => {
  const site = await startSite((response) => response.end('hello'));
  const [cwd, env] = [scratchFolder(), { SITE_KEY: TOKEN }];
  const input = `${IMPORT}\nprint(urlopen("${site.url}").read())`;
  const run = (...flags: string[]) => codewright(['exec', ...flags], { cwd, env, input }).finished;

  const header = `${site.host}=key:SITE_KEY`;
  expect((await run('--allow-net', site.host, '--net-header', header)).stdout).toBe("b'hello'\n");
  const mistaken = await run('--allow-net', site.host, '--net-header', `${site.host}=key:${TOKEN}`);
  expect([mistaken.code, mistaken.stderr]).toEqual([2, expect.not.stringContaining(TOKEN)]);

  const yaml = `sandbox:\n  network:\n    allow: ['${site.host}']\n    headers:\n      '${site.host}': { key: '\${SITE_KEY}' }\n`;
  writeFileSync(join(cwd, 'codewright.yaml'), yaml);
  expect((await run('--backend', 'wasm')).stdout).toBe("b'hello'\n");
  expect(site.seen.map(({ headers }) => headers.key)).toEqual([TOKEN, TOKEN]);
});
