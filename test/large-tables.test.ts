import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { decodeValue } from '../src/core/values.js';
import { createSandbox, type Kernel, type Sandbox, tool } from '../src/index.js';
import { expandTables } from '../src/kernel/tables.js';
import { AVAILABLE, answerOf } from './support/backends.js';
import { fuzzRuns } from './support/fuzz.js';
import { reachesPypi } from './support/package-index.js';

const canRun = process.env.CI || (AVAILABLE.includes('native') && (await reachesPypi()));
const FRAMES = readFileSync(new URL('fixtures/random_frames.py', import.meta.url), 'utf8');
const SHAPE = '{"items": {"fields": {"a": {"wants": "time"}}, "others": {"wants": "number"}}}';

describe.runIf(canRun)('a table that is sent by columns', () => {
  let sandbox: Sandbox;
  let kernel: Kernel;
  beforeAll(async () => {
    sandbox = await createSandbox({ backend: 'native', packages: ['pandas'], onProgress() {} });
    const total = tool({
      name: 'total',
      description: 'Adds up.',
      input: z.object({ rows: z.array(z.object({ n: z.number() })) }),
      execute: ({ rows }) => rows.reduce((sum, { n }) => sum + n, 0),
    });
    kernel = await sandbox.open({ tools: [total] });
    await kernel.run(`${FRAMES}\nfrom codewright_guest.values import encode, encode_plain`);
  }, 600_000);
  afterAll(() => sandbox.close());

  test('gives just what it would by records', async () => {
    const { seed, numRuns } = fuzzRuns(120);
    let byColumns = 0;
    for (let run = seed * numRuns; run < (seed + 1) * numRuns; run += 1) {
      const shape = run % 3 === 1 ? SHAPE : 'None';
      const code = `value = random_frame(${run})
value = {"$cw": [value]} if ${run} % 7 == 0 else value
def attempt(write):
    try: return write(value, ${shape})
    except ValueError: return '"refused"'
final_answer([attempt(encode), attempt(encode_plain)])`;
      const [fast, general] = z.tuple([z.string(), z.string()]).parse(await answerOf(kernel, code));
      if (fast !== general) byColumns += 1;
      const [got, expected] = [expandTables(JSON.parse(fast)), JSON.parse(general)].map((each) =>
        decodeValue(each),
      );
      expect(isDeepStrictEqual(got, expected), `frame ${run}`).toBe(true);
      expect(keysOf(got)).toEqual(keysOf(expected));
    }
    expect(byColumns).toBeGreaterThan(numRuns / 3);
  }, 120_000);

  test("is records as an answer and as a tool's argument", async () => {
    const code = 'frame = pd.DataFrame({"n": np.ones(200)})\nfinal_answer([total(frame), frame])';
    expect(await answerOf(kernel, code)).toEqual([200, Array(200).fill({ n: 1 })]);
  });

  test('has the limit that its records have', async () => {
    const answer = (value: string) =>
      kernel.run(`final_answer(pd.DataFrame({"n" * 100: np.full(300_000, ${value})}))`);
    expect((await answer('0.5')).answer?.value).toHaveLength(300_000);
    expect((await answer('1 / 3')).error?.message).toMatch(/over 32 MB/);
  });
});

test.each([
  ['uneven columns', ['a', 'b'], [[1], []]],
  ['a missing column', ['a', 'b'], [[1]]],
  ['a prototype', ['__proto__'], [[{}]]],
  ['a tag', ['$cw'], [['bytes']]],
  ['records over the limit', ['n'.repeat(2 ** 20)], [Array(33).fill(0)]],
])('a table with %s is refused', (_, names, columns) => {
  expect(() => expandTables({ $cw: 'table', value: { names, columns } })).toThrow();
});

function keysOf(records: unknown): string[] {
  return Array.isArray(records) ? Object.keys(records[0]) : [];
}
