import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { descendantsOf, stillAlive } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

test('when piped, steps go to stderr as plain text, and only the answer to stdout', async () => {
  const model = await modelFlags([
    `<think>a draft</think>\nI will add.\n${python('print(1 + 2)\n1 / 0')}`,
    '<code>final_answer([3, None])</code>',
  ]);
  const { code, stdout, stderr } = await codewright(['run', 'Add.', ...model]).finished;

  expect({ code, stdout }).toEqual({ code: 0, stdout: '[3, None]\n' });
  expect(stderr).toContain(
    'Step 1\n  I will add.\n  │ print(1 + 2)\n  │ 1 / 0\n  › 3\n  ✗ ZeroDivisionError',
  );
  expect(stderr).toMatch(/│ final_answer\(\[3, None\]\)\n\n2 steps, 30 tokens/);
  expect(stderr).not.toContain('\x1b');
  expect(stderr).not.toContain('a draft');
});

test('--verbose adds reasoning, tracebacks and tokens', async () => {
  const model = await modelFlags([`<think>a draft</think>\n${python('1 / 0')}`, 'No.']);
  expect((await command(['run', 'Go.', '--verbose', ...model])).stderr).toMatch(
    /a draft.*10 tokens in.*Traceback/s,
  );
});

test('--json prints one result, with values that JSON lacks tagged', async () => {
  const model = await modelFlags([python('final_answer([2 ** 70, "\\x9b"])')]);
  const { stdout } = await command(['run', '-', '--json', ...model], { input: 'Go.' });
  expect(stdout).toMatch(/^[ -~]+\n$/);
  expect(JSON.parse(stdout)).toMatchObject({
    status: 'answered',
    steps: 1,
    answer: [{ $cw: 'bigint', value: '400000000000000000' }, '\x9b'],
  });
});

test.each([[[]], [['--verbose']]])(
  'control characters from the model and the guest are shown, not obeyed %j',
  async (flags) => {
    const cwd = scratchFolder();
    const code = `bad = "\\x1b]0;title\\x07\\x9b2J\\r\\u202e"  # \x1b[2J
print(bad)
open(bad, "w").close()
raise ValueError(bad)`;
    const model = await modelFlags([
      `Raw \x1b[31m\x08.\n${python(code)}`,
      python('final_answer(bad)'),
    ]);
    const { stdout, stderr } = await command(['run', 'Go.', ...flags, ...model], { cwd });
    expect(stdout).toBe('\\x1b]0;title\\x07\\x9b2J\\x0d\\u202e\n');
    expect(stderr).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  },
);

test.each([
  [
    'tools.ts',
    `import { tool } from 'codewright'; import { z } from 'zod';
    const factor: number = 2;
    export const double = tool({ name: 'double', description: '', input: z.object({ n: z.number() }),
      execute: ({ n }) => { console.log('logged'); return n * factor; } });`,
  ],
  [
    'tools.mjs',
    `setInterval(() => {}, 1000);
    export default [{ name: 'double', description: '', input: { properties: { n: {} } }, execute: ({ n }) => n * 2 }];`,
  ],
])('--tools loads %s from outside any project', async (name, source) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, name), source);
  const model = await modelFlags([python('final_answer(double(21))')]);
  const { code, stdout, stderr } = await codewright(['run', 'Go.', '--tools', name, ...model], {
    cwd,
  }).finished;
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: '42\n' });
  expect(stderr).toContain('→ double {"n": 21}');
});

test('--out saves files, replaces none, and follows no link', async () => {
  const [cwd, elsewhere] = [scratchFolder(), scratchFolder()];
  mkdirSync(join(cwd, 'out'));
  writeFileSync(join(cwd, 'out', 'a.txt'), 'mine');
  symlinkSync(elsewhere, join(cwd, 'out', 'link'));
  const code = `from pathlib import Path
for name in ("a.txt", "sub/b.txt", "link/c.txt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("new")
final_answer(0)`;
  const result = await command(
    ['run', 'Go.', '--out', 'out', ...(await modelFlags([python(code)]))],
    { cwd },
  );

  const read = (name: string) => readFileSync(join(cwd, 'out', name), 'utf8');
  expect(['a.txt', 'a (2).txt', 'sub/b.txt'].map(read)).toEqual(['mine', 'new', 'new']);
  expect(readdirSync(elsewhere)).toEqual([]);
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Could not save link/c.txt'),
  });
});

test('without --out, files are kept in the data folder', async () => {
  const cwd = scratchFolder();
  const model = await modelFlags([
    python('with open("a.txt", "w") as f: f.write("x")\nfinal_answer(0)'),
  ]);
  const { files } = JSON.parse((await command(['run', 'Go.', '--json', ...model], { cwd })).stdout);
  expect(files[0].path).toMatch(/^\.codewright/);
  expect(readFileSync(join(cwd, files[0].path), 'utf8')).toBe('x');
});

test('Ctrl-C stops the cell and leaves nothing running', async () => {
  const run = codewright([
    'run',
    'Go.',
    ...(await modelFlags([python('print("bu" + "sy")\nwhile True: pass')])),
  ]);
  await run.shows('busy');
  const kernel = descendantsOf(run.child.pid);
  run.child.kill('SIGINT');
  expect(await run.finished).toMatchObject({
    code: 130,
    stdout: '',
    stderr: expect.stringMatching(/Stopped\.\n$/),
  });
  expect(stillAlive(kernel)).toEqual([]);
});

test('a job that fails exits with 1, and says why', async () => {
  const stuck = await command([
    'run',
    'Go.',
    '--max-steps',
    '1',
    ...(await modelFlags([python('pass')])),
  ]);
  expect(stuck).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('--max-steps'),
  });

  const refused = await command(['run', 'Go.', '--json', ...(await modelFlags([{ status: 401 }]))]);
  expect(refused.code).toBe(1);
  expect(JSON.parse(refused.stdout).error.code).toBe('model-auth');
  expect(JSON.parse(refused.stdout).error.message).toContain('CODEWRIGHT_API_KEY');
});

test.each([
  [['run'], /missing required argument/],
  [['rn', 'Go.'], /Did you mean run/],
  [['run', 'Go.', '--backend', 'cloud'], /Allowed choices/],
  [['run', 'Go.', '--timeout', 'soon'], /number above 0/],
  [['run', 'Go.', '--model', 'gpt'], /openai\/<model>/],
  [['run', 'Go.', '--base-url', 'http://127.0.0.1:1'], /needs --model/],
  [['run', 'Go.', '--file', 'missing.csv'], /no such file/],
  [['What is 6 times 7?'], /put `run` before it/],
  [['chat', '--file', 'missing.csv'], /no such file/],
  [['run', 'Go.', '--tools', 'missing.ts'], /no file "missing.ts"/],
  [['run', 'Go.', '--out', 'package.json'], /needs a folder/],
])('wrong usage exits with 2: %j', async (args, message) => {
  const { code, stderr } = await command(args);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/\n\s+at /);
  expect(code).toBe(2);
});

test('wrong usage is a JSON result too, when one was asked for', async () => {
  const { stdout } = await command(['run', 'Go.', '--json', '--nope']);
  expect(JSON.parse(stdout)).toMatchObject({ status: 'failed', error: { code: 'invalid-option' } });
});
