import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { python } from '../../test/support/agents.js';
import { configFile, variable } from '../../test/support/config-files.js';
import { startModelServer } from '../../test/support/model-server.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { messageOf } from '../core/errors.js';
import { scriptedModel } from '../testing.js';
import { SandboxPool } from './pools.js';
import { openTeam } from './team.js';

const TOOLS = `export const double = { name: 'double', description: '', execute: () => 42 };
export const hidden = { name: 'hidden_tool', description: '', execute: () => 0 };`;

afterEach(() => void vi.unstubAllEnvs());

test('a team from a file uses its tools, calls and hands off', async () => {
  const server = await startModelServer([
    python('print(researcher("Find it"), double())'),
    python('final_answer("found")'),
    python('hand_off_to_analyst("Over to you")'),
    python('import os'),
    python('final_answer("done")'),
  ]);
  onTestFinished(() => server.close());
  vi.stubEnv('CW_URL', server.model.baseUrl);
  const yaml = `models:
  own: { name: big, baseUrl: "${variable('CW_URL')}", apiKey: sk-test }
model: own
sandbox: { backend: wasm }
agents:
  lead:
    instructions: From the file.
    tools: [{ module: tools.ts, only: [double] }]
    calls: [researcher]
    handoffs: [analyst]
  researcher: { model: { name: small, baseUrl: "${variable('CW_URL')}" } }
  analyst: { instructions: Analyse., handoffs: [lead], policy: { imports: [math] } }`;
  const team = await openTeam(configFile(yaml, { 'tools.ts': TOOLS }), {
    instructions: 'From a flag.',
    model: undefined,
  });
  onTestFinished(() => team.close());

  expect(await team.agent.run('Go')).toMatchObject({ status: 'answered', answer: 'done' });
  expect([...team.agents.keys()].sort()).toEqual(['analyst', 'lead', 'researcher']);
  expect(server.requests.map(({ model }) => model)).toEqual(['big', 'small', 'big', 'big', 'big']);
  const [first, , third, fourth, fifth] = server.requests;
  expect(first?.authorization).toBe('Bearer sk-test');
  expect(first?.messages[0]?.content).toContain('From a flag.');
  expect(first?.messages[0]?.content).not.toMatch(/From the file|hidden_tool/);
  expect(third?.messages.at(-1)?.content).toContain('found 42');
  expect(fourth?.messages[0]?.content).toContain('Analyse.');
  expect(fifth?.messages.at(-1)?.content).toContain('Allowed imports: math');
});

test('an empty config gives one plain agent', async () => {
  const model = scriptedModel([python('final_answer(1)')]);
  const team = await openTeam({}, { model });
  expect(await team.agent.run('Go')).toMatchObject({ answer: 1 });
  await team.close();
  await team.close();
  await expect(team.agent.run('Go')).rejects.toMatchObject({ code: 'closed' });
});

test('what cannot be reached does not fail, and what can fails with its line', async () => {
  vi.stubEnv('OPENAI_API_KEY', undefined);
  vi.stubEnv('OPENAI_BASE_URL', undefined);
  vi.stubEnv('CW_SECRET', 'hunter2');
  const path = configFile(
    `models: { free: local }
model: free
agents:
  main: {}
  keyless: { model: openai/x }
  unset: { model: { name: a, baseUrl: "http://127.0.0.1", apiKey: "${variable('CW_UNSET')}" } }
  picky: { tools: [{ module: tools.ts, only: [duble] }] }
  lost: { tools: ["${variable('CW_SECRET')}.ts"] }
  mounted: { sandbox: { mounts: ["${variable('CW_SECRET')}"] } }`,
    { 'tools.ts': TOOLS },
  );
  const open = (agent?: string, model?: string) =>
    openTeam(path, { agent, model }).then(async (team) => {
      await team.close();
      return [...team.agents.keys()].join();
    }, messageOf);

  expect(await open()).toBe('main');
  expect(await open('unset', 'free')).toBe('unset');
  expect(await open('keyless')).toMatch(/yaml:5:\d+: .*OPENAI_API_KEY/);
  expect(await open('unset')).toMatch(/yaml:6:\d+: .*CW_UNSET is not set/);
  expect(await open('picky')).toMatch(/yaml:7:\d+: .*Did you mean "double"/);
  expect(await open('lost')).toMatch(/yaml:8:\d+: .*no file.*CW_SECRET\}\.ts/);
  expect(await open('mounted')).toMatch(/yaml:9:\d+: .*Cannot mount.*CW_SECRET\}"/);
  expect(await open('mian')).toContain('Did you mean "main"?');
  expect(await open('main', 'fre')).toContain('Did you mean "free"?');
});

test('equal settings share a sandbox, which closes with the pool', async () => {
  const pool = new SandboxPool();
  const get = pool.reserve({ backend: 'wasm' });
  const sandbox = await get();
  expect(await pool.reserve({ packages: [], backend: 'wasm' })()).toBe(sandbox);
  expect(await pool.reserve({ backend: 'wasm', policy: { imports: [] } })()).not.toBe(sandbox);
  await pool.close();
  await expect(sandbox.open()).rejects.toMatchObject({ code: 'closed' });
  await expect(get()).rejects.toMatchObject({ code: 'closed' });
});

test("a user's backends share a sandbox only if they are the same object", async () => {
  class Own {
    name = 'own';
    capabilities = [];
    pythonVersion = '3.12.0';
    launch = Own.launch;
    static launch = () => Promise.reject(new Error('No kernel is opened here.'));
  }
  const pool = new SandboxPool();
  onTestFinished(() => pool.close());
  const backend = new Own();

  const sandbox = await pool.reserve({ backend })();
  expect(await pool.reserve({ backend })()).toBe(sandbox);
  expect(await pool.reserve({ backend: new Own() })()).not.toBe(sandbox);
});

test('with no registry, there is no toolsmith to hand off to', async () => {
  const file = configFile('toolsmith: {}\nagents: { main: { handoffs: [toolsmith] } }');
  const offersIt = async (registry: string | false) => {
    const model = scriptedModel([python('final_answer("hand_off_to_toolsmith" in globals())')]);
    const team = await openTeam(file, { model, registry });
    return (await team.agent.run('Look.').finally(() => team.close())).answer;
  };
  expect([await offersIt(scratchFolder()), await offersIt(false)]).toEqual([true, false]);
});
