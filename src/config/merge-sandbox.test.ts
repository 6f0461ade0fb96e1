import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BACKEND_NAMES, type SandboxOptions, settingsOf } from '../backends/options.js';
import { mergeSandbox, placeOf } from './merge-sandbox.js';

test('limits and policy merge by field, and undefined is not given', () => {
  const base = { packages: ['a'], limits: { memoryMb: 99, cpus: 1 }, policy: { imports: ['re'] } };
  const over = { packages: undefined, limits: { memoryMb: undefined, cpus: 2 }, policy: {} };
  expect(mergeSandbox(base, over)).toEqual({ ...base, limits: { memoryMb: 99, cpus: 2 } });
});

test('naming docker again keeps its options', () => {
  for (const base of [{ image: 'a', network: true }, { container: 'a' }]) {
    expect(mergeSandbox(base, { backend: 'docker' })).toMatchObject(base);
  }
});

test('after any series of switches the options are valid, and the last one holds', () => {
  const choices: SandboxOptions[] = [
    ...BACKEND_NAMES.map((backend) => ({ backend })),
    { image: 'a', network: true, workDir: 'w', mounts: ['src'], python: 'p' },
    { jail: 'landlock' },
    { container: 'c', workDir: '/w' },
    { backend: 'local', workDir: 'w', python: 'p' },
  ];
  const series = fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 4 });
  const property = fc.property(series, (levels) => {
    const merged = levels.reduce(mergeSandbox, { packages: ['a'] });
    const last = levels.at(-1) ?? {};
    expect(settingsOf(merged).packages).toEqual(['a']);
    expect(merged).toMatchObject(last);
    if (last.backend !== 'docker') expect(placeOf(merged)).toBe(placeOf(last));
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});
