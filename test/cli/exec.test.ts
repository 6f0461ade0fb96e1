import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AVAILABLE } from '../support/backends.js';
import { codewright } from '../support/command.js';
import { testImage } from '../support/docker-setting.js';
import { command } from '../support/in-process.js';
import { scratchFolder } from '../support/scratch.js';

const exec = (input: string | Uint8Array, ...flags: string[]) =>
  command(['exec', ...flags], { input });
const SCRIPT = 'if True:\n    print("café €")\n';

test.each([
  ['plain UTF-8', Buffer.from(SCRIPT)],
  ['a BOM and CRLF', Buffer.from(`\ufeff${SCRIPT.replaceAll('\n', '\r\n')}`)],
  ['UTF-16', Buffer.from(`\ufeff${SCRIPT}`, 'utf16le')],
  [
    'a declared encoding',
    Buffer.from(
      `#!/usr/bin/python\n# -*- coding: cp1252 -*-\n${SCRIPT.replace('€', '\x80')}`,
      'latin1',
    ),
  ],
])('a file saved with %s runs the same', async (_, bytes) => {
  const path = join(scratchFolder(), 'my script.py');
  writeFileSync(path, bytes);
  expect(await exec('', path)).toEqual({ code: 0, stdout: 'café €\n', stderr: '' });
});

test('an undeclared encoding is named as the cause', async () => {
  expect(await exec(Buffer.from('print("caf\xe9")', 'latin1'))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/Save it as UTF-8/),
  });
});

test("the exit status is the code's own", async () => {
  expect(await exec('print("a")\n1 / 0')).toMatchObject({
    code: 1,
    stdout: 'a\n',
    stderr: expect.stringMatching(/line 2.*ZeroDivisionError/s),
  });
  expect((await codewright(['exec'], { input: 'raise SystemExit(7)' }).finished).code).toBe(7);
  expect((await exec('raise SystemExit(256)')).code).toBe(1);
  expect((await exec('while True: pass', '--timeout', '0.1')).code).toBe(124);
});

test('--file gives it a file, and --json gives the whole result', async () => {
  const { stdout } = await exec(
    'import json\nprint(1)\njson.load(open("package.json"))["name"]',
    '--file',
    'package.json',
    '--json',
  );
  expect(JSON.parse(stdout)).toMatchObject({ status: 'ok', stdout: '1\n', value: "'codewright'" });
});

test('control characters are escaped, and line ends are not', async () => {
  expect((await exec('print("\\x1b[2Ja\\tb\\r")')).stdout).toBe('\\x1b[2Ja\tb\r\n');
});

test('doctor runs a cell, and names a broken model setting', async () => {
  const healthy = await command(['doctor']);
  expect(healthy).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/sandbox +\w+( \(\w+\))?, Python 3.*enforces: time-limit/s),
  });

  const broken = await command(['doctor', '--json'], {
    env: { CODEWRIGHT_MODEL: 'openai/gpt-4o' },
  });
  expect(broken.code).toBe(1);
  expect(JSON.parse(broken.stdout).model).toEqual({
    level: 'problem',
    detail: expect.stringContaining('OPENAI_API_KEY'),
  });
});

test("doctor checks the first agent's model, and takes a policy without Python", async () => {
  const cwd = scratchFolder();
  const yaml = 'policy: { languages: [typescript] }\nagents: { a: { model: openai/gpt-4o } }';
  writeFileSync(join(cwd, 'codewright.yaml'), yaml);

  const { code, stdout } = await command(['doctor'], { cwd, env: { OPENAI_API_KEY: 'unused' } });
  expect(code, stdout).toBe(0);
  expect(stdout).toContain('✓ model    openai/gpt-4o (not called by this check)');
});

test('as with python, stdout holds no last expression, and a file left open is saved whole', async () => {
  const out = scratchFolder();
  const code =
    'import sys\nfile = open("a.txt", "w")\nfile.write("hello")\nsys.stdout.write("abc")';
  expect((await exec(code, '--out', out)).stdout).toBe('abc');
  expect(readFileSync(join(out, 'a.txt'), 'utf8')).toBe('hello');
});

const NOTES = `# Encoding: notes on café

\`\`\`python
# filename: price.py
price = "3 €"
\`\`\`

\`\`\`ts
console.log((await readFile('price.py', 'utf8')).split('\\n').length);
\`\`\`

\`\`\`python
print(price)
import absent
\`\`\`
`;

function saved(name: string, data: string | Buffer) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, data);
  return path;
}

test.each([
  ['plain UTF-8', Buffer.from(NOTES)],
  ['a BOM and CRLF', Buffer.from(`\ufeff${NOTES.replaceAll('\n', '\r\n')}`)],
  ['UTF-16', Buffer.from(`\ufeff${NOTES}`, 'utf16le')],
])('Markdown saved with %s runs block by block', async (_, bytes) => {
  const out = scratchFolder();
  expect(await exec('', saved('notes.md', bytes), '--out', out)).toMatchObject({
    code: 1,
    stdout: '3\n3 €\n',
    stderr: expect.stringContaining('Block 3 of 3, at line 12, failed (missing-module).'),
  });
  expect(readFileSync(join(out, 'price.py'), 'utf8')).toContain('3 €');
});

test('a language can be denied, and --json gives every result', async () => {
  const flags = [
    '--language',
    'markdown',
    '--deny-language',
    'ts',
    '--json',
    '--out',
    scratchFolder(),
  ];
  expect(JSON.parse((await exec(NOTES, ...flags)).stdout)).toMatchObject({
    exitCode: 1,
    category: 'policy',
    attempts: 1,
    results: [{ status: 'ok' }, { error: { name: 'PolicyError' } }],
  });
});

test("a script's language is its extension's, and a document needs code", async () => {
  expect((await exec('', saved('a.ts', '// filename: /a\nconsole.log(1 as number)'))).stdout).toBe(
    '1\n',
  );
  expect(await exec('', saved('a.md', 'Only prose.'))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('has no code to run'),
  });
});

test.runIf(AVAILABLE.includes('docker'))('--image runs it in a container', async () => {
  const script = saved('a.sh', 'echo $PWD\r\nexit 3\r\n');
  expect(await exec('', script, '--image', testImage())).toMatchObject({
    code: 3,
    stdout: '/work\n',
  });
  const { stdout } = await command(['doctor', '--image', testImage()]);
  expect(stdout).toMatch(/✓ sandbox +docker, Python 3/);
});

test("the code has the user's time zone, unless a flag names another, and --env", async () => {
  const input =
    'import os, time\nprint(time.timezone, os.environ.get("A"))\nopen("/tmp/r.csv", "w").close()';
  const exec = (...flags: string[]) =>
    codewright(['exec', ...flags], { input, env: { TZ: 'Asia/Tokyo' } }).finished;
  expect(await exec()).toMatchObject({
    stdout: '-32400 None\n',
    stderr: expect.stringContaining('Not saving /tmp/r.csv'),
  });
  expect((await exec('--time-zone', 'UTC', '--env', 'A=b=c')).stdout).toBe('0 b=c\n');
  expect((await exec('--time-zone', 'Oslo')).stderr).toContain('such as "Europe/Oslo"');
  expect(await exec('--env', 'A')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('STAGE=test'),
  });
});

test.each(['python', 'ipynb'])('--profile shows the dearest line of %s first', async (language) => {
  const source = 'import time\ntime.sleep(0.3)\nprint(1)';
  const cells = [{ cell_type: 'code', source, metadata: {}, outputs: [], execution_count: null }];
  const notebook = JSON.stringify({ nbformat: 4, nbformat_minor: 4, metadata: {}, cells });
  const input = language === 'python' ? source : notebook;
  const { stdout, stderr } = await exec(
    input,
    '--profile',
    '--language',
    language,
    '--out',
    scratchFolder(),
  );
  expect(stdout).toBe('1\n');
  expect(stderr).toMatch(
    /share\n +2 +[\d.]+ +\d+% {2}time\.sleep\(0\.3\)\n.*Peak memory: [\d.]+ MB/s,
  );
});
