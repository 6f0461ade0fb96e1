/** The shapes of what a store holds, as they are checked when read. */
import * as z from 'zod';
import { decodeValue, encodeValue, isRecord } from '../core/values.js';
import { runEvent } from './event-schema.js';
import type { RunEvent } from './events.js';

/**
 * `interrupted` is a run that was aborted or killed. It and `failed` and `paused` can be resumed.
 */
export type RunStatus = (typeof RUN_STATUSES)[number];

/** A run, as a list shows it. */
export interface RunSummary {
  runId: string;
  status: RunStatus;
  task: string;
  /** The name of its agent, if that has one. */
  agent?: string;
  /** The name of its workflow, if it is a workflow's. */
  workflow?: string;
  conversation?: string;
  /** Why it failed. */
  error?: string;
  startedAt: Date;
  updatedAt: Date;
}

/** An event as a store gives it back. */
export type StoredEvent = { type: string; runId: string; seq: number } & Record<string, unknown>;

/** A place in a run: after that `step`, which counts from 1, or else at its end. */
export interface RunPoint {
  runId: string;
  step?: number | undefined;
}

/** An event as it is kept. */
export interface EncodedEvent {
  seq: number;
  body: string;
}

/** A file's name in the working folder, and its bytes. */
export interface StoredFile {
  name: string;
  data: Uint8Array;
}

/**
 * Which of a run's files: those that it was given, made in a cell, got from a handoff, or ended
 * with.
 */
export type FileSlot = 'input' | 'handoff' | 'result' | number;

/** Every {@link RunStatus}. */
export const RUN_STATUSES = [
  'running',
  'paused',
  'interrupted',
  'failed',
  'completed',
  'answered',
  'step-limit',
  'budget',
] as const;

// An event's own levels do not count towards the depth of a value in it.
const EVENT_DEPTH = -4;

/** A column that holds JSON of this shape. */
export function jsonOf<Shape>(shape: z.ZodType<Shape>): z.ZodType<Shape> {
  return z.preprocess((text) => JSON.parse(String(text)), shape);
}

/** Checks an entry of a conversation. */
export const turnEntry = z.object({
  kind: z.enum(['task', 'reply', 'observation']),
  text: z.string(),
});

const heading = z.object({
  task: z.string(),
  agent: z.string().optional(),
  workflow: z.string().optional(),
  conversation: z.string().optional(),
});

/** What is known of a run from its start. */
export type Heading = z.infer<typeof heading>;

/** Checks a row of `runs`. */
export const runRow = z.object({
  key: z.int(),
  id: z.string(),
  status: z.enum(RUN_STATUSES),
  heading: jsonOf(heading),
  error: jsonOf(z.string().nullable()),
  launch: jsonOf(z.unknown()),
  driver: z.string().nullable(),
  started_at: z.int(),
  updated_at: z.int(),
});

/** A row of `runs`. */
export type RunRow = z.infer<typeof runRow>;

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
