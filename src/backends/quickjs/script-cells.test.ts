import { setTimeout as sleep } from 'node:timers/promises';
import { format } from 'node:util';
import { runInThisContext } from 'node:vm';
import fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { gate } from '../../../test/support/gate.js';
import { BUILT_ENTRY, start } from '../../../test/support/processes.js';
import { stoppedOncePrinting } from '../../../test/support/time-limits.js';
import { anyValue } from '../../../test/support/values.js';
import { type CellOptions, createSandbox, tool } from '../../index.js';
import { seededRandom } from './inside/clock.js';

let given: unknown;
let meet: () => Promise<unknown>;
const calls: unknown[] = [];
const tools = [
  tool({ name: 'give', description: '', execute: () => given }),
  tool({
    name: 'delete',
    description: '',
    input: z.object({ 'user-id': z.number(), from: z.string().optional() }),
    execute: (input) => calls.push(input),
  }),
  tool({
    name: 'wait',
    description: '',
    input: z.object({ ms: z.number() }),
    execute: ({ ms }) => sleep(ms, ms),
  }),
  tool({ name: 'meet', description: '', execute: () => meet() }),
  tool({ name: 'risky', description: '', needsApproval: true, execute: () => 1 }),
];

const sandbox = await createSandbox({ limits: { memoryMb: 64, diskMb: 4 } });
afterAll(() => sandbox.close());
const kernel = await sandbox.open({ tools });
const run = (code: string, options?: CellOptions) =>
  kernel.run(code, { language: 'typescript', ...options });

describe('a cell', () => {
  test.each([
    ['const a: number = 1; a + 1', '2'],
    ['const a = "again"; a', "'again'"],
    ['let a; a', undefined],
    ['console.log(1)', undefined],
    ['[1].map(console.error)', '[ undefined ]'],
    ['for (const n of [1]) n', undefined],
    ['class P { constructor(public x: number) {} }; new P(1)', 'P { x: 1 }'],
    ['class P {}\nnew P()', 'P {}'],
    ['enum E { A = "a" }; E', "{ A: 'a' }"],
    ['export enum E { B = "b" }; E', "{ B: 'b' }"],
    ['export const b = 2; export default function f() { return b }; export { b as c }; f()', '2'],
    ['try { return 1 } catch { b = 0 } finally { b = 3 }\nb = 4', '1'],
    ['b', '3'],
    ['async function main() { return await wait({ ms: 1 }) }\nmain()', '1'],
    ['new Date(2020, 0, 1).toISOString()', "'2020-01-01T00:00:00.000Z'"],
    ['[typeof process, typeof fetch, typeof $host].join()', "'undefined,undefined,undefined'"],
  ])('%j has the value %s', async (code, value) => {
    const cell = await run(code);
    expect([cell.error, cell.value]).toEqual([undefined, value]);
  });

  test.each([
    `'text', 1, -0, 2n, null, undefined, Symbol('s'), ["it's", 'a\\n']`,
    `{ a: [1, { b: 2 }], 'c-d': new Date(0), get e() { return 1 }, f() {}, g: /x/g }`,
    `new Map([['a', new Set([1])]]), new Uint8Array(2), Object.create(null), class A {}`,
    `(() => { const o = { a: 1 }; o.self = [o]; return o })()`,
    `'%s is %d%% %j, %i %s', 'x', '4', { a: 1 }, 2.5`,
    `{ first: 'a'.repeat(40), second: { third: 'b'.repeat(40) } }`,
  ])('prints %s as Node does', async (values) => {
    const printed = `${format(...runInThisContext(`[${values}]`))}\n`;
    const cell = await run(`console.log(${values}); console.warn(${values})`);
    expect(cell).toMatchObject({ stdout: printed, stderr: printed });
  });

  test('waits for the timers and calls that it started', async () => {
    const cell = await run(`clearTimeout(setTimeout(() => console.log('never'), 1));
      setTimeout((text) => console.log(text), 20, 'second');
      setTimeout(async () => { console.log('first'); console.log(await wait({ ms: 80 })) }, 2);`);
    expect(cell.stdout).toBe('first\nsecond\n80\n');
  });

  test('has its output capped', async () => {
    const cell = await run('for (let i = 0; i < 40; i++) console.log("x".repeat(1e5))');
    expect(cell).toMatchObject({ status: 'ok', truncated: true });
  });
});

describe('an error', () => {
  test("keeps what ran before it, and shows only the cells' own lines", async () => {
    await kernel.reset();
    await run('interface A {\n  a: 1\n}\nfunction fail(a?: A) {\n  return a!.a;\n}');
    const cell = await run('const before = 1;\nsetTimeout(() => console.log("late"), 1);\nfail();');
    expect(cell.error?.traceback).toBe(`TypeError: cannot read property 'a' of undefined
    at fail (<cell 1>:5)
      return a!.a;
    at <cell 2>:3
      fail();
`);
    expect(await run('await wait({ ms: 20 }); before')).toMatchObject({ value: '1', stdout: '' });
  });

  test.each([
    ['\nconst x: = 1', 'SyntaxError', ':2\n'],
    ['let y;\n\nlet y;', 'SyntaxError', ':3\n'],
    ['function r() { r() } r()', 'RangeError', 'stack'],
    ['(1).toLocaleString("en", { style: "currency" })', 'RangeError', 'RangeError: Currency code'],
    ['throw { code: 1 }', 'Error', '{ code: 1 }'],
    ['Promise.reject(new RangeError("lost")); 1', 'RangeError', 'lost'],
    ['setTimeout(() => { throw new URIError("late") })', 'URIError', 'late'],
    ['queueMicrotask(() => { throw new URIError("soon") })', 'URIError', 'soon'],
    ['import fs from "node:fs"', 'ModuleNotFoundError', 'node:fs'],
    ['require("fs")', 'ModuleNotFoundError', "'fs'"],
    ['await import("fs")', 'ModuleNotFoundError', "'fs'"],
    ['await delete_({ "user-id": "x" })', 'ToolError', 'delete_: user-id'],
    ['await delete_({ "user-id": 1, form: "x" })', 'ToolError', 'no "form"'],
    ['await wait(5)', 'ToolError', 'await wait({ ms })'],
    ['await risky()', 'ToolError', 'denied'],
    ['final_answer(give())', 'TypeError', 'await it first'],
    ['await readFile("../etc/passwd")', 'FileError', 'inside the working folder'],
    ['await readFile("missing")', 'FileError', 'No such file'],
    ['await writeFile("big", new Uint8Array(5e6))', 'FileError', 'limits.diskMb'],
  ])('from %j is a %s', async (code, name, text) => {
    expect(await run(code)).toMatchObject({
      status: 'error',
      state: 'kept',
      error: { name, traceback: expect.stringContaining(text) },
    });
  });
});

describe('a stopped cell is undone', () => {
  test.each([
    ['/(a+)+$/.test("a".repeat(60) + "b")', 'timeout'],
    ['for (;;) (7n ** 300000n).toString()', 'timeout'],
    ['(function spin() { Promise.resolve().then(() => { spin() }) })()', 'timeout'],
    ['await new Promise(() => {})', 'timeout'],
    ['for (;;) console.log("x")', 'timeout'],
    ['const all = []; await 0; for (;;) all.push(new Uint8Array(1e6))', 'out-of-memory'],
    ['try { new Uint8Array(1e9) } catch {}', 'out-of-memory'],
    ['let list; for (;;) list = { list }', 'out-of-memory'],
    ['JSON.stringify = () => "{"', 'crashed'],
  ])('%s', async (code, status) => {
    await run('const state = { n: 1 }');
    const attempt = (timeoutMs: number) =>
      run(`state.n++; console.log('began');\n${code}`, { timeoutMs });
    const cell = await (status === 'timeout' ? stoppedOncePrinting(attempt) : attempt(60_000));
    expect([cell.status, cell.state, cell.stdout.slice(0, 5)]).toEqual([
      status,
      'restored',
      'began',
    ]);
    expect((await run('state.n')).value).toBe('1');
  });

  test('by an abort, which leaves its files', async () => {
    const stop = new AbortController();
    const cell = await run('await writeFile("kept.txt", "a"); console.log(1); for (;;);', {
      signal: stop.signal,
      onOutput: () => stop.abort(),
    });
    expect(cell).toMatchObject({ status: 'aborted', state: 'restored', files: [{ size: 1 }] });
  });
});

describe('tools and answers', () => {
  test("calls run at once, and waiting is not the cell's time", async () => {
    // No call returns until all have come, and then only after the cell's limit.
    const all = gate();
    let arrived = 0;
    meet = () => {
      if (++arrived === 8) all.open();
      return all.opened.then(() => sleep(1700));
    };
    const code = '(await Promise.all(Array.from({ length: 8 }, () => meet()))).length';
    expect((await run(code, { timeoutMs: 1500 })).value).toBe('8');
  });

  test('a cell that works while a call is pending is on the clock', async () => {
    expect((await run('wait({ ms: 3000 }); for (;;);', { timeoutMs: 100 })).status).toBe('timeout');
  });

  test.each([
    'for (;;) try { final_answer(1) } catch { console.log(0) } finally { delete_({ "user-id": 1 }) }',
    '(async () => { await 0; final_answer(1) })().catch(console.log); setInterval(() => {}, 1)',
    'Promise.resolve().then(() => { delete_({ "user-id": 1 }); final_answer(2) }); final_answer(1)',
  ])('the first answer ends %s', async (code) => {
    calls.length = 0;
    expect(await run(code)).toMatchObject({ answer: { value: 1 }, state: 'kept', stdout: '' });
    expect([(await run('2')).value, calls]).toEqual(['2', []]);
  });

  test('names that a cell replaced come back', async () => {
    await run('const final_answer = 1; const wait = 2; delete globalThis.wait');
    const code = 'final_answer(await wait({}).catch((error) => error instanceof ToolError))';
    expect((await run(code)).answer).toEqual({ value: true });
  });

  test('any value crosses both ways', async () => {
    const property = fc.asyncProperty(anyValue, async (value) => {
      given = value;
      expect((await run('final_answer(await give())')).answer).toEqual({ value });
    });
    await fc.assert(property, { seed: 7, numRuns: 100 });
  });
});

test('a restricted policy takes away eval and Function, and a tool may be named readFile', async () => {
  const strict = await createSandbox({ policy: { builtins: 'restricted' } });
  onTestFinished(() => strict.close());
  const own = await strict.open({
    tools: [tool({ name: 'readFile', description: '', execute: () => 'mine' })],
  });
  const js = { language: 'javascript' };
  for (const code of ['eval("1")', 'new Function("1")', '(async () => {}).constructor("1")']) {
    expect((await own.run(code, js)).error?.name, code).toBe('PolicyError');
  }
  const cell = await own.run('[await readFile(), readFile instanceof Function]', js);
  expect(cell.value).toBe("[ 'mine', true ]");
});

test('Math.random follows its seed, which is new after a reset', async () => {
  const draw = (seed: number) => Array.from({ length: 1000 }, seededRandom(seed));
  expect(draw(1)).toEqual(draw(1));
  expect(draw(1)).not.toEqual(draw(1 + 2 ** 32));
  expect(new Set(draw(1).map((number) => Math.floor(number * 10))).size).toBe(10);

  const first = () => kernel.reset().then(() => run('Math.random()'));
  expect((await first()).value).not.toBe((await first()).value);
});

test('an idle engine lets Node exit', async () => {
  const script = `const { createSandbox } = await import(${JSON.stringify(BUILT_ENTRY)});
    const kernel = await (await createSandbox()).open();
    console.log((await kernel.run('1 + 1', { language: 'js' })).value);`;
  const result = await start(['--input-type=module', '--eval', script]).finished;
  expect(result).toMatchObject({ code: 0, stdout: '2\n' });
});

test.each([
  '(1234.5).toLocaleString("en-US", { style: "currency", currency: "USD" })',
  '(10n ** 20n).toLocaleString("de-DE")',
  'new Date(0).toLocaleDateString("fr", { month: "long", timeZone: "UTC" })',
  '["b10", "a", "C", "b9"].sort((a, b) => a.localeCompare(b, "en", { numeric: true })).join()',
  'new Intl.NumberFormat("en", { style: "percent" }).format(0.25)',
  'Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeStyle: "short", timeZone: "Asia/Tokyo" }).format(0)',
])('%s is as in Node', async (code) => {
  expect((await run(`final_answer(${code})`)).answer?.value).toBe(runInThisContext(code));
});

test('console can time, count and group', async () => {
  const code =
    'console.time(); console.group("g"); console.count(); console.count(); console.timeEnd()';
  expect((await run(code)).stdout).toMatch(/^g\ndefault: 1\ndefault: 2\ndefault: [\d.]+ms\n$/);
});
