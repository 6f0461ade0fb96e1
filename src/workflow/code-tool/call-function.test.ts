import { afterAll, expect, test } from 'vitest';
import { createSandbox } from '../../index.js';
import { callFunction } from './call-function.js';

const sandbox = await createSandbox();
afterAll(() => sandbox.close());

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
