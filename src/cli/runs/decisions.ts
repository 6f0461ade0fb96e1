/** What `--approve` and `--deny` decide. */
import type { Decision } from '../../kernel/mediator.js';
import { UsageError } from '../exit.js';
import type { DecisionFlags } from '../flags.js';

/** Throws if the flags qualify a decision, and make none. */
export function checkDecisionFlags({ approve, deny, reason, call }: DecisionFlags): void {
  if ((reason || call) && !approve && !deny) {
    throw new UsageError('--reason and --call go with --approve or --deny.');
  }
}

/** For the calls that wait now, and for no later one. */
export async function decisionsOf(
  { approve = false, deny, reason, call }: DecisionFlags,
  findWaiting: () => string[] | Promise<string[]>,
): Promise<Record<string, Decision>> {
  if (!approve && !deny) return {};
  const waiting = await findWaiting();
  if (waiting.length === 0) {
    throw new UsageError(
      'No call of that run is waiting, so nothing was decided. To go on with it, leave out --approve and --deny.',
    );
  }
  const decision = { approved: approve, reason: reason ?? (deny ? 'the user said no' : undefined) };
  return Object.fromEntries((call ?? waiting).map((id) => [id, decision]));
}
