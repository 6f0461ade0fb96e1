import { CodewrightError } from '../../core/errors.js';
import type { Decision } from '../../sandbox/mediator.js';
import type { Journal } from './journal.js';

/**
 * Journals decisions on the calls that wait. All are checked before any is written. Giving one
 * again, after a crash, is fine.
 */
export function decide(journal: Journal, approvals: Record<string, Decision>): void {
  const { undecided, calls } = journal.past;
  for (const [id, { approved }] of Object.entries(approvals)) {
    const earlier = calls.get(id)?.decision;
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

  for (const { id, tool, origin } of undecided) {
    const decision = approvals[id];
    if (!decision) continue;
    journal.past.add(journal.emit(origin, { type: 'approval-result', id, tool, ...decision }));
  }
}
