/** What becomes of the files and the output that an agent's code makes. */
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { deciding } from '../../test/support/stores.js';
import { type AgentEvent, openStore, type RunResult, tool } from '../index.js';

const scripted = await scriptedAgents();
const DONE = python('final_answer("done")');

const textsOf = ({ files }: RunResult) =>
  Object.fromEntries(files.map(({ name, data }) => [name, Buffer.from(data).toString()]));

async function newStore() {
  const store = await openStore(join(scratchFolder(), 'runs.db'));
  onTestFinished(() => store.close());
  return store;
}

test('the model hears once of a file in /tmp, which the user gets if the answer names it', async () => {
  const write = python('for name in ("a.csv", "b.csv"): open(f"/tmp/{name}", "w").write(name)');
  const replies = [write, python('print(1)'), 'It is in /tmp/b.csv.'];
  const { agent, told } = scripted(replies, { store: await newStore() });
  const result = await agent.run('Go.');

  expect(told(1)).toContain(
    'not get these files:\n- "/tmp/a.csv": it is not in the working folder',
  );
  expect(told(2)).toBe('Output:\n1');
  expect(textsOf(result)).toEqual({ 'b.csv': 'b.csv' });
  expect(result.leftOut).toEqual([{ name: '/tmp/a.csv', reason: expect.any(String) }]);
});

test('a file that the answering cell saves in /tmp is returned, and replaces none', async () => {
  const code = 'import tempfile\nopen("/tmp/a.csv", "w").write("new")\ntempfile.mkstemp(".bin")';
  const { agent } = scripted([python(`${code}\nfinal_answer("done")`)]);
  const result = await agent.run('Go.', { files: [{ name: 'a.csv', data: 'given' }] });
  expect(textsOf(result)).toEqual({ 'tmp/a.csv': 'new' });
});

test('a later turn gets the files that its answer names, however deep, and though alike', async () => {
  const write = `import os
for path in ("/tmp/a/b/c/Makefile", "/tmp/d/Makefile"):
    os.makedirs(os.path.dirname(path))
    open(path, "w").write(path)`;
  const answer = python(
    'final_answer("See `/tmp/a/b/c/Makefile`, /tmp/none and /tmp/d/Makefile.")',
  );
  const { agent } = scripted([python(write), DONE, answer]);
  await agent.run('Write.', { conversation: 'c' });
  expect(textsOf(await agent.run('Where?', { conversation: 'c' }))).toEqual({
    Makefile: '/tmp/a/b/c/Makefile',
    'tmp/d/Makefile': '/tmp/d/Makefile',
  });
});

test('a result between megabytes of progress is seen', async () => {
  const bar = 'print("".join(f"\\rprogress {n}" for n in range(200_000)), end="")';
  const { agent, told } = scripted([python(`${bar}\nprint("\\nRESULT")\n${bar}`), DONE]);
  await agent.run('Go.');
  expect(told(1)).toBe('Output:\nprogress 199999\nRESULT\nprogress 199999');
});

test('/mnt/data is the working folder, and another path gets a hint', async () => {
  const copy = 'open("/mnt/data/b.txt", "w").write(open("/mnt/data/a.txt").read())';
  const { agent, told } = scripted([python(`${copy}\nopen("/content/c.txt", "w")`), DONE]);
  const result = await agent.run('Go.', { files: [{ name: 'a.txt', data: 'given' }] });
  expect(textsOf(result)).toEqual({ 'b.txt': 'given' });
  expect(told(1)).toContain('use a relative path');
});

test('attached names open as a model types them, and two that look alike both stay', async () => {
  const names = ['cafe\u0301 9.15\u202fAM\u200e.txt', 'a b', 'a\u00a0b'];
  const { agent } = scripted([python('import os\nfinal_answer(sorted(os.listdir()))')]);
  const { answer } = await agent.run('Go.', { files: names.map((name) => ({ name, data: '' })) });
  expect(answer).toEqual(['a b', 'a\u00a0b', 'caf\u00e9 9.15 AM.txt']);
});

test("a tool's file is there again when its cell is retraced", async () => {
  const execute = vi.fn(() => new File(['first'], 'report.txt'));
  const tools = [
    tool({ name: 'fetch', description: '', execute }),
    tool({ name: 'send', description: '', needsApproval: true, execute: () => null }),
  ];
  const options = { tools, store: await newStore() };
  const first = scripted(
    [python('name = fetch()\nsend()\nfinal_answer(open(name).read())')],
    options,
  );
  const paused = await first.agent.run('Go.');
  await first.agent.close();

  const result = await scripted([], options).agent.resume(paused.runId, deciding(paused));
  expect([result.answer, textsOf(result)]).toEqual(['first', { 'report.txt': 'first' }]);
  expect(execute).toHaveBeenCalledOnce();
});

test('a display is an event, and the model is told where it came', async () => {
  const code = 'print("a", end="")\ndisplay({"image/svg+xml": "<svg/>"}, raw=True)\nprint("b")';
  const { agent, told } = scripted([python(code), DONE]);
  const events: AgentEvent[] = [];
  for await (const event of agent.stream('Go.')) events.push(event);

  expect(events.filter(({ type }) => type === 'display')).toMatchObject([{ file: 'figure-1.svg' }]);
  expect(told(1)).toMatch(/^Output:\na\n\[shown: figure-1.svg\]\nb\n/);
});

test('bars, colours and warnings that all differ leave room for the result', async () => {
  const code = `import sys
for n in range(500):
    print(f"\\r\\x1b[32m{n + 1}/500\\x1b[0m", end="")
    print("bad row", n, file=sys.stderr)
print()
print(*range(200))`;
  const { agent, told } = scripted([python(code), DONE], { maxObservationChars: 1000 });
  await agent.run('Go.');
  expect(told(1)).toContain(`Output:\n500/500\n${[...Array(200).keys()].join(' ')}\nbad row 0\n`);
  expect(told(1)).toMatch(/bad row 499\n\nThat output was cut/);
});

test("the model is told today's date in the sandbox's zone", async () => {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2024-02-28T23:30:00Z') });
  onTestFinished(() => void vi.useRealTimers());
  const { agent, model } = scripted([DONE], { sandbox: { timeZone: 'Asia/Kolkata' } });
  await agent.run('Go.');
  expect(model.requests[0]?.[0]?.content).toMatch(/zone is Asia\/Kolkata.*Thursday 2024-02-29/s);
});
