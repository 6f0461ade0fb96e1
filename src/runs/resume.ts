/** Runs that wait in a store: putting one there, deciding its calls, and taking it up again. */
import * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { decodeValue, encodeValue, type Json } from '../core/values.js';
import type { Decision } from '../kernel/call-handler.js';
import { wakings } from './follow.js';
import { Journal, type RunListener, recordsIn } from './journal.js';
import { RunState } from './run-state.js';
import {
  type Heading,
  isUnderWay,
  type RunStorage,
  type RunSummary,
  type RunWriter,
} from './storage.js';

const COMMIT_LAG_MS = 2000;

/** Which run to take up, and how. */
export interface Resuming {
  runId: string;
  /** By the ids of the calls that wait. All are checked before any is written. */
  approvals: Record<string, Decision>;
  listener?: RunListener;
  /** Throws if whoever asks cannot go on with this run. */
  check?(summary: RunSummary, journal: Journal): void | Promise<void>;
}

/** Whom a queued run is for, and what else any kind of run may be given. */
export interface Queuing {
  user?: string | undefined;
  context?: unknown;
  /** JSON values to record, by name. */
  records?: Record<string, unknown>;
}

/** Records a run that this process is to start later, by resuming it. `fill` adds what it is given. */
export async function queueRun(
  storage: RunStorage,
  runId: string,
  { context, records = {}, ...heading }: Heading & Queuing,
  fill: (writer: RunWriter) => void,
): Promise<void> {
  const kept = context === undefined ? undefined : encodeContext(context);
  const writer = await storage.begin(runId, heading);
  try {
    if (kept !== undefined) writer.addRecord(runId, 'context', kept);
    for (const [name, value] of Object.entries(records)) writer.addRecord(runId, name, value);
    fill(writer);
    writer.commit();
    await writer.release('queued');
  } catch (error) {
    await writer.abandon('interrupted');
    throw error;
  }
}

/** A run's context, as it is recorded. */
export function encodeContext(context: unknown): Json {
  try {
    return encodeValue(context);
  } catch (cause) {
    const message = `\`context\` is stored with the run, so it must be data: ${messageOf(cause)}.`;
    throw new CodewrightError('invalid-option', message, { cause });
  }
}

/** The context that a stored run was given. */
export function contextOf({ reader }: Journal, runId: string): unknown {
  return recordsIn(
    reader,
    runId,
    'context',
    z.unknown().transform((json) => decodeValue(json)),
  )[0];
}

/**
 * Takes hold of a stored run, and journals the decisions. If that is refused, the run is left as it
 * was found. Otherwise letting go is up to the caller, as `drive` does.
 */
export async function takeOver(
  storage: RunStorage,
  { runId, approvals, listener, check }: Resuming,
): Promise<{ journal: Journal; before: RunSummary }> {
  if (Object.keys(approvals).length > 0 && (await leaveDecisions(storage, runId, approvals))) {
    const message = `The run ${JSON.stringify(runId)} is under way, in this process or another. These decisions are kept, and it goes on with them there.`;
    throw new CodewrightError('run-busy', message);
  }

  const { writer, before } = await storage.takeOver(runId);
  try {
    const events = await writer.reader.events();
    const journal = new Journal(listener, { writer, storage, events, user: before.user });
    await check?.(before, journal);
    if (journal.state.of(runId)?.result) return { journal, before };

    const left = writer.reader.leftDecisions();
    checkDecisions(journal.state, left, approvals);
    if (Object.keys(approvals).length > 0) await enterDecisions(storage, runId, approvals);
    journal.decide({ ...approvals, ...left });
    return { journal, before };
  } catch (error) {
    await writer.abandon(before.status === 'queued' ? 'interrupted' : before.status, before.error);
    throw error;
  }
}

/** Gives decisions to whoever drives a run. False if nobody does, and so it has to be resumed. */
export async function leaveDecisions(
  storage: RunStorage,
  runId: string,
  decisions: Record<string, Decision>,
): Promise<boolean> {
  const isDriven = async () => isUnderWay(await storage.find(runId));
  if (!(await isDriven())) return false;
  // A driver's listeners hear of a request a moment before a store on another machine has it.
  for await (const _ of wakings(storage, runId, AbortSignal.timeout(COMMIT_LAG_MS))) {
    const { calls } = new RunState(await (await storage.read(runId)).events());
    if (Object.keys(decisions).every((id) => calls.has(id))) break;
  }
  await checkStoredDecisions(storage, runId, decisions);
  await enterDecisions(storage, runId, decisions);
  // It may have paused meanwhile.
  return isDriven();
}

/** Every decision passes through the store, where the first on a call stands. Throws if one has lost. */
async function enterDecisions(
  storage: RunStorage,
  runId: string,
  decisions: Record<string, Decision>,
): Promise<void> {
  await storage.leaveDecisions(runId, decisions);
  const standing = (await storage.read(runId)).leftDecisions();
  for (const [id, { approved }] of Object.entries(decisions)) {
    if (standing[id]?.approved !== approved) throw notWaiting(id, [], standing[id]);
  }
}

/** Throws unless each is on a call that waits, or has been given before. */
export async function checkStoredDecisions(
  storage: RunStorage,
  runId: string,
  decisions: Record<string, Decision>,
): Promise<void> {
  const reader = await storage.read(runId);
  checkDecisions(new RunState(await reader.events()), reader.leftDecisions(), decisions);
}

/** The error for a decision on a call that does not wait for one. */
export function notWaiting(id: string, waiting: string[], earlier?: Decision): CodewrightError {
  const problem = earlier
    ? `was ${earlier.approved ? 'approved' : 'denied'} already`
    : 'is not waiting for approval';
  const message = `resume: the call ${JSON.stringify(id)} ${problem}. Those that wait: ${waiting.join(', ') || 'none'}.`;
  return new CodewrightError('approval-not-found', message);
}

/** Giving a decision again, after a crash, is fine. */
function checkDecisions(
  { undecided, calls }: RunState,
  left: Record<string, Decision>,
  decisions: Record<string, Decision>,
): void {
  const waiting = undecided.map(({ id }) => id);
  for (const [id, { approved }] of Object.entries(decisions)) {
    const earlier = calls.get(id)?.decision ?? (calls.has(id) ? left[id] : undefined);
    const isFine = earlier ? earlier.approved === approved : waiting.includes(id);
    if (!isFine) throw notWaiting(id, waiting, earlier);
  }
}
