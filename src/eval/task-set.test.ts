import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../test/support/scratch.js';
import { readTaskSet } from './task-set.js';

function read(content: string | Uint8Array) {
  const path = join(scratchFolder(), 'set.jsonl');
  writeFileSync(path, content);
  return readTaskSet(path);
}

const LINES = [
  { task: 'Café?', expected: null, id: 7 },
  { question: 'How many?', answer: 'Add 2 and 3.\n#### -1,205' },
  { task_id: 'A/1', prompt: 'def f():\n', entry_point: 'f', test: 'def check(f):\n    f()' },
].map((line) => JSON.stringify(line));
const CLEAN = `${LINES.join('\n')}\n`;

test('reads the three formats, in one file', async () => {
  expect(await read(CLEAN)).toMatchObject([
    { line: 1, id: '7', text: 'Café?', expected: null },
    { line: 2, id: undefined, text: 'How many?', expected: -1205 },
    { line: 3, id: 'A/1', tests: { prompt: 'def f():\n', entryPoint: 'f' } },
  ]);
});

test.for<[string, string | Uint8Array]>([
  ['a byte order mark', `\ufeff${CLEAN}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['gzip', gzipSync(CLEAN)],
  ['no last line end', CLEAN.trim()],
  ['padding', `${CLEAN.replaceAll('\n', ' \t\n ')}\n\n`],
  ['the marks of joined files', LINES.map((line) => `\ufeff${line}\n`).join('')],
])('a file with %s gives the same tasks', async ([, content]) => {
  expect(await read(content)).toEqual(await read(CLEAN));
});

test.for<[string, Uint8Array, string]>([
  ['Windows-1252', Buffer.from(`${LINES[1]}\r\n${LINES[0]}`, 'latin1'), 'utf-8 text at line 2.'],
  ['half a gzip file', gzipSync(CLEAN).subarray(0, 40), 'damaged gzip file'],
  ['too much inside a gzip file', gzipSync(Buffer.alloc(65 * 2 ** 20, ' ')), 'is over 64 MB'],
])('%s is refused by its cause', async ([, content, message]) => {
  await expect(read(content)).rejects.toThrow(message);
});

test("a task's key follows its content, and tells copies apart", async () => {
  const [first, second] = await read(CLEAN);
  const moved = await read([LINES[1], '', LINES[0], LINES[0]].join('\n'));
  expect(moved.map(({ line }) => line)).toEqual([1, 3, 4]);
  expect(moved.slice(0, 2).map(({ key }) => key)).toEqual([second?.key, first?.key]);
  expect(moved[2]?.key).not.toBe(first?.key);
});

test.for([
  ['{"task": "a", "expected": 1', 'it is not JSON'],
  ['[1]', 'it must be an object'],
  ['{"task": "a", "expect": 1}', 'it has task, expect'],
  ['{"task": " ", "expected": 1}', '"task" is empty'],
  ['{"task": 3, "expected": 1}', '"task" must be text'],
  ['{"question": "a", "answer": "#### many"}', '"answer" must end with #### and a number'],
  ['{"prompt": "p", "entry_point": "f"}', '"test" is missing'],
  ['{"prompt": "p", "entry_point": "f()", "test": "def check(f): 1"}', "a function's name"],
  ['{"prompt": "p", "entry_point": "f", "test": "assert f()"}', 'must define check'],
  ['{"task": "a", "expected": [12345678901234567890]}', 'put it in quotes'],
  [`{"task": "a", "expected": ${'['.repeat(50_000)}${']'.repeat(50_000)}}`, 'over 100 deep'],
])('malformed line %# is reported by its number', async ([line, problem]) => {
  const failure = await read(`${LINES[0]}\n\n${line}\n${LINES[1]}`).catch((error) => error);
  expect(failure).toMatchObject({ code: 'invalid-file' });
  expect(failure.message.split('\n').slice(1)).toEqual([expect.stringMatching(/^ {2}line 3: /)]);
  expect(failure.message).toContain(problem);
});

test.for<[string, string | Uint8Array, RegExp]>([
  ['many bad lines', 'x\n'.repeat(50), /line 10: .*\n {2}and more after that$/],
  ['nothing', '\n', /has no tasks/],
  ['a JSON array', `[${LINES.join(',\n')}]`, /not JSONL: line 1/],
  ['indented JSON', '\n{\n  "task": "a"\n}', /not JSONL: line 2/],
  ['Latin-1', Buffer.from(CLEAN, 'latin1'), /Save it as UTF-8/],
  ['too many lines', '{}\n'.repeat(100_001), /over 100,000 lines/],
])('a file of %s is refused', async ([, content, message]) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('a number in quotes is that number, unless it would then read differently', async () => {
  const texts = ['18', '-2.5', '007', '1.10', '1e3', 'undefined', '12345678901234567000'];
  const tasks = await read(
    texts.map((expected) => JSON.stringify({ task: 'x', expected })).join('\n'),
  );
  expect(tasks).toMatchObject([18, -2.5, ...texts.slice(2)].map((expected) => ({ expected })));
});
