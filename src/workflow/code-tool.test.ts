import { afterAll, expect, test } from 'vitest';
import { python } from '../../test/support/agents.js';
import { HAS_DOCKER, testImage } from '../../test/support/docker-setting.js';
import { codeToolWorkflow, createMemory, createSandbox, type WorkflowEvent } from '../index.js';
import { scriptedModel } from '../testing.js';
import { callFunction } from './code-tool.js';

const sandbox = await createSandbox();
afterAll(() => sandbox.close());

const solving = (body: string) => python(`def solve():\n    ${body}`);

test('an error goes back to the model, each attempt has a fresh kernel, and the answer follows', async () => {
  const model = scriptedModel([
    solving('globals()["left"] = 1; return 1 / 0'),
    solving('return 42, "left" in globals()'),
    'It is 42.',
  ]);
  const events: WorkflowEvent[] = [];
  const { results } = await codeToolWorkflow({ model, sandbox }).run(
    { task: 'Work it out.' },
    { onEvent: (event) => events.push(event) },
  );

  expect(results).toMatchObject({
    solve: { value: [42, false], attempts: 2 },
    answer: 'It is 42.',
  });
  expect(model.requests[1]?.at(-1)?.content).toContain('ZeroDivisionError');
  expect(model.requests[2]?.at(-1)?.content).toContain('[42, False]');
  const statuses = events.flatMap((event) => (event.type === 'channel' ? event.status : []));
  expect([...new Set(statuses)]).toEqual(['pending', 'working', 'completed']);
});

test.for([
  'def solve(): return sum(primes())\ndef primes(): return [2, 3, 5]',
  'def total():\n    return sum(primes())\n\ndef primes(n=3):\n    return [2, 3, 5]',
  'def primes():\n    return [2, 3, 5]\n\ndef total(): return sum(primes())',
])('a helper is not taken for the function: %j', async (code) => {
  const model = scriptedModel([python(code), 'Ten.']);
  expect(
    (await codeToolWorkflow({ model, sandbox }).run({ task: 'Add.' })).results.solve?.value,
  ).toBe(10);
});

test('it fails after three attempts', async () => {
  const model = scriptedModel(['No code.', python('def f(:'), solving('raise KeyError("last")')]);
  expect(await codeToolWorkflow({ model, sandbox }).run({ task: 'Try.' })).toMatchObject({
    status: 'failed',
    phases: { solve: 'failed', answer: 'pending' },
    error: { message: expect.stringMatching(/3 attempts.*KeyError/s) },
  });
});

test('a memory carries one task into the next', async () => {
  const model = scriptedModel([solving('return 6'), 'Six.', solving('return 12'), 'Twelve.']);
  const flow = codeToolWorkflow({ model, sandbox, memory: createMemory() });
  await flow.run({ task: 'Three twos?', conversation: 'c' });
  await flow.run({ task: 'Double it.', conversation: 'c' });
  expect(JSON.stringify(model.requests[2])).toMatch(/Three twos.*Six/);
});

test.skipIf(!HAS_DOCKER && !process.env.CI)('on Docker it has 128 MB and no network', async () => {
  const model = scriptedModel([
    solving('return len(b"x" * 200_000_000)'),
    solving('import socket; return [name for _, name in socket.if_nameindex()]'),
    'Done.',
  ]);
  const flow = codeToolWorkflow({ model, sandbox: { backend: 'docker', image: testImage() } });
  const { results } = await flow.run({ task: 'Look around.' });
  expect(results.solve).toMatchObject({ attempts: 2, value: ['lo'] });
  expect(model.requests[1]?.at(-1)?.content).toMatch(/memory/i);
});

const call = (code: string) => callFunction(sandbox, code, new AbortController().signal);
const PRIMES = 'def primes():\n    return [2, 3, 5]\n';

test.for([
  `${PRIMES}def total():\n    return sum(primes())\nif __name__ == "__main__":\n    total()`,
  `${PRIMES}def total():\n    # total() adds them up.\n    return sum(primes())`,
  `${PRIMES}def total():\n    find = primes\n    return sum(find())`,
  `${PRIMES}def main():\n    return sum(primes())`,
])('the function that no other uses is the one that is called: %j', async (code) => {
  expect(await call(code)).toEqual({ value: 10, printed: '' });
});

test('of two that are unrelated, neither is called', async () => {
  expect(await call(`${PRIMES}def ten():\n    return 10`)).toEqual({
    error: expect.stringContaining('no `solve`'),
  });
});
