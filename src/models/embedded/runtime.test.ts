import { expect, onTestFinished, test } from 'vitest';
import { withForkableFlags } from './runtime.js';

test.for([
  ['--input-type=module', '--eval', 'main()'],
  ['--input-type', 'module', '-e', 'main()'],
  ['--eval=main()'],
  ['-p', '-e', 'main()'],
  ['--print', 'main()'],
])('%s and its values are hidden for the while, and other flags are not', async (flags) => {
  const own = process.execArgv;
  onTestFinished(() => {
    process.execArgv = own;
  });
  const given = ['--require', 'hooks.cjs', ...flags, '--no-warnings'];
  process.execArgv = [...given];

  const seen = await withForkableFlags(async () => process.execArgv);

  expect(seen).toEqual(['--require', 'hooks.cjs', '--no-warnings']);
  expect(process.execArgv).toEqual(given);
});
