/** A JSONL file of tasks, in GSM8K's format, HumanEval's, or as `{ task, expected }`. */
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import * as z from 'zod';
import { decodeText } from '../core/decode-text.js';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { encodeValue, isRecord } from '../core/values.js';
import { readHostFile } from '../kernel/files.js';
import { wholeTextAsNumber } from './grade-answer.js';

/** Python source that defines `check(candidate)`, and the function that it is for. */
export interface FunctionTests {
  /** The function's heading, after whatever it may use. */
  prompt: string;
  entryPoint: string;
  source: string;
}

/** What a solver is told, and what it is judged by. */
export type Problem = { text: string; files?: string[] | undefined } & (
  | { expected: unknown }
  | { tests: FunctionTests }
);

/** A problem, and its place in a set. */
export type Task = Problem & {
  line: number;
  /** The set's own name for it, if it has one. */
  id: string | undefined;
  /** Stays the same for as long as the problem and its files do, wherever its line moves. */
  key: string;
};

const MAX_MEGABYTES = 64;
const MAX_LINES = 100_000;
const MAX_MISTAKES_LISTED = 10;

const text = z
  .string({ error: ({ input }) => (input === undefined ? 'is missing' : 'must be text') })
  .regex(/\S/, 'is empty');

const plain = z
  .object({
    task: text,
    expected: z.unknown(),
    files: z.array(text, 'must be a list of paths').optional(),
  })
  .transform(
    ({ task, expected, files }): Problem => ({ text: task, expected: unquoted(expected), files }),
  );

const gsm8k = z
  .object({
    question: text,
    answer: z.preprocess(
      (answer) => (typeof answer === 'string' ? wholeTextAsNumber(finalPartOf(answer)) : answer),
      z.number('must end with #### and a number; for other answers use "task" and "expected"'),
    ),
  })
  .transform(({ question, answer }): Problem => ({ text: question, expected: answer }));

const humanEval = z
  .object({
    prompt: text,
    entry_point: text.regex(/^[\p{XID_Start}_]\p{XID_Continue}*$/u, "must be a function's name"),
    test: text.regex(/^def check\b/m, 'must define check(candidate)'),
  })
  .transform(
    ({ prompt, entry_point: entryPoint, test: source }): Problem => ({
      text: `Complete this Python function, and define it in full.\n\n\`\`\`python\n${prompt.trim()}\n\`\`\``,
      tests: { prompt, entryPoint, source },
    }),
  );

/** Reads every task, or throws an error that lists the malformed lines by number. */
export async function readTaskSet(path: string): Promise<Task[]> {
  const content = decodeText(await readUnpacked(path), path).trimEnd();
  const lines = content.split(/\r\n?|\n/, MAX_LINES + 1);
  if (lines.length > MAX_LINES) throw tooLarge(path, `${MAX_LINES.toLocaleString('en')} lines`);
  if (/^\s*(\[|\{\s*[\r\n])/.test(content)) {
    throw invalidSet(
      `${path} is not JSONL: line ${lines.findIndex((line) => line.trim()) + 1} is not one whole object. Put each task on a line of its own, as \`jq -c\` does.`,
    );
  }

  const tasks: Task[] = [];
  const mistakes: string[] = [];
  const copies = new Map<string, number>();
  for (const [index, source] of lines.entries()) {
    if (source.trim() === '') continue;
    try {
      const { id, problem } = parseLine(source.trim());
      const hash = createHash('sha256').update(JSON.stringify(problem));
      problem.files &&= problem.files.map((file) => resolve(dirname(path), file));
      for (const file of problem.files ?? []) hash.update(readFileSync(file));
      const digest = hash.digest('hex');
      const copy = copies.get(digest) ?? 0;
      copies.set(digest, copy + 1);
      tasks.push({ ...problem, line: index + 1, id, key: `${digest.slice(0, 20)}-${copy}` });
    } catch (error) {
      mistakes.push(`  line ${index + 1}: ${truncate(messageOf(error), 300)}`);
      if (mistakes.length > MAX_MISTAKES_LISTED) break;
    }
  }

  if (mistakes.length > MAX_MISTAKES_LISTED) mistakes.splice(-1, 1, '  and more after that');
  if (mistakes.length > 0) {
    throw invalidSet([`Fix these lines of ${path}. No task was run.`, ...mistakes].join('\n'));
  }
  if (tasks.length === 0) {
    throw invalidSet(`${path} has no tasks. Add lines such as {"task": "6 * 7?", "expected": 42}.`);
  }
  return tasks;
}

/** HumanEval is published gzipped. */
async function readUnpacked(path: string): Promise<Uint8Array> {
  const maxOutputLength = MAX_MEGABYTES * 2 ** 20;
  const overLimit = () => tooLarge(path, `${MAX_MEGABYTES} MB`);
  const bytes = await readHostFile(path, maxOutputLength, overLimit);
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;

  try {
    return gunzipSync(bytes, { maxOutputLength });
  } catch (error) {
    if (systemCodeOf(error) === 'ERR_BUFFER_TOO_LARGE') throw overLimit();
    throw invalidSet(`${path} is a damaged gzip file (${messageOf(error)}). Fetch it again.`);
  }
}

function parseLine(source: string): { id: string | undefined; problem: Problem } {
  const fields = parseObject(source);
  const parsed = formatOf(fields).safeParse(fields);
  if (!parsed.success) {
    const problems = parsed.error.issues.map(({ path, message }) => `"${path.join()}" ${message}`);
    throw new Error(problems.join('; '));
  }
  if ('expected' in parsed.data) checkExpected(parsed.data.expected, source);

  const id = fields.id ?? fields.task_id;
  const isName = typeof id === 'string' || typeof id === 'number';
  return { id: isName ? truncate(String(id), 200) : undefined, problem: parsed.data };
}

function parseObject(source: string): Record<string, unknown> {
  let parsed: unknown;
  try {
    parsed = JSON.parse(source);
  } catch (error) {
    throw new Error(`it is not JSON (${messageOf(error)})`);
  }
  if (!isRecord(parsed)) throw new Error('it must be an object, in { and }');
  return parsed;
}

function formatOf(fields: Record<string, unknown>): z.ZodType<Problem> {
  if ('task' in fields && 'expected' in fields) return plain;
  if ('question' in fields && 'answer' in fields) return gsm8k;
  if ('entry_point' in fields) return humanEval;

  const found = Object.keys(fields).slice(0, 8).join(', ') || 'no field';
  throw new Error(
    `give "task" and "expected", or "question" and "answer", or "prompt", "entry_point" and "test"; it has ${found}`,
  );
}

/** Refuses what no answer could be compared with: too deep a value, or digits that JSON lost. */
function checkExpected(expected: unknown, source: string): void {
  encodeValue(expected);
  JSON.stringify(expected, (_key, value: unknown) => {
    const isInexact = Number.isInteger(value) && !Number.isSafeInteger(value);
    if (!isInexact || !/\d{16}/.test(source)) return value;
    throw new Error('the expected number is too long for JSON to keep exact; put it in quotes');
  });
}

/** Spreadsheets export numbers as text. Such as "007" and "1.10" would change, so they stay text. */
function unquoted(expected: unknown): unknown {
  const number = typeof expected === 'string' ? wholeTextAsNumber(expected) : undefined;
  const isExact = String(number) === expected && Math.abs(Number(number)) < Number.MAX_SAFE_INTEGER;
  return isExact ? number : expected;
}

function finalPartOf(solution: string): string {
  return solution.split('####').at(-1) ?? '';
}

function invalidSet(message: string): CodewrightError {
  return new CodewrightError('invalid-file', message);
}

function tooLarge(path: string, limit: string): CodewrightError {
  return new CodewrightError(
    'limit-exceeded',
    `${path} is over ${limit}. Split it into smaller sets.`,
  );
}
