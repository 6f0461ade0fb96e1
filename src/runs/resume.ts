/** Runs that wait in a store: putting one there, deciding its calls, and taking it up again. */
import { CodewrightError } from '../core/errors.js';
import type { Decision } from '../kernel/call-handler.js';
import { Journal, type RunListener } from './journal.js';
import { RunState } from './run-state.js';
import type { Heading, RunStorage, RunSummary, RunWriter } from './storage.js';

/** Which run to take up, and how. */
export interface Resuming {
  runId: string;
  /** By the ids of the calls that wait. All are checked before any is written. */
  approvals: Record<string, Decision>;
  listener?: RunListener;
  /** Throws if whoever asks cannot go on with this run. */
  check?(summary: RunSummary, journal: Journal): void;
}

/** Records a run that is to be started later, by resuming it. `fill` adds what it is given. */
export function queueRun(
  storage: RunStorage,
  runId: string,
  heading: Heading,
  fill: (writer: RunWriter) => void,
): void {
  const writer = storage.begin(runId, heading);
  fill(writer);
  writer.commit();
  writer.release('interrupted');
}

/**
 * Takes hold of a stored run, and journals the decisions. If that is refused, the run is left as it
 * was found. Otherwise letting go is up to the caller, as `drive` does.
 */
export function takeOver(
  storage: RunStorage,
  { runId, approvals, listener, check }: Resuming,
): { journal: Journal; before: RunSummary } {
  if (Object.keys(approvals).length > 0 && storage.find(runId)?.status === 'running') {
    leaveDecisions(storage, runId, approvals);
    const message = `The run ${JSON.stringify(runId)} is under way, in this process or another. These decisions are kept, and it goes on with them there.`;
    throw new CodewrightError('run-busy', message);
  }

  const { writer, before } = storage.takeOver(runId);
  try {
    const journal = new Journal(listener, { writer, storage });
    check?.(before, journal);
    if (journal.state.of(runId)?.result) return { journal, before };

    const left = writer.reader.leftDecisions();
    checkDecisions(journal.state, left, approvals);
    journal.decide({ ...approvals, ...left });
    return { journal, before };
  } catch (error) {
    writer.abandon(before.status, before.error);
    throw error;
  }
}

/** For a run that is under way. It takes them at once in this process, and else before it pauses. */
export function leaveDecisions(
  storage: RunStorage,
  runId: string,
  decisions: Record<string, Decision>,
): void {
  const reader = storage.read(runId);
  checkDecisions(new RunState(reader.events()), reader.leftDecisions(), decisions);
  storage.leaveDecisions(runId, decisions);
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
