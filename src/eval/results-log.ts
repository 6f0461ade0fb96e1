/** The results of an evaluation, as JSONL: a heading, then a line for each task as it ends. */
import { appendFileSync, createReadStream } from 'node:fs';
import { appendFile, mkdir, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import { createInterface } from 'node:readline';
import { lock } from 'proper-lockfile';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { printableJson } from '../core/text.js';
import { tryJson } from '../core/unknown-values.js';
import { usageSchema } from '../core/usage-schema.js';

const FORMAT = 1;

const heading = z.object({ codewrightEval: z.int(), model: z.string(), settings: z.string() });

const taskResult = z.object({
  key: z.string(),
  line: z.int(),
  id: z.string().optional(),
  /** With `error` the task could not be tried or graded, and the next run tries it again. */
  outcome: z.enum(['right', 'wrong', 'unanswered', 'error']),
  reason: z.string().optional(),
  /** As Python would write them, and cut if long. */
  answer: z.string().optional(),
  expected: z.string().optional(),
  steps: z.int(),
  usage: usageSchema,
  durationMs: z.number(),
});

/** What came of one task. */
export type TaskResult = z.infer<typeof taskResult>;

/** What made a log's results. `settings` is a digest of all else that could change them. */
export type Setup = Omit<z.infer<typeof heading>, 'codewrightEval'>;

/** A log that this process alone writes to. */
export interface ResultsLog {
  /** The latest result of each task, by its key. */
  readonly results: ReadonlyMap<string, TaskResult>;
  add(result: TaskResult, transcript: string[]): void;
  close(): Promise<void>;
}

/** Opens a log to go on with, or begins one. With `fresh`, an earlier one is kept as `PATH.old`. */
export async function openResultsLog(
  path: string,
  setup: Setup,
  { fresh = false } = {},
): Promise<ResultsLog> {
  const close = await claim(path);
  try {
    const found = await read(path);
    if (found && fresh) await rename(path, `${path}.old`);
    const kept = fresh ? undefined : found;
    if (kept && (kept.setup.model !== setup.model || kept.setup.settings !== setup.settings)) {
      const message = `${path} holds results from another model or other settings (${kept.setup.model}). Name another file with --results, or add --fresh.`;
      throw new CodewrightError('invalid-option', message);
    }

    const results = kept?.results ?? new Map<string, TaskResult>();
    const write = (text: string) => {
      try {
        appendFileSync(path, text);
      } catch (cause) {
        throw unwritable(path, cause);
      }
    };
    if (!kept) write(`${printableJson({ codewrightEval: FORMAT, ...setup })}\n`);
    else if (kept.isTorn) write('\n');

    function add(result: TaskResult, transcript: string[]): void {
      write(`${printableJson({ ...result, transcript })}\n`);
      results.set(result.key, result);
    }
    return { results, add, close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function claim(path: string): Promise<() => Promise<void>> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await appendFile(path, '');
    // The retries outlast the lock of a process that was killed.
    const retries = { retries: 14, factor: 1, minTimeout: 500 };
    const release = await lock(path, { stale: 5000, retries, onCompromised() {} });
    return () => release().catch(() => {});
  } catch (cause) {
    if (systemCodeOf(cause) !== 'ELOCKED') throw unwritable(path, cause);
    const message = `Another evaluation is writing to ${path}. Wait for it, or name another file with --results.`;
    throw new CodewrightError('run-busy', message, { cause });
  }
}

/** A line that a kill cut short is passed over, so its task is tried again. */
async function read(path: string) {
  const results = new Map<string, TaskResult>();
  let setup: Setup | undefined;
  let isTorn = false;

  const stream = createReadStream(path, 'utf8').on('data', (chunk) => {
    isTorn = chunk.at(-1) !== '\n';
  });
  for await (const line of createInterface({ input: stream, crlfDelay: Infinity })) {
    const fields = tryJson(line.trim());
    const result = setup && taskResult.safeParse(fields).data;
    if (result) results.set(result.key, result);
    setup ??= setupIn(fields, path);
  }
  return setup && { setup, results, isTorn };
}

function setupIn(fields: unknown, path: string): Setup {
  const found = heading.safeParse(fields).data;
  if (found?.codewrightEval === FORMAT) return found;
  const message = found
    ? `${path} was written by a later Codewright. Upgrade, or name another file with --results.`
    : `${path} does not hold an evaluation's results, so it was left alone. Name another file with --results.`;
  throw new CodewrightError('invalid-file', message);
}

function unwritable(path: string, cause: unknown): CodewrightError {
  const message = `Can't write to ${path} (${messageOf(cause)}). Name another file with --results.`;
  return new CodewrightError('file-error', message, { cause });
}
