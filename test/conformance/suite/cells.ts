import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { answerOf, type Bench } from '../../support/backends.js';

// Model-written cases of ordinary Python that a sandbox can get wrong.
const CASES = readFileSync(new URL('../../cases/cells.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

export function cells({ fresh, sandbox }: Bench): void {
  test.each(CASES)('$id', async ({ cells }) => {
    const kernel = await fresh();
    for (const expected of cells) {
      const cell = await kernel.run(expected.code);
      expect(cell.error?.name, cell.error?.traceback).toBe(expected.error);
      expect(cell.answer).toEqual('answer' in expected ? { value: expected.answer } : undefined);
      if ('stdout' in expected) expect(cell.stdout).toBe(expected.stdout);
    }
  });

  test('the last expression is the value, and is not printed', async () => {
    const kernel = await fresh();
    expect(await kernel.run('print(1)\n"a" * 2')).toEqual({
      status: 'ok',
      state: 'kept',
      dropped: [],
      stdout: '1\n',
      stderr: '',
      truncated: false,
      value: "'aa'",
      files: [],
      exitCode: 0,
      durationMs: expect.any(Number),
    });
    expect(await kernel.run('None')).not.toHaveProperty('value');
  });

  test('the sandbox reports the version that runs', async () => {
    const code = 'import platform\nfinal_answer(platform.python_version())';
    expect(await answerOf(await fresh(), code)).toBe(sandbox().pythonVersion);
  });

  test.each([
    ['a plain cell', 'def fail():\n    return 1 / 0\nfail()'],
    ['an awaiting cell', 'async def fail():\n    return 1 / 0\nawait fail()'],
    [
      'a chained error',
      'try:\n    final_answer({1: 0, "1": 0})\nexcept ValueError:\n    x = 1 / 0',
    ],
  ])("the traceback of %s has the cell's lines and none of the runner's", async (_, code) => {
    const { error } = await (await fresh()).run(code);
    expect(error?.traceback).toMatch(/File "<cell 1>", line \d.*\n.* 1 \/ 0/);
    expect(error?.traceback).not.toMatch(/File "(?!<cell)/);
  });

  test.each([
    ['sys.exit(0)', 'ok', 0],
    ['sys.exit()', 'ok', 0],
    ['sys.exit(7)', 'error', 7],
    ['sys.exit("bad")', 'error', 1],
    ['sys.exit(type("Table", (), {"__eq__": lambda *_: 1 / 0})())', 'error', 1],
    ['raise KeyboardInterrupt', 'error', 1],
  ])('%s ends only the cell', async (statement, status, exitCode) => {
    const kernel = await fresh();
    const cell = await kernel.run(`import sys\nkept = 1\n${statement}\nprint("after")`);
    expect(cell).toMatchObject({ status, exitCode, stdout: '', state: 'kept' });
    expect((await kernel.run('kept')).value).toBe('1');
  });

  test('an exception whose attributes fail is still an error, with its line', async () => {
    const code = 'class Odd(Exception):\n    def __getattr__(self, name): 1 / 0\nraise Odd("why")';
    const cell = await (await fresh()).run(code);
    expect(cell).toMatchObject({ status: 'error', error: { name: 'Odd', message: 'why' } });
    expect(cell.error?.traceback).toMatch(/line 3.*\n +raise Odd\("why"\)\nOdd: why\n/);
  });

  test('await and asyncio.run work in one cell', async () => {
    const code =
      'import asyncio\na = await asyncio.sleep(0, 1)\nfinal_answer([a, asyncio.run(asyncio.sleep(0.01, 2))])';
    expect(await answerOf(await fresh(), code)).toEqual([1, 2]);
  });

  test('a task can be awaited in a later cell', async () => {
    const kernel = await fresh();
    await kernel.run(
      'import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 7))\nawait asyncio.sleep(0)',
    );
    expect((await kernel.run('await task')).value).toBe('7');
  });

  test('an answer from a background task ends the cell for good', async () => {
    const kernel = await fresh();
    const code = `import asyncio
async def answer(): final_answer(1)
task = asyncio.create_task(answer())
await asyncio.sleep(0.01)
print("after")`;
    expect(await kernel.run(code)).toMatchObject({ answer: { value: 1 }, stdout: '' });
    expect((await kernel.run('await asyncio.sleep(0.05)')).stdout).toBe('');
  });

  test.each([
    ['kittens = 1\nkitens', "is not defined. Did you mean: 'kittens'?\n"],
    ['(lambda total: totl)(1)', "is not defined. Did you mean: 'total'?\n"],
    ['[].apend', "has no attribute 'apend'. Did you mean: 'append'?\n"],
    ['zqzqzq', "'zqzqzq' is not defined\n"],
    ['class Odd:\n    def __dir__(self): 1 / 0\nOdd().x', "has no attribute 'x'\n"],
  ])('a misspelt name gets the same help on every Python: %j', async (code, ending) => {
    const { error } = await (await fresh()).run(code);
    expect(error?.traceback.slice(-ending.length)).toBe(ending);
  });

  test('an answer stands when a loop catches it for ever', async () => {
    const cell = await (await fresh()).run(
      'import time\nwhile True:\n    try: final_answer(3)\n    except: time.sleep(0.01)',
    );
    expect(cell).toMatchObject({ status: 'ok', answer: { value: 3 }, exitCode: 0 });
  });

  test('output is streamed before the cell ends', async () => {
    const stop = new AbortController();
    const cell = await (await fresh()).run('print("ready")\nwhile True: pass', {
      signal: stop.signal,
      onOutput: () => stop.abort(),
    });
    expect(cell.status).toBe('aborted');
    expect(cell.stdout).toMatch(/^ready/);
  });

  test('a flood keeps its head and tail, and a listener sees just that', async () => {
    let heard = '';
    const code = 'print("head")\nfor _ in range(3000): print("é" * 999)\nprint("tail")';
    const cell = await (await fresh()).run(code, { onOutput: ({ text }) => (heard += text) });
    expect(cell.truncated).toBe(true);
    expect(Buffer.byteLength(cell.stdout)).toBeLessThanOrEqual(2 ** 20);
    expect(cell.stdout).toMatch(/^head\né[é\n]+\[… \d+ bytes cut …\][é\n]+tail\n$/);
    expect(heard === cell.stdout).toBe(true);
  });

  test('a huge value or error is cut', async () => {
    const kernel = await fresh();
    expect((await kernel.run('"x" * 40_000_000')).value?.length).toBeLessThanOrEqual(2 ** 20);
    const { error } = await kernel.run('raise ValueError("x" * 5_000_000)');
    expect(error?.traceback.length).toBeLessThanOrEqual(65_536);
  });

  test.each([
    'sys.stdout.close()',
    'sys.stdout = None',
    'json.dumps = json.loads = os.write = os.read = None',
    'class Odd(Exception):\n    def __str__(self): raise self\nraise Odd',
    'os.chdir("/")',
  ])('the runner survives %j', async (code) => {
    const kernel = await fresh();
    await kernel.run(`import json, os, sys\n${code}`);
    expect(await kernel.run('print("alive")')).toMatchObject({ stdout: 'alive\n', state: 'kept' });
  });

  test('a sleep lasts as long as was asked', async () => {
    const code =
      'import time\nstart = time.monotonic()\ntime.sleep(0.05)\nfinal_answer(time.monotonic() - start)';
    expect(await answerOf(await fresh(), code)).toBeGreaterThanOrEqual(0.05);
  });

  test('time zones have their names and rules', async () => {
    const code = `from datetime import datetime
from zoneinfo import ZoneInfo
zone = ZoneInfo("America/New_York")
final_answer([datetime(2031, month, 1, tzinfo=zone).strftime("%Z %z") for month in (1, 7)])`;
    expect(await answerOf(await fresh(), code)).toEqual(['EST -0500', 'EDT -0400']);
  });

  test('a listener that throws stops the cell, and the kernel goes on', async () => {
    const kernel = await fresh();
    const onOutput = () => {
      throw new Error('listener');
    };
    await expect(kernel.run('print(1)\nwhile True: pass', { onOutput })).rejects.toThrow(
      'listener',
    );
    expect((await kernel.run('2')).value).toBe('2');
  });

  test('misuse is refused with advice', async () => {
    const kernel = await fresh();
    await expect(kernel.run('#'.repeat(5_000_000))).rejects.toThrow(/writeFile/);
    await expect(kernel.run('1', { timeoutMs: -1 })).rejects.toThrow(/timeoutMs.*above 0/);
    expect((await kernel.run('1', { language: 'cobol' })).error?.message).toMatch(/cobol.*python/);
    expect((await kernel.run('1', { timeoutMs: Number.POSITIVE_INFINITY })).value).toBe('1');
  });
}
