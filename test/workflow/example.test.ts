import { cpSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { python } from '../support/agents.js';
import { command } from '../support/in-process.js';
import { startModelServer } from '../support/model-server.js';
import { scratchFolder } from '../support/scratch.js';

const BUGGY = readFileSync('examples/fix-a-bug/project/prices.py', 'utf8');
const FIXED = BUGGY.replace('> BULK_FROM', '>= BULK_FROM');

async function fixWith(name: string, text: string, ...flags: string[]) {
  const edit = `open("${name}", "w").write(${JSON.stringify(text)})\nfinal_answer("Fixed.")`;
  const server = await startModelServer([python(edit)]);
  onTestFinished(server.close);
  const folder = scratchFolder();
  cpSync('examples/fix-a-bug/project', folder, { recursive: true });

  const env = { CODEWRIGHT_MODEL: 'openai/stand-in', OPENAI_BASE_URL: server.model.baseUrl };
  const args = [
    'workflow',
    resolve('examples/fix-a-bug/workflow.ts'),
    '--folder',
    folder,
    '--json',
  ];
  const { stdout } = await command([...args, ...flags], { env, cwd: scratchFolder() });
  return { ...JSON.parse(stdout), source: readFileSync(join(folder, 'prices.py'), 'utf8') };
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
