/** What both stores keep in the same form. */
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import type { RunEvent } from '../events.js';
import { type Turn, turnEntry } from '../memory.js';
import type { Secrets } from '../secrets.js';
import { type EncodedEvent, RUN_STATUSES, type RunSummary } from '../storage.js';
import { encodeEvent } from '../stored-events.js';

/** A page of events ends with the one that fills it. */
export const PAGE = { events: 256, bytes: 256 * 1024 };

/** What a state costs in rows and indexes, beside its chunks. */
export const STATE_OVERHEAD_BYTES = 1024;
/** The budget for states is looked at each time that this share of it has been added, and that much is left free. */
export const STATE_SLACK = 1 / 8;

/** A column that holds JSON of this shape. */
export function jsonOf<Shape>(shape: z.ZodType<Shape>): z.ZodType<Shape> {
  return z.preprocess((text) => JSON.parse(String(text)), shape);
}

const optionalText = z.string().optional();

/** A row of `runs`. */
export const runRow = z.object({
  key: z.int(),
  id: z.string(),
  status: z.enum(RUN_STATUSES),
  heading: jsonOf(
    z.object({
      task: z.string(),
      agent: optionalText,
      workflow: optionalText,
      conversation: optionalText,
      user: optionalText,
    }),
  ),
  title: jsonOf(z.string().nullable()),
  error: jsonOf(z.string().nullable()),
  launch: jsonOf(z.unknown()),
  driver: z.string().nullable(),
  started_at: z.int(),
  updated_at: z.int(),
});

/** What {@link runRow} gives. */
export type RunRow = z.infer<typeof runRow>;

/** `status` and `error` may be known better than the row has them. */
export function summaryOf(
  { id, heading, title, started_at, updated_at }: RunRow,
  { status, error }: { status: RunSummary['status']; error?: string | null | undefined },
): RunSummary {
  return {
    runId: id,
    status,
    ...heading,
    ...(title !== null && { title }),
    ...(typeof error === 'string' && { error }),
    startedAt: new Date(started_at),
    updatedAt: new Date(updated_at),
  };
}

/** A row of `turns`. */
export const turnRow = z
  .object({ run_id: z.string(), entries: jsonOf(z.array(turnEntry)), step: z.int().nullable() })
  .transform(
    ({ run_id: runId, entries, step }): Turn => ({
      runId,
      entries,
      ...(step !== null && { step }),
    }),
  );

/** A row of `line`. */
export const placeRow = z
  .object({
    run_id: z.string(),
    conversation: z.string().nullable(),
    owner: z.string().nullable(),
    is_stopping: z.coerce.boolean(),
  })
  .transform(({ run_id, conversation, owner, is_stopping }) => ({
    runId: run_id,
    conversation,
    user: owner,
    isStopping: is_stopping,
  }));

/** A row of `events`. */
export const eventRow = z.object({ seq: z.int(), body: z.string() });

/** A row of `decisions`. */
export const decisionRow = z.object({
  id: z.string(),
  body: jsonOf(z.object({ approved: z.boolean(), reason: optionalText })),
});

/** The `masks` of a chunk. */
export const masksColumn = jsonOf(z.array(z.tuple([z.int(), z.string()])).nullable());

/** Tokens are counted by the minute. */
export function minuteOf(time: number): number {
  return Math.floor(time / 60_000);
}

/** An event that waits to be committed. */
export interface WaitingEvent extends EncodedEvent {
  piece: Extract<RunEvent, { type: 'text-delta' | 'output' }> | undefined;
}

/** An event as a writer holds it. */
export function toWaiting(event: RunEvent, secrets: Secrets): WaitingEvent {
  return {
    seq: event.seq,
    body: secrets.hide(encodeEvent(event)),
    piece: event.type === 'text-delta' || event.type === 'output' ? event : undefined,
  };
}

/** The text that has been streamed in these events. */
export function textOf(events: readonly WaitingEvent[]): string {
  return events.map(({ piece }) => piece?.text).join('');
}

/** A key may be spread over several pieces of text. A later event holds that text whole. */
export function hideKeysInPieces(events: readonly WaitingEvent[], secrets: Secrets): void {
  const joined = JSON.stringify(textOf(events));
  if (secrets.hide(joined) === joined) return;
  for (const event of events) {
    if (event.piece) event.body = encodeEvent({ ...event.piece, text: '' });
  }
}

/** The error for a state that was deleted while a run was beginning from it. */
export function stateGone(): CodewrightError {
  const message = 'The state that this run began from has been deleted meanwhile. Run it again.';
  return new CodewrightError('state-gone', message);
}

/** The error for a store that is used after `close`. */
export function storeClosed(): CodewrightError {
  return new CodewrightError('closed', 'This store is closed. Open it again.');
}
