import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { python } from '../support/agents.js';
import { command } from '../support/in-process.js';
import { startModelServer } from '../support/model-server.js';
import { scratchFolder } from '../support/scratch.js';

const BUGGY = readFileSync('examples/fix-a-bug/project/prices.py', 'utf8');
const FIXED = BUGGY.replace('> BULK_FROM', '>= BULK_FROM');
const testExpecting = (cents: number) => `import unittest
from prices import total_cents
class Bug(unittest.TestCase):
    def test_ten(self):
        self.assertEqual(total_cents(100, 10), ${cents})
`;

async function fixWith(...answers: string[]) {
  const server = await startModelServer(
    answers.map((text) => python(`final_answer(${JSON.stringify(text)})`)),
  );
  onTestFinished(server.close);
  const env = { CODEWRIGHT_MODEL: 'openai/stand-in', OPENAI_BASE_URL: server.model.baseUrl };
  const args = ['workflow', resolve('examples/fix-a-bug/workflow.ts'), '--json'];
  const { stdout } = await command(args, { env, cwd: scratchFolder() });
  return JSON.parse(stdout);
}

test('the example fixes the bug, after a test that showed nothing and a patch that broke another', async () => {
  const breaksAnother = BUGGY.replace('> BULK_FROM', '== BULK_FROM');
  expect(
    await fixWith(testExpecting(1000), testExpecting(800), breaksAnother, FIXED),
  ).toMatchObject({
    status: 'completed',
    results: { patch: { source: FIXED }, verify: 'All 3 tests pass.' },
  });
});

test.for([
  ['says that it is fixed', `# Fixed! All tests pass.\n${BUGGY}`],
  ['skips the tests', 'import unittest\nraise unittest.SkipTest("fine")'],
  ['ends the run', 'raise SystemExit(0)'],
])('its last phase does not believe a patch that %s', async ([, patch = '']) => {
  expect(await fixWith(testExpecting(800), patch, patch, patch)).toMatchObject({
    status: 'failed',
    error: { phase: 'verify', message: expect.stringContaining('Not fixed') },
  });
});
