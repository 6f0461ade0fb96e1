import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, type AgentOptions, type RunResult, tool } from '../../src/index.js';
import { serve } from '../../src/server.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { codewrightOnTerminal, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { scratchFolder } from '../support/scratch.js';
import { clientOf } from '../support/servers.js';
import { scratchStore } from '../support/stores.js';
import { folderWith, git, openOn, treeOf, write } from './folders.js';

const answering = (code: string, answer = '"done"') =>
  python(`import os\nfrom pathlib import Path\n${code}\nfinal_answer(${answer})`);
const append = (name: string, text: string) => `open("${name}", "a").write("${text}")`;
const summaryOf = ({ changes }: RunResult) =>
  changes?.files.map(({ name, kind }) => `${kind} ${name}`);

function agentOn(workspace: string, replies: string[], options?: AgentOptions) {
  const model = scriptedModel(replies);
  const agent = new Agent({ model, sandbox: { workspace }, ...options });
  onTestFinished(() => agent.close());
  return { agent, model };
}

test('each turn begins from the folder as it is, with the work that is not yet applied', async () => {
  const folder = folderWith({ a: '0', b: '0' });
  const { agent, model } = agentOn(folder, [
    answering(`n = 5\n${append('a', '1')}`),
    answering(append('a', '2'), 'n'),
    answering(append('b', '3')),
    answering('', '[Path(name).read_text() for name in "ab"]'),
  ]);
  const turn = () => agent.run('Go on.', { conversation: 'c' });
  await (await turn()).changes?.apply();
  expect(model.requests[0]?.[0]?.content).toContain("private copy of the user's project");

  const second = await turn();
  expect([second.answer, second.changes?.diff]).toEqual([
    5,
    expect.stringMatching(/-01\n.*\n\+012\n/),
  ]);
  expect(summaryOf(await turn())).toEqual(['changed a', 'changed b']);

  write(folder, { a: 'mine' });
  const last = await turn();
  expect([last.answer, summaryOf(last)]).toEqual([['mine', '03'], ['changed b']]);
  expect(model.requests[3]?.at(-1)?.content).toContain('a: the user has changed it too');
});

test('a change that is applied and then undone is offered again', async () => {
  const folder = folderWith({ a: '0' });
  const { agent } = agentOn(folder, [answering(append('a', '1')), answering('')]);
  const turn = () => agent.run('Go on.', { conversation: 'c' });
  await (await turn()).changes?.apply();
  write(folder, { a: '0' });
  await (await turn()).changes?.apply();
  expect(treeOf(folder)).toEqual({ a: '01' });

  const { kernel } = await openOn(folder);
  await kernel.writeFile('a', '2');
  await (await kernel.changes()).apply();
  write(folder, { a: '01' });
  await (await kernel.changes()).apply();
  expect(treeOf(folder)).toEqual({ a: '2' });
});

test('the model is told how to test code that it has edited', async () => {
  const { agent, model } = agentOn(folderWith({ a: '0' }), [answering('')]);
  await agent.run('Go.');
  expect(model.requests[0]?.[0]?.content).toMatch(/keeps its old code .*, so .*run tests/);
});

test('a rewind has the changes as of that step', async () => {
  const replies = [python(append('a', '1')), answering('os.remove("b")'), answering('')];
  const { agent } = agentOn(folderWith({ a: '0', b: '0' }), replies, {
    store: await scratchStore(),
  });
  const first = await agent.run('Edit.');
  expect(summaryOf(first)).toEqual(['changed a', 'removed b']);
  expect(summaryOf(await agent.run('Look.', { from: { runId: first.runId, step: 1 } }))).toEqual([
    'changed a',
  ]);
});

test('a paused run is resumed by another agent, and its changes are read back from the store', async () => {
  const [folder, store] = [folderWith({ a: '0', b: '0' }), await scratchStore()];
  const tools = [tool({ name: 'ship', description: '', needsApproval: true, execute: () => 1 })];
  const replies = [python('import os\nos.remove("b")'), answering(`${append('a', '1')}\nship()`)];
  const { agent } = agentOn(folder, replies, { store, tools });
  const paused = await agent.run('Ship.');
  expect(paused).toMatchObject({ status: 'paused' });
  await agent.close();

  const next = agentOn(folder, [], { store, tools }).agent;
  const [call] = paused.status === 'paused' ? paused.approvals : [];
  await next.resume(paused.runId, { approvals: { [call?.id ?? '']: { approved: true } } });
  await (await next.resume(paused.runId)).changes?.apply();
  expect(treeOf(folder)).toEqual({ a: '01' });
});

test('a handoff passes changes both ways, and an agent that is a tool changes nothing', async () => {
  const folder = folderWith({ a: '0', b: '0', c: '0' });
  const replies = [
    answering('seen = sorted(os.listdir())\nos.remove("c"); os.remove("new")', 'seen'),
  ];
  const closer = agentOn(folder, replies, { name: 'closer' }).agent;
  const aide = agentOn(folder, [answering(append('a', '!'))], { name: 'aide' }).agent;
  const code = `import os\nos.remove("b")\n${append('new', '')}\nhand_off_to_closer()`;
  const options = { handoffs: [closer], tools: [aide.asTool()] };
  const result = await agentOn(folder, [python('aide("Try.")'), python(code)], options).agent.run(
    'Go.',
  );
  expect(result.answer).toEqual(['.codewright', 'a', 'c', 'new']);
  expect(summaryOf(result)).toEqual(['removed b', 'removed c']);
});

test('the HTTP API gives the changes, and applies them unless they conflict', async () => {
  const folder = folderWith({ a: '0\n' });
  const { agent } = agentOn(folder, [answering(append('a', '1'))], { store: await scratchStore() });
  const server = await serve({ agent, port: 0 });
  onTestFinished(() => server.close());
  const client = clientOf(server);
  const runId = await client.start();
  const files = [{ name: 'a', kind: 'changed' }];
  expect((await client.ended(runId)).changes).toEqual({ files });
  expect(await client.get(`/runs/${runId}/changes`)).toEqual({
    files,
    diff: expect.stringContaining('+1'),
    leftOut: [],
  });
  expect((await client.get(`/runs/${runId}/changes?run=other`)).error.code).toBe(
    'changes-not-found',
  );

  write(folder, { a: 'mine' });
  const refusal = { status: 409, body: { error: { code: 'workspace-conflict' } } };
  expect(await client.post(`/runs/${runId}/changes/apply`)).toMatchObject(refusal);
  write(folder, { a: '0\n' });
  expect(await client.post(`/runs/${runId}/changes/apply`)).toMatchObject({
    status: 200,
    body: { files },
  });
  expect(treeOf(folder)).toEqual({ a: '0\n1' });
});

test('the command shows the diff safely, and with nobody to ask leaves it for later', async () => {
  const [cwd, other] = [folderWith({ a: '0\n' }), folderWith({ a: '0\n' })];
  const flags = await modelFlags([answering(`${append('a', '\\x1b[2J')}\n${append('b', '\\0')}`)]);
  const { code, stdout, stderr } = await command(['run', 'Edit.', '--workspace', '.', ...flags], {
    cwd,
  });
  expect([code, stdout, treeOf(cwd).a]).toEqual([0, 'done\n', '0\n']);
  expect(stderr).toMatch(/\+\\x1b\[2J\n[\s\S]*Binary file, now of 1 bytes\n/);
  expect(stderr).not.toContain('\x1b');

  const [, id = ''] = /codewright runs apply (\S+)/.exec(stderr) ?? [];
  git(other, 'apply', (await command(['runs', 'diff', id], { cwd })).stdout);
  expect((await command(['runs', 'apply', id], { cwd })).code).toBe(0);
  for (const folder of [cwd, other])
    expect(treeOf(folder)).toMatchObject({ a: '0\n\x1b[2J', b: '\0' });
});

test.for([
  ['y', '01'],
  ['', '0'],
])('at a terminal the answer %j leaves %j', async ([typed, left]) => {
  const folder = folderWith({ a: '0' });
  const flags = await modelFlags([answering(append('a', '1'))]);
  const store = ['--store', join(scratchFolder(), 'runs.db')];
  const started = codewrightOnTerminal(['run', 'Edit.', '--workspace', folder, ...store, ...flags]);
  await started.shows('Apply the changes to 1 file?');
  started.child.stdin?.write(`${typed}\n`);
  expect([(await started.finished).code, treeOf(folder)]).toEqual([0, { a: left }]);
});

test('--apply does not ask, keeps to the config, and holds only for finished work', async () => {
  const cwd = folderWith({
    'codewright.yaml': 'sandbox:\n  workspace: { path: app, exclude: [key] }\n',
    'app/key': '',
    'app/a': '0',
  });
  const flags = await modelFlags([answering(append('a', '1'), 'os.listdir()')]);
  const { stdout } = await command(
    ['run', 'Edit.', '--workspace', 'app', '--apply', '--json', ...flags],
    { cwd },
  );
  expect(JSON.parse(stdout)).toMatchObject({
    answer: ['a'],
    files: [],
    changes: { applied: true },
  });

  const failed = await command(['exec', '--apply'], { cwd, input: `${append('a', '2')}\n1 / 0` });
  expect(failed.stderr).toContain('not applied');
  await command(['exec', '--apply'], { cwd, input: append('a', '3') });
  expect(treeOf(cwd)['app/a']).toBe('013');
  expect((await command(['exec', '--apply', '--no-config'], { cwd })).stderr).toContain(
    'needs a workspace',
  );
});
