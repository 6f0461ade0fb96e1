import { appendFileSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { python } from '../support/agents.js';
import { codewright } from '../support/command.js';
import { command } from '../support/in-process.js';
import { type ServerReply, startModelServer } from '../support/model-server.js';
import { scratchFolder } from '../support/scratch.js';

const answer = (value: unknown) => python(`final_answer(${value})`);
const sums = (count: number) =>
  Array.from({ length: count }, (_, n) => ({ task: `${n} + 1?`, expected: n + 1 }));

/** A project with a task set, and a way to evaluate it one task at a time. */
async function project(tasks: object[], replies: ServerReply[]) {
  const cwd = scratchFolder();
  const { model, requests, close } = await startModelServer(replies);
  onTestFinished(close);
  const write = (lines: object[]) =>
    writeFileSync(join(cwd, 'set.jsonl'), lines.map((line) => JSON.stringify(line)).join('\n'));
  write(tasks);

  const flags = ['--model', model.name, '--base-url', model.baseUrl, '--concurrency', '1'];
  const args = ['eval', 'set.jsonl', ...flags];
  const begin = (...more: string[]) => codewright([...args, ...more], { cwd });
  const run = (...more: string[]) => command([...args, ...more], { cwd });
  const report = async (...more: string[]) => JSON.parse((await run('--json', ...more)).stdout);
  return { cwd, requests, write, begin, run, report };
}

test('grades each format, shows progress and a table, and hides the answers', async () => {
  const { run, report, requests, cwd } = await project(
    [
      { task: 'Capital of Peru?', expected: 'Lima', id: 'peru\x1b[2J' },
      { question: 'How many legs?', answer: 'SECRET\n#### 8' },
      {
        task_id: 'A/1',
        prompt: 'def inc(n):\n    """One more."""\n',
        entry_point: 'inc',
        test: 'def check(f):\n    assert f(1) == 2  # SECRET\n    import os; assert os.listdir() == []',
      },
      { task: 'Think.', expected: 1 },
    ],
    [
      answer('"lima"'),
      answer(6),
      // Only the agent's kernel gives this code a final_answer, so only that one has the file.
      python('def inc(n):\n    return n + 1\nif final_answer: open("mine", "w").close()'),
      answer('"done"'),
      python('print(1)'),
      python('print(2)'),
    ],
  );
  const { code, stdout, stderr } = await run('--max-steps', '2');

  expect(code, stderr).toBe(0);
  expect(stderr).toContain('1/4 right      peru\\x1b[2J\n2/4 wrong      line 2: gave 6, not 8\n');
  expect(stderr).toContain('3/4 right      A/1\n4/4 unanswered line 4: step-limit\n');
  expect(stdout).toContain(
    'Accuracy 50.0% (95% interval 15.0% to 85.0%)\n2 right, 1 wrong, 1 unanswered\n',
  );
  expect(stdout).toMatch(/steps +1.5 +1.5 +2 +6\ninput tokens +15 +15 +20 +60\n.*\nseconds /);
  expect(JSON.stringify(requests)).not.toMatch(/SECRET|Lima/);

  const again = await report('--max-steps', '2');
  expect(requests).toHaveLength(6);
  expect(again).toMatchObject({ model: 'stand-in', accuracy: 0.5, outputTokens: { total: 30 } });
  expect(again.tasks[1]).toMatchObject({ line: 2, outcome: 'wrong', answer: '6', expected: '8' });
  expect(readFileSync(join(cwd, again.resultsPath), 'utf8')).toContain('final_answer(6)');
});

test('runs as many tasks at once as it is told, and Ctrl-C stops them', async () => {
  const { begin, requests } = await project(sums(20), Array(20).fill({ silent: true }));
  const { child, finished } = begin('--concurrency', '12', '--no-code');
  await vi.waitUntil(() => requests.length >= 12, 60_000);
  child.kill('SIGINT');

  const { code, stderr } = await finished;
  expect([code, requests.length]).toEqual([130, 12]);
  expect(stderr).not.toContain('Warning');
});

test('after a kill and a torn line, it goes on with only what is left', async () => {
  const { begin, report, requests, cwd } = await project(sums(3), [
    answer(1),
    { silent: true },
    answer(2),
    answer(3),
  ]);
  const killed = begin('--results', 'r.jsonl');
  await vi.waitUntil(() => requests.length === 2, 60_000);
  killed.child.kill('SIGKILL');
  await killed.finished;
  appendFileSync(join(cwd, 'r.jsonl'), '{"key":"cut sh');

  expect(await report('--results', 'r.jsonl')).toMatchObject({ right: 3, accuracy: 1 });
  expect(await report('--results', 'r.jsonl')).toMatchObject({ right: 3, accuracy: 1 });
  expect(requests).toHaveLength(4);
});

test('a changed task, other settings and --fresh are all run anew', async () => {
  const { report, write, requests } = await project(sums(2), [1, 2, 5, 0, 0].map(answer));
  await report();
  write([{ task: 'Five?', expected: 5 }, ...sums(1)]);
  expect(await report()).toMatchObject({ right: 2, tasks: [{ line: 1 }, { line: 2 }] });
  expect(await report('--skip', '1', '--instructions', 'Be wrong.')).toMatchObject({
    right: 0,
    wrong: 1,
  });
  expect(await report('--limit', '1', '--fresh')).toMatchObject({ right: 0, wrong: 1 });
  expect(requests).toHaveLength(5);
});

test("one task's error is not a wrong answer, and is tried again; a bad key stops all", async () => {
  const replies = [{ status: 400 }, '2', { status: 401 }, '1'];
  const { run, report, requests } = await project(sums(2), replies);
  const first = await run('--no-code');
  expect(first).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('1 right, 0 wrong, 0 unanswered, 1 not graded'),
  });

  expect(await report('--no-code')).toMatchObject({
    status: 'failed',
    error: { code: 'model-auth' },
  });
  expect(await report('--no-code')).toMatchObject({ right: 2, errors: 0 });
  expect(requests[0]?.messages).toEqual([
    { role: 'user', content: expect.stringContaining('0 + 1?') },
  ]);
});

test('tasks that always fail keep back neither the others nor the summary', async () => {
  const down = { status: 503, headers: { 'retry-after': '600' } };
  const first = [down, '2', down, '4', down, '6', down, '8', down, '10'];
  const { report } = await project(sums(11), [...first, '11', ...Array(5).fill(down)]);

  expect(await report('--no-code', '--limit', '10')).toMatchObject({ right: 5, errors: 5 });
  expect(await report('--no-code')).toMatchObject({ right: 6, errors: 5 });
});

test('--no-code sends --instructions, and a server named by the environment has its own results', async () => {
  const { cwd } = await project(sums(1), []);
  for (const reply of ['1', '2']) {
    const { model, requests, close } = await startModelServer([reply]);
    onTestFinished(close);
    const args = 'eval set.jsonl --no-code --model openai/m --instructions Briefly.'.split(' ');
    const env = { OPENAI_BASE_URL: model.baseUrl, OPENAI_API_KEY: 'none' };
    await command(args, { cwd, env });
    expect(requests[0]?.messages[0]).toEqual({ role: 'system', content: 'Briefly.' });
  }
});

test('a malformed line, or a results file that is not its own, is refused before any call', async () => {
  const { run, write, requests, cwd } = await project(sums(1), []);
  const before = readFileSync(join(cwd, 'set.jsonl'), 'utf8');
  const refusal = async (...flags: string[]) => {
    const { code, stderr } = await run(...flags);
    expect(code).toBe(2);
    return stderr;
  };

  expect(await refusal('--results', 'set.jsonl', '--fresh')).toContain('left alone');
  expect(readFileSync(join(cwd, 'set.jsonl'), 'utf8')).toBe(before);
  copyFileSync('test/fixtures/eval-results-1.jsonl', join(cwd, 'old.jsonl'));
  expect(await refusal('--results', 'old.jsonl')).toContain('another model or other settings');
  write([...sums(1), { task: 'No expectation' }]);
  expect(await refusal()).toContain('line 2: give "task" and "expected"');
  expect(requests).toEqual([]);
});

test("a test that cannot run is the set's error, and the model is not asked", async () => {
  const task = (test: string) => ({ prompt: 'def one():\n', entry_point: 'one', test });
  const { run, requests } = await project(
    [task('def check(f) oops'), task('def check(f):\n    assert f() == 1')],
    [answer('"def one(): return 1"')],
  );
  const { code, stdout } = await run('--json');
  expect([code, requests.length]).toEqual([1, 1]);
  expect(JSON.parse(stdout).tasks).toMatchObject([
    { outcome: 'error', reason: expect.stringMatching(/SyntaxError.*Fix its line/) },
    { outcome: 'right' },
  ]);
});

test('it warns when the agent could read the set', async () => {
  const { run } = await project(sums(1), [answer(1)]);
  expect((await run('--mount', '.:/data')).stderr).toContain('can read set.jsonl');
  expect((await run('--backend', 'local')).stderr).toMatch(/can read set.jsonl.*another backend/);
});

test('--no-code names a key that is not set, and calls nothing', async () => {
  const cwd = scratchFolder();
  const { model, requests, close } = await startModelServer(['1']);
  onTestFinished(close);
  const yaml = `model: { name: m, baseUrl: "${model.baseUrl}", apiKey: "\${KEY}" }`;
  writeFileSync(join(cwd, 'codewright.yaml'), yaml);
  writeFileSync(join(cwd, 'set.jsonl'), JSON.stringify(sums(1)[0]));

  expect(await command(['eval', 'set.jsonl', '--no-code'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('model.apiKey: KEY is not set'),
  });
  expect(requests).toEqual([]);
});
