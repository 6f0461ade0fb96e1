/** Events as text, and the check of one that is read back. */
import * as z from 'zod';
import { usageSchema } from '../core/usage-schema.js';
import { decodeValue, encodeValue, isRecord } from '../core/values.js';
import type { OutputFile } from '../kernel/files.js';
import type { Changes } from '../kernel/workspace/changes.js';
import type { RunEvent } from './events.js';
import { nativeCall } from './memory.js';

const text = z.string();
// A value that was undefined is left out of what is stored.
const anything = z.unknown().prefault(() => undefined);
const call = { id: text, tool: text, input: anything };
const place = { step: z.int(), cell: z.int() };
const fileInfo = z.object({ name: text, size: z.int(), mediaType: text });
const resumed = z.literal(true).optional();
const dropped = z.array(z.object({ name: text, reason: text }));
const display = { file: text.optional(), data: z.record(text, text), start: z.int(), end: z.int() };

const cellResult = z.object({
  status: z.enum(['ok', 'error', 'timeout', 'out-of-memory', 'crashed', 'aborted']),
  state: z.enum(['kept', 'restored', 'lost']),
  dropped: dropped.default([]),
  stdout: text,
  stderr: text,
  truncated: z.boolean(),
  value: text.optional(),
  displays: z.array(z.object(display)).optional(),
  answer: z.object({ value: anything }).optional(),
  error: z.object({ name: text, message: text, traceback: text }).optional(),
  files: z.array(fileInfo),
  removed: z.array(text).optional(),
  leftOut: dropped.optional(),
  exitCode: z.int(),
  durationMs: z.number(),
});

/** Checks what a stored event has of a run's changes. */
export const changedFiles = z.object({
  files: z.array(z.object({ name: text, kind: z.enum(['added', 'changed', 'removed']) })),
});

const totals = {
  runId: text,
  steps: z.int(),
  usage: usageSchema,
  // A store keeps the bytes apart, and `Journal.resultOf` puts them back.
  files: z.array(z.custom<OutputFile>((file) => fileInfo.safeParse(file).success)),
  leftOut: dropped.optional(),
  // Likewise, an event has only their `files`.
  changes: z.custom<Changes>((changes) => changedFiles.safeParse(changes).success).optional(),
};

const runResult = z.union([
  z.object({ ...totals, status: z.literal('answered'), answer: anything }),
  z.object({ ...totals, status: z.enum(['step-limit', 'budget']) }),
  z.object({ ...totals, status: z.literal('paused'), approvals: z.array(z.object(call)) }),
]);

const walked = {
  runId: text,
  phases: z.record(text, z.enum(['pending', 'working', 'completed', 'failed', 'skipped'])),
  results: z.custom<Record<string, unknown>>(isRecord),
};

const workflowResult = z.union([
  z.object({ ...walked, status: z.literal('completed') }),
  z.object({
    ...walked,
    status: z.literal('failed'),
    error: z.object({ phase: text.optional(), message: text }),
  }),
  z.object({ ...walked, status: z.literal('paused'), approvals: z.array(z.object(call)) }),
]);

function event<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  const head = { runId: text, parentId: text.optional(), seq: z.int(), time: z.number() };
  return z.object({ type: z.literal(type), ...shape, ...head });
}

const ended = { id: text, tool: text, durationMs: z.number() };

const runEvent: z.ZodType<RunEvent> = z.union([
  z.discriminatedUnion('type', [
    event('run-start', { task: text, model: text, backend: text, agent: text.optional(), resumed }),
    event('text-delta', { step: z.int(), text, restart: resumed }),
    event('reply', {
      step: z.int(),
      text,
      commentary: text.optional(),
      calls: z.array(nativeCall).optional(),
      calling: z.literal('tool').optional(),
      finish: z.enum(['complete', 'length', 'filtered', 'malformed']),
      usage: usageSchema,
    }),
    event('summary', { step: z.int(), text, usage: usageSchema }),
    event('model-usage', { callId: text, model: text, usage: usageSchema }),
    event('cell-start', { ...place, language: text, code: text }),
    event('output', { stream: z.enum(['stdout', 'stderr']), text }),
    event('display', display),
    event('approval-request', call),
    event('approval-result', {
      id: text,
      tool: text,
      approved: z.boolean(),
      reason: text.optional(),
    }),
    event('tool-call', call),
    event('tool-result', { ...ended, error: text }),
    event('cell-end', { ...place, result: cellResult }),
    event('handoff', { id: text, to: text, message: text }),
    event('phase-start', { phase: text }),
    event('phase-retry', { phase: text, attempt: z.int(), error: text }),
    event('phase-progress', { phase: text, done: z.int(), total: z.int() }),
    event('phase-end', {
      phase: text,
      status: z.enum(['completed', 'failed', 'skipped']),
      error: text.optional(),
    }),
    event('channel', {
      phase: text,
      status: z.enum(['pending', 'working', 'completed', 'failed']),
      message: z.object({ from: text, text }).optional(),
    }),
  ]),
  // These have the type of one above, or of each other.
  event('tool-result', { ...ended, output: anything }),
  event('run-start', { task: text, workflow: text, phases: z.array(text), resumed }),
  event('run-end', { workflow: text, result: workflowResult }),
  event('run-end', { result: runResult }),
]);

// An event's own levels do not count towards the depth of a value in it.
const EVENT_DEPTH = -4;

/** An event as text. A part that is no data, such as a function that a schema made, is left out. */
export function encodeEvent(event: unknown): string {
  const loosely = (value: unknown, depth: number): unknown => {
    try {
      return encodeValue(value, depth);
    } catch {
      if (depth >= EVENT_DEPTH + 2 || !isRecord(value)) return '<not data>';
      const fields = Object.entries(value).filter(([, field]) => field !== undefined);
      return Object.fromEntries(fields.map(([key, field]) => [key, loosely(field, depth + 1)]));
    }
  };
  return JSON.stringify(loosely(event, EVENT_DEPTH));
}

/** The reverse of {@link encodeEvent}. */
export function decodeEvent(text: string): RunEvent {
  return runEvent.parse(decodeValue(JSON.parse(text), EVENT_DEPTH));
}
