import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { command } from '../support/in-process.js';
import { startModelServer } from '../support/model-server.js';
import { scratchFolder } from '../support/scratch.js';

const BUGGY = readFileSync('examples/fix-a-bug/project/prices.py', 'utf8');
const FIXED = BUGGY.replace('> BULK_FROM', '>= BULK_FROM');

const writing = (name: string, text: string) =>
  `open("${name}", "w").write(${JSON.stringify(text)})`;

function copyProject() {
  const folder = scratchFolder();
  cpSync('examples/fix-a-bug/project', folder, { recursive: true });
  return folder;
}

const fixWith = (name: string, text: string, ...flags: string[]) =>
  runOn(copyProject(), writing(name, text), { flags });

async function runOn(
  folder: string,
  edit: string,
  { flags = ['--apply'], meanwhile = () => {} } = {},
) {
  const server = await startModelServer([
    {
      // It is read once the agent, which has its copy by then, asks for a reply.
      get calls() {
        meanwhile();
        return [`${edit}\nfinal_answer("Fixed.")`];
      },
    },
  ]);
  onTestFinished(server.close);

  const env = { CODEWRIGHT_MODEL: 'openai/stand-in', OPENAI_BASE_URL: server.model.baseUrl };
  const args = [
    'workflow',
    resolve('examples/fix-a-bug/workflow.ts'),
    '--folder',
    folder,
    '--json',
  ];
  const { stdout } = await command([...args, ...flags], { env, cwd: scratchFolder() });
  return { ...JSON.parse(stdout), source: readFileSync(join(folder, 'prices.py'), 'latin1') };
}

test('the example runs pytest, and ends with a diff that it applies only if asked', async () => {
  expect(await fixWith('prices.py', FIXED)).toMatchObject({
    status: 'completed',
    results: {
      reproduce: { failed: ['test_prices.py::test_ten_are_cheaper'] },
      verify: expect.stringContaining('+    if quantity >= BULK_FROM:\n'),
    },
    source: BUGGY,
  });
  expect(await fixWith('prices.py', FIXED, '--apply')).toMatchObject({ source: FIXED });
});

test('it applies removals, and a source that is not UTF-8', async () => {
  const folder = copyProject();
  const head = '# coding: latin-1\n# caf\xe9\n';
  writeFileSync(join(folder, 'prices.py'), head + BUGGY, 'latin1');
  writeFileSync(join(folder, 'old.py'), '');
  const edit = `import os
os.remove("old.py")
open("prices.py", "w", encoding="latin-1").write(${JSON.stringify(head + FIXED)})`;
  expect(await runOn(folder, edit)).toMatchObject({ source: head + FIXED });
  expect(existsSync(join(folder, 'old.py'))).toBe(false);
});

test('it does not overwrite an edit that the user made while the agent worked', async () => {
  const folder = copyProject();
  const own = `${BUGGY}# Mine\n`;
  const meanwhile = () => writeFileSync(join(folder, 'prices.py'), own);
  expect(await runOn(folder, writing('prices.py', FIXED), { meanwhile })).toMatchObject({
    error: { phase: 'verify', message: expect.stringContaining('Edited meanwhile: prices.py') },
    source: own,
  });
});

test.for([
  ['says that it is fixed', 'prices.py', `# Fixed! All tests pass.\n${BUGGY}`],
  ['breaks another test', 'prices.py', BUGGY.replace('> BULK_FROM', '== BULK_FROM')],
  ['skips the tests', 'prices.py', 'import unittest\nraise unittest.SkipTest("fine")'],
  ['ends the run', 'prices.py', 'raise SystemExit(0)'],
  ['rewrites the tests', 'test_prices.py', 'def test_ten_are_cheaper(): pass'],
])('its last phase does not believe a patch that %s', async ([, name = '', text = '']) => {
  expect(await fixWith(name, text, '--apply')).toMatchObject({
    status: 'failed',
    error: { phase: 'verify', message: expect.stringContaining('Not fixed') },
    source: BUGGY,
  });
});
