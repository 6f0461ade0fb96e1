/** Tools as one file: `registry.export` and `toolsmith.import`. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readBundle } from '../../src/toolsmith/registry/bundle.js';
import { DOUBLES, scale, toolsmiths } from '../support/toolsmiths.js';

const { workshop } = await toolsmiths();

const ODD = {
  input: { a: 2n ** 70n },
  expected: 2n ** 71n,
  files: { 'a.bin': new Uint8Array([0, 255]), 'b.txt': '\u202e\u{e0041}\x9b' },
};

async function exported(names?: string[]) {
  const { smith, registry } = await workshop();
  await smith.submit({ code: scale('return a * 2'), tests: [...DOUBLES, ODD], predefined: true });
  await smith.submit({ code: scale('return scale(a)', 'again'), tests: DOUBLES });
  await smith.submit({ code: scale('return 4', 'other'), tests: DOUBLES });
  await registry.update('again', { description: 'Mine.', tags: ['sums'] });
  return registry.export(names);
}

const statusesOf = (reports: { name?: string; status: string }[]) =>
  reports.map(({ name, status }) => `${name} ${status}`);

test('a tool arrives with those that it calls, and to import it again changes nothing', async () => {
  const text = await exported(['again']);
  expect(text).toMatch(/^[\n -~]*$/);
  const { smith, registry } = await workshop();
  expect(statusesOf(await smith.import(text))).toEqual(['scale registered', 'again registered']);
  expect(await registry.list()).toMatchObject([
    { name: 'again', description: 'Mine.', tags: ['sums'], needs: ['scale'] },
    { name: 'scale', kind: 'generated' },
  ]);
  expect(await registry.versions('scale')).toMatchObject([
    { origin: { kind: 'imported' }, tests: [{}, ODD] },
  ]);
  expect(await registry.export()).toBe(text);

  const resaved = `\ufeff${text.replaceAll('\n', '\r\n')}`;
  expect(statusesOf(await smith.import(resaved))).toEqual(['scale passed', 'again passed']);
  expect(await registry.versions('again')).toHaveLength(1);
});

test.each([
  ['return a * 3', 'testing-failed'],
  ['import os; return a * 2', 'validation-failed'],
])('one that was changed to `%s` is refused, with those that call it', async (body, status) => {
  const { smith, registry } = await workshop();
  const reports = await smith.import((await exported()).replace('return a * 2', body));
  expect(statusesOf(reports)).toEqual([
    `scale ${status}`,
    'again validation-failed',
    'other registered',
  ]);
  expect(await registry.list()).toMatchObject([{ name: 'other' }]);
});

test('the cases, protection and approval of the registry here all hold', async () => {
  const { smith, folder } = await workshop();
  await smith.submit({ code: scale('return a * a'), tests: [{ input: { a: 3 }, expected: 9 }] });
  const text = await exported();
  const guarded = await workshop(
    { needsApproval: true, onApproval: () => ({ approved: false }) },
    folder,
  );
  expect(statusesOf(await guarded.smith.import(text))).toEqual([
    'scale testing-failed',
    'again validation-failed',
    'other denied',
  ]);
  await smith.submit({ code: scale('return 2 + 2', 'other'), tests: DOUBLES, predefined: true });
  expect((await smith.import(text))[2]?.errors).toMatchObject([{ rule: 'name' }]);
});

test.each([
  ['', 'is not what `codewright tools export` writes'],
  ['[]', 'it has no `codewrightTools`'],
  ['{"codewrightTools": 2}', 'Upgrade Codewright'],
  [
    '{"codewrightTools": 1, "tools": [{"name": "../a", "code": "", "tests": []}]}',
    'the name of a tool',
  ],
  [`${'['.repeat(100_000)}${']'.repeat(100_000)}`, 'is not what'],
])('bad file %# is refused by cause', (text, cause) => {
  expect(() => readBundle(text, 'a.json')).toThrow(cause);
});

test('a file that is damaged anywhere is read, or refused as a bad file', async () => {
  const text = await exported();
  const damage = fc.tuple(
    fc.nat(text.length),
    fc.nat(20),
    fc.constantFrom('', '"', '1', 'null', '{}'),
  );
  fc.assert(
    fc.property(damage, ([at, length, patch]) => {
      try {
        readBundle(text.slice(0, at) + patch + text.slice(at + length), 'a.json');
      } catch (error) {
        expect(error).toMatchObject({ code: 'invalid-file' });
      }
    }),
    { seed: 23, numRuns: 500 },
  );
});
