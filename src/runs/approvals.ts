/** Decisions on the calls that wait, from outside the run. */
import { CodewrightError } from '../core/errors.js';
import type { Decision } from '../kernel/mediator.js';
import type { Archive, RunReader } from './archive.js';
import type { Journal } from './journal.js';
import { RunState } from './run-state.js';

/** Journals decisions. All are checked before any is written. */
export function decide(journal: Journal, decisions: Record<string, Decision>): void {
  const left = journal.reader?.leftDecisions() ?? {};
  check(journal.state, left, decisions);
  journal.decide({ ...decisions, ...left });
}

/** For a run that is under way. It takes them at once in this process, and else before it pauses. */
export function leaveDecisions(
  archive: Archive,
  runId: string,
  decisions: Record<string, Decision>,
): void {
  const reader = archive.read(runId);
  check(new RunState(reader.events()), reader.leftDecisions(), decisions);
  archive.leaveDecisions(runId, decisions);
}

/** The ids of a stored run's calls that wait for a decision. */
export function waitingIds(reader: RunReader): string[] {
  return new RunState(reader.events()).undecided.map(({ id }) => id);
}

/** Giving a decision again, after a crash, is fine. */
function check(
  { undecided, calls }: RunState,
  left: Record<string, Decision>,
  decisions: Record<string, Decision>,
): void {
  for (const [id, { approved }] of Object.entries(decisions)) {
    const earlier = calls.get(id)?.decision ?? (calls.has(id) ? left[id] : undefined);
    if (earlier ? earlier.approved === approved : undecided.some((call) => call.id === id)) {
      continue;
    }
    const problem = earlier
      ? `was ${earlier.approved ? 'approved' : 'denied'} already`
      : 'is not waiting for approval';
    const waiting = undecided.map((call) => call.id).join(', ') || 'none';
    const message = `resume: the call ${JSON.stringify(id)} ${problem}. Those that wait: ${waiting}.`;
    throw new CodewrightError('invalid-option', message);
  }
}
