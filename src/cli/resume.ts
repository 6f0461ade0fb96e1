import { Past } from '../agent/durable/past.js';
import type { Decision } from '../sandbox/mediator.js';
import type { Archive } from '../store/archive.js';
import { archiveOf } from '../store/store.js';
import { openCommandStore } from './command-store.js';
import { interruptible, UsageError } from './exit.js';
import type { AgentFlags } from './flags.js';
import { relaunch } from './launch.js';
import { follow, type TerminalAgent, withTerminalAgent } from './terminal-agent.js';

/** The flags of `codewright resume`. */
export interface ResumeFlags extends AgentFlags {
  approve?: boolean;
  deny?: boolean;
  reason?: string;
  call?: string[];
}

/** `codewright resume` */
export async function resume(given: string, flags: ResumeFlags): Promise<number> {
  if ((flags.reason || flags.call) && !flags.approve && !flags.deny) {
    throw new UsageError('--reason and --call go with --approve or --deny.');
  }
  const store = await openCommandStore(flags, { ifThere: true });
  try {
    const archive = archiveOf(store);
    const runId = archive.complete(given);
    const approvals = decisionsOf(archive, runId, flags);
    const goOn = (terminal: TerminalAgent) =>
      interruptible((signal) =>
        follow(terminal, terminal.agent.resumeStream(runId, { approvals, signal })),
      );
    return await withTerminalAgent(relaunch(archive.launchOf(runId), flags), goOn, store);
  } finally {
    await store.close();
  }
}

/** For the calls that wait now, and for no later one. */
function decisionsOf(
  archive: Archive,
  runId: string,
  flags: ResumeFlags,
): Record<string, Decision> {
  const { approve = false, deny, reason, call } = flags;
  if (!approve && !deny) return {};
  const waiting = new Past(archive.read(runId).events()).undecided.map(({ id }) => id);
  if (waiting.length === 0) {
    throw new UsageError(
      'No call of that run is waiting, so nothing was decided. `codewright runs show` has what it did, and `resume` alone goes on with it.',
    );
  }
  const decision = { approved: approve, reason: reason ?? (deny ? 'the user said no' : undefined) };
  return Object.fromEntries((call ?? waiting).map((id) => [id, decision]));
}
