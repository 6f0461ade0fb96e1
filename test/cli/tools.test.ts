import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { scratchFolder } from '../support/scratch.js';
import { scale, toolReply } from '../support/toolsmiths.js';

test('a tool is created, used by a later run, changed, compared, rolled back and deleted', async () => {
  const cwd = scratchFolder();
  const cli = (...args: string[]) => command(args, { cwd });
  const tools = (...args: string[]) => cli('tools', ...args);

  const created = await tools(
    'create',
    'double it',
    ...(await modelFlags([toolReply(scale('return a * 2'))])),
  );
  expect(created).toMatchObject({
    code: 0,
    stdout: 'Registered scale as version 1. It passed 1 test case.\n',
  });
  expect(
    (await cli('run', 'Go.', ...(await modelFlags([python('final_answer(scale(21))')])))).stdout,
  ).toBe('42\n');

  writeFileSync(join(cwd, 'bad.py'), `import os\n${scale('return a')}`);
  expect(await tools('add', 'bad.py')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^✗ bad.py:1: .* \(import\)/),
  });
  writeFileSync(join(cwd, 'new.py'), scale('return a * a').replaceAll('\n', '\r\n'));
  writeFileSync(
    join(cwd, 'cases.json'),
    '\ufeff[{"input": {"a": 10000000001}, "expected": 100000000020000000001},]',
  );
  expect((await tools('add', 'new.py', '--tests', 'cases.json')).stdout).toContain(
    'version 2. It passed 2',
  );

  expect((await tools()).stdout).toBe('scale(a: int) -> int  [v2]\n    Scales a whole number.\n');
  expect((await tools('diff', 'scale')).stdout).toContain('-    return a * 2\n+    return a * a\n');
  expect((await tools('run', 'scale', '{"a": 5}')).stdout).toBe('25\n');
  expect(await tools('run', 'scale@1', '{b: 5}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('TypeError'),
  });

  await tools('rollback', 'scale', '1');
  expect((await tools('show', 'scale')).stdout).toMatch(
    /return a \* 2.*\* 1 .*2 calls, 1 failed.*\n {2}2 .*1 calls, 0 failed/s,
  );
  expect((await tools('test', 'scale')).stdout).toBe(
    'Version 1 of scale passes all of its 1 case.\n',
  );
  expect([(await tools('delete', 'scale')).code, (await tools('show', 'scale')).code]).toEqual([
    0, 2,
  ]);
});

test('a spoilt tool is listed and deleted, and a test names the host tools that it needs', async () => {
  const cwd = scratchFolder();
  const tools = (...args: string[]) => command(['tools', ...args], { cwd });
  cpSync('test/fixtures/registry-1', join(cwd, '.codewright/tools'), { recursive: true });
  writeFileSync(join(cwd, '.codewright/tools/twice/1/version.json'), '{');

  expect(await tools('list')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /^settle.*twice {2}\[unreadable\].*version\.json cannot be read/s,
    ),
  });
  expect((await tools('delete', 'twice')).code).toBe(0);
  expect(await tools('test', 'settle')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/settle calls pay.*--tools/),
  });
});

test('--kind narrows a list and a search', async () => {
  const cwd = scratchFolder();
  const list = (...args: string[]) => command(['tools', 'list', ...args], { cwd });
  const names = async (...args: string[]) => (await list(...args)).stdout.match(/^\w+/gm);
  expect((await list('--kind', 'predefined')).stderr).toContain('add --predefined');

  cpSync('test/fixtures/registry-1', join(cwd, '.codewright/tools'), { recursive: true });
  expect(await names('--kind', 'all')).toEqual(['settle', 'twice']);
  expect(await names('--kind', 'generated')).toEqual(['twice']);
  expect(await names('--kind', 'predefined')).toEqual(['settle']);
  expect(await names('settle', 'twice', '--kind', 'generated')).toEqual(['twice']);
  expect(await names('settle', 'twice', '--kind', 'predefined')).toEqual(['settle']);
  expect((await list('--kind', 'other')).code).toBe(2);
});

test('a tool that exits with 256 is not taken to have succeeded', async () => {
  const cwd = scratchFolder();
  const tools = (...args: string[]) => command(['tools', ...args], { cwd });
  writeFileSync(join(cwd, 'scale.py'), scale('if a: raise SystemExit(a)\n    return 0'));
  writeFileSync(join(cwd, 'cases.yaml'), '[{ input: { a: 0 }, expected: 0 }]');
  await tools('add', 'scale.py', '--tests', 'cases.yaml');

  expect(await tools('run', 'scale', '{a: 256}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('SystemExit: 256'),
  });
});

test("the robot team's toolsmith teaches a gesture on a mock, and its controller performs it", async () => {
  const cwd = scratchFolder();
  const wave = (degrees: number) => `def wave(times: int) -> None:
    """Waves the hand."""
    for _ in range(times):
        move_joint("wrist", ${degrees})
        move_joint("wrist", 0)`;
  const cases = [
    {
      input: { times: 1 },
      calls: [{ tool: 'move_joint' }, { tool: 'move_joint', input: { degrees: 0 } }],
    },
  ];
  const model = await modelFlags([
    python('hand_off_to_toolsmith("A wave.")'),
    toolReply(wave(80), cases),
    toolReply(wave(40), cases),
    python('hand_off_to_controller()'),
    python('wave(2)\nfinal_answer(get_pose()["wrist"])'),
    python('hand_off_to_analyst()'),
    python(
      'photo = take_photo()\nopen("frame.png", "wb").write(photo["png"])\nfinal_answer("red" if "r" in "".join(photo["rows"]) else "none")',
    ),
  ]);
  const config = ['--config', resolve('examples/robot-team/codewright.yaml'), '--out', 'out'];
  const input = 'Teach the robot to wave.\nWave twice.\nWhat colour is the ball?\n';
  const { stdout, stderr } = await codewright(['chat', ...config, ...model], { cwd, input })
    .finished;

  expect(stdout, stderr).toBe('Registered wave as version 1. It passed 1 test case.\n0\nred\n');
  expect(stderr).toContain('the limits are shoulder ±90');
  expect(stderr.match(/\[robot\] wrist at \d+/g)?.map((line) => line.split(' ').at(-1))).toEqual([
    '40',
    '0',
    '40',
    '0',
  ]);
  expect(readdirSync(join(cwd, '.codewright/tools/wave'))).toEqual(['1']);
  expect(readFileSync(join(cwd, 'out/frame.png')).toString('latin1', 1, 4)).toBe('PNG');
});

test('a tool with files is added, shared, run on a real file, and improved from its failure', async () => {
  const [mine, theirs] = [scratchFolder(), scratchFolder()];
  const tools = (cwd: string, ...args: string[]) => command(['tools', ...args], { cwd });
  const total = (read: string) =>
    `def total(path: str) -> float:\n    """Adds up."""\n    found = sum(map(${read}, open(path)))\n    open("sum.txt", "w").write(f"{found:g}")\n    return found\n`;
  mkdirSync(join(mine, 'cases'));
  writeFileSync(join(mine, 'total.py'), total('int'));
  writeFileSync(join(mine, 'cases/sample.txt'), '1\r\n2\r\n');
  writeFileSync(
    join(mine, 'cases/all.yaml'),
    '- { input: { path: a.txt }, files: { a.txt: { from: sample.txt } }, expectedFiles: { sum.txt: "3" } }',
  );
  expect((await tools(mine, 'add', 'total.py', '--tests', 'cases/all.yaml')).code).toBe(0);

  const file = join(theirs, 'tools.json');
  expect((await tools(mine, 'export', '--out', file)).code).toBe(0);
  expect((await tools(mine, 'export', 'total')).stdout).toBe(readFileSync(file, 'utf8'));
  expect((await tools(mine, 'export', '--out', file)).stderr).toContain('Name a new file');
  expect((await tools(theirs, 'import', file)).stdout).toContain('Registered total as version 1');
  expect((await tools(theirs, 'import', join(mine, 'total.py'))).stderr).toContain(
    'total.py is not what',
  );

  writeFileSync(join(theirs, 'b.txt'), '1.5\n2\n');
  const run = () =>
    tools(theirs, 'run', 'total', '{path: b.txt}', '--file', 'b.txt', '--out', 'out');
  expect((await run()).code).toBe(1);
  const model = await modelFlags([toolReply(total('float'), [])]);
  expect((await tools(theirs, 'improve', 'total', ...model)).stdout).toContain(
    'mends 1 of 1 recorded failure.',
  );
  expect((await run()).stdout).toBe('3.5\n');
  expect(readFileSync(join(theirs, 'out/sum.txt'), 'utf8')).toBe('3.5');
});
