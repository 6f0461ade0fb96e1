/** Far past a limit, the refusal must come before the work. `npm run soak` times these. */
import { afterAll, describe, expect, test } from 'vitest';
import { createSandbox, tool } from '../src/index.js';
import { streamParts } from '../src/models/stream-parts.js';
import { limitsSchema } from '../src/server/options.js';
import { readBody } from '../src/server/request-body.js';

const sandbox = await createSandbox({ limits: { memoryMb: 128 } });
afterAll(() => sandbox.close());

const nested = (depth: number, wrap: (inner: object) => object): object =>
  Array(depth).fill(0).reduce(wrap, {});

let result: unknown;
const give = tool({ name: 'give', description: '', input: {}, execute: () => result });
const kernel = await sandbox.open({ tools: [give] });

describe('a value', () => {
  test.each([
    ['python', 'final_answer(["x" * 10**6] * 10**5)'],
    ['python', 'final_answer([{"x" * 10**6: 0}] * 10**5)'],
    ['python', 'final_answer(bytes(60_000_000))'],
    ['python', 'final_answer([1 << 10**6] * 10**5)'],
    ['python', 'final_answer([2 / 3] * 4_000_000)'],
    ['python', 'final_answer("é" * 30_000_000)'],
    ['python', 'give(text=["x" * 10**6] * 10**5)'],
    ['javascript', 'final_answer(Array(1e5).fill("x".repeat(1e6)))'],
  ])(
    'too large for memory, once encoded, is refused for its size: %s %s',
    async (language, code) => {
      const { status, error } = await kernel.run(code, { language });
      expect([status, error?.message]).toEqual(['error', expect.stringMatching(/32 MB; write it/)]);
    },
  );

  test.each([
    ['texts', () => Array(1e5).fill('x'.repeat(1e6))],
    ['bytes', () => new Uint8Array(1e9)],
    ['digits', () => Array(1e5).fill(1n << 1_000_000n)],
    ['errors', () => Array(1e5).fill(new Error('x'.repeat(1e6)))],
    ['items', () => Array(2e9)],
  ])("of too many %s does not fill the host's memory", async (_, make) => {
    result = make();
    expect((await kernel.run('give()')).error?.message).toMatch(/give ran, .* 32 MB; write it/);
  });

  test.each(['[cell] * 1000', '(cell,) * 1000', 'dict.fromkeys(range(1000), cell)'])(
    'of too many rows like %s is refused before any is walked',
    async (row) => {
      const code = `class Cell:\n    def __repr__(self): print("walked")\ncell = Cell()\nfinal_answer([${row}] * 10**5)`;
      const { error, stdout } = await kernel.run(code);
      expect([error?.message, stdout]).toEqual([expect.stringMatching(/32 MB; write it/), '']);
    },
  );

  test('that is a long list arrives whole and in order', async () => {
    const { answer } = await kernel.run('final_answer([*range(15_000), "a", *range(15_000)])');
    const half = Array.from({ length: 15_000 }, (_, index) => index);
    expect(answer?.value).toEqual([...half, 'a', ...half]);
  });

  test('just under the limit is sent', async () => {
    const roomy = await createSandbox();
    const own = await roomy.open();
    const code = 'final_answer(["é" * 10**6, "x" * 25_000_000, [0.5] * 500_000])';
    expect((await own.run(code).finally(roomy.close)).status).toBe('ok');
  });

  test.each([
    ['float("nan")', Number.NaN],
    ['-float("inf")', Number.NEGATIVE_INFINITY],
    ['-10**400', -(10n ** 400n)],
    ['2**53', 2n ** 53n],
    ['True', true],
  ])('keeps %s among many plain numbers', async (literal, odd) => {
    const plain = Array(50).fill(0.5);
    const code = `final_answer([[${literal}] + [0.5] * 50, [0.5] * 50 + [${literal}]])`;
    expect((await kernel.run(code)).answer?.value).toEqual([
      [odd, ...plain],
      [...plain, odd],
    ]);
  });

  test('may be 100 deep in either direction, and no deeper', async () => {
    result = nested(100, (inner) => [inner]);
    expect((await kernel.run('final_answer(give())')).answer).toEqual({ value: result });
    expect((await kernel.run('final_answer([give()])')).error?.message).toMatch(/flatten it/);
    result = [result];
    expect((await kernel.run('give()')).error?.message).toMatch(/over 100 deep; flatten it/);
  });
});

test('a frame that is too large ends its kernel before the rest of it comes', async () => {
  const own = await sandbox.open();
  const channel = sandbox.backend === 'wasm' ? 3 : 61;
  const code = `import os, time\nos.write(${channel}, b"\\xff" * 8)\ntime.sleep(600)`;
  expect((await own.run(code)).error?.message).toMatch(/32 MB; send less at once/);
  expect((await own.run('1 + 1')).value).toBe('2');
});

test('a schema that is too deep, or holds itself, is refused with a way out', async () => {
  const cyclic = { properties: {} };
  cyclic.properties = { cyclic };
  for (const input of [cyclic, nested(10_000, (inner) => ({ properties: { inner } }))]) {
    const opening = sandbox.open({ tools: [{ ...give, input }] });
    await expect(opening).rejects.toThrow(/over 200 deep; put its parts in "\$defs"/);
  }
});

test('a file name that is too long is not quoted whole', async () => {
  await expect(kernel.readFile('n'.repeat(1e6))).rejects.toThrow(/^.{0,400}4096 bytes\.$/s);
});

test.runIf(sandbox.backend === 'native')(
  'a sparse file is refused without being read',
  async () => {
    const roomy = await createSandbox({ backend: 'native', limits: { diskMb: 100_000 } });
    const own = await roomy.open();
    await own.run('with open("sparse", "wb") as file: file.truncate(10**12)');
    await expect(own.readFile('sparse').finally(roomy.close)).rejects.toThrow(
      /Raise limits.diskMb/,
    );
  },
);

test.each([{ type: 'text-delta', delta: '' }, { type: 'tool-input-delta' }])(
  'a model that streams %j without end is given up',
  async (part) => {
    const stream = new ReadableStream({ pull: (controller) => controller.enqueue(part) });
    const options = { signal: new AbortController().signal, stallTimeoutMs: 60_000 };
    async function drain() {
      for await (const _ of streamParts(async () => ({ stream }), options));
    }
    await expect(drain()).rejects.toMatchObject({ cause: { code: 'model-failed' } });
  },
);

describe('a form', () => {
  function read(fields: [string, string][]) {
    const body = new FormData();
    for (const [name, text] of fields) body.append(name, text);
    const request = new Request('http://localhost/v1/runs', { method: 'POST', body });
    return readBody(request, limitsSchema.parse({}), true);
  }

  test('may have 1,000 parts, and no more', async () => {
    expect(await read(Array(1000).fill(['task', 'x']))).toEqual({ task: 'x', files: [] });
    await expect(read(Array(1001).fill(['task', 'x']))).rejects.toThrow(/1000 parts. Send many/);
  });

  test('may hold no more JSON than a body', async () => {
    await expect(read([['output', '['.repeat(2 ** 20 + 1)]])).rejects.toThrow(/"output" .* 1 MB/);
  });
});
