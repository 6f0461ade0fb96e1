import { dirname } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { readConfig } from '../../src/config/read-config.js';
import { openTeam } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { configFile, variable } from '../support/config-files.js';
import { stillAlive, watchDescendants } from '../support/processes.js';
import { awkward, everything, filesystem, script } from './servers.js';

afterEach(() => void vi.unstubAllEnvs());

const json = JSON.stringify;

async function teamOf(path: string, cells: string[] = []) {
  const model = scriptedModel(cells.map(python));
  const team = await openTeam(path, { model, onProgress() {} });
  onTestFinished(() => team.close());
  return { team, model };
}

test('one plain agent has every server, under its name, with variables and folders', async () => {
  vi.stubEnv('CW_TOKEN', 'given');
  const path = configFile(`mcpServers:
  my-files: ${json(filesystem('.'))}
  all: ${json({ ...everything, prefix: '', env: { TOKEN: variable('CW_TOKEN') } })}`);
  const { team } = await teamOf(path, [
    'import json\nfinal_answer([json.loads(get_env())["TOKEN"], my_files_list_allowed_directories()])',
  ]);
  expect(await team.agent.run('Go.')).toMatchObject({
    answer: ['given', { content: expect.stringContaining(dirname(path)) }],
  });
});

test('agents share the servers that they name, which end with the team', async () => {
  const path = configFile(`mcpServers:
  one: &server ${json(awkward())}
  two: *server
  unused: { command: no-such-program, env: { KEY: "${variable('CW_UNSET')}" } }
agents:
  lead: { mcpServers: [one], calls: [other] }
  other: { mcpServers: [one, two] }`);
  const { team, model } = await teamOf(path, [
    'final_answer([one_status()["pid"], *other("Go.")])',
    'final_answer([one_status()["pid"], two_status()["pid"]])',
  ]);
  const pids: number[] = Object(await team.agent.run('Go.')).answer;
  expect(new Set(pids).size).toBe(2);
  expect(model.requests[0]?.[0]?.content).not.toContain('two_status');

  await team.close();
  expect(stillAlive(pids)).toEqual([]);
});

test('a server that fails is blamed on its line, and the others are ended', async () => {
  vi.stubEnv('CW_TOKEN', 'a-long-secret');
  const bad = script('console.error("bad key", process.argv[1]); process.exit(1)');
  const path = configFile(`mcpServers:
  good: ${json(awkward())}
  bad: ${json({ ...bad, args: [...bad.args, variable('CW_TOKEN')] })}`);
  const started = watchDescendants();
  await expect(teamOf(path)).rejects.toThrow(
    /codewright.yaml:3:\d+: mcpServers.bad: .*its process ended.*\nbad key \$\{CW_TOKEN}$/,
  );
  expect(started()).toEqual([]);
});

test('an unset variable is an error once its server is used', async () => {
  const path = configFile(
    `mcpServers:\n  a:\n    command: b\n    env:\n      KEY: ${variable('CW_UNSET')}`,
  );
  await readConfig(path);
  await expect(teamOf(path)).rejects.toThrow(/:5:12: mcpServers.a.env.KEY: CW_UNSET is not set/);
});

test.for([
  ['mcpServers: { a: {} }', 'mcpServers.a: give either `command`'],
  ['mcpServers: { a: { comand: b } }', 'Did you mean "command"?'],
  ['mcpServers: { a: { command: b, type: sse } }', 'mcpServers.a.type: not a valid choice'],
  ['mcpServers: { a: { command: b, env: { PORT: 1 } } }', 'Put it in quotes'],
  ['mcpServers: { a: { command: b, needsApproval: always } }', 'unless-read-only'],
  ['{ mcpServers: { git: { command: b } }, agents: { a: { mcpServers: [gti] } } }', 'mean "git"'],
])('%s is refused', async ([yaml = '', message]) => {
  await expect(readConfig(configFile(yaml))).rejects.toThrow(message);
});
