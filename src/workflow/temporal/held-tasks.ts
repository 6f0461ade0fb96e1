/** Tasks whose agents have stopped midway. Temporal's sandbox loads this. */
import { fieldOf } from '../../core/unknown-values.js';
import type { HeldTask } from './messages.js';

/** Whether any of its calls has been decided since it paused. */
export function isDecided({ decisions }: HeldTask): boolean {
  return Object.keys(decisions).length > 0;
}

/** The ids of the calls that these tasks paused for, and that have no decision. */
export function undecidedIn(tasks: readonly HeldTask[]): string[] {
  return tasks.flatMap(({ approvals, decisions }) =>
    approvals.map(({ id }) => id).filter((id) => !decisions[id]),
  );
}

/** Anyone may send a signal, so only a call that waits is decided, and only once. */
export function decideIn(tasks: Iterable<HeldTask>, given: unknown): void {
  for (const { approvals, decisions } of tasks) {
    for (const { id } of approvals) {
      const decision = fieldOf(given, id);
      const [approved, reason] = [fieldOf(decision, 'approved'), fieldOf(decision, 'reason')];
      if (typeof approved === 'boolean') {
        decisions[id] ??= { approved, ...(typeof reason === 'string' && { reason }) };
      }
    }
  }
}
