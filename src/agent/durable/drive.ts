/** The outermost run: taking hold of it in the store, and letting go. */

import { CodewrightError, messageOf } from '../../core/errors.js';
import { archiveOf } from '../../store/store.js';
import type { AgentCore } from '../agent-core.js';
import type { AgentEvent } from '../events.js';
import type { ResumeOptions } from '../options.js';
import { outermost } from '../team/caller.js';
import type { Job } from '../team/specialist.js';
import { decide } from './decide.js';
import { enrolledJob } from './enrol.js';
import { Journal } from './journal.js';
import { takeOver } from './take-over.js';

/** Where a run's events go, and what stops it. */
export interface Audience {
  push(event: AgentEvent): void;
  signal: AbortSignal;
}

/** Performs a new run. */
export async function driveNew(core: AgentCore, job: Job, audience: Audience): Promise<void> {
  const { store, name: agent } = core.options;
  const archive = store && archiveOf(store);
  const heading = { task: job.task, agent, conversation: job.conversation };
  const storage = archive && { archive, writer: archive.begin(job.runId, heading) };
  await drive(core, job, new Journal(audience.push, storage), audience.signal);
}

/** Goes on with a stored run. One that has ended gives its last event again. */
export async function driveStored(
  core: AgentCore,
  { runId, approvals = {}, output }: ResumeOptions & { runId: string },
  audience: Audience,
): Promise<void> {
  const { store, name } = core.options;
  if (!store) {
    const message = 'agent.resume: this agent has no `store`. Give it the one that the run had.';
    throw new CodewrightError('invalid-option', message);
  }
  const archive = archiveOf(store);
  archive.secrets.learn(...core.equipment().handoffs.map(({ apiKey }) => apiKey));

  await takeOver({ archive, runId, push: audience.push }, ({ journal, reader, writer, before }) => {
    if (before.workflow !== undefined) {
      throw new CodewrightError(
        'invalid-option',
        `agent.resume: that run is the workflow "${before.workflow}"'s. Resume it with that.`,
      );
    }
    const [result, last] = [journal.resultOf(runId), journal.past.last];
    if (result && last) {
      writer.release(before.status);
      return audience.push({ type: 'run-end', result, runId, seq: last.seq, time: last.time });
    }

    if (before.agent !== undefined && before.agent !== name) {
      const message = `agent.resume: that run is the agent ${JSON.stringify(before.agent)}'s. Resume it with that one.`;
      throw new CodewrightError('invalid-option', message);
    }
    core.checkHasTools(journal.past, runId);
    decide(journal, approvals);
    const { task, conversation } = before;
    const enrolled = journal.past.of(runId) ? {} : enrolledJob(reader, runId);
    const job = { runId, task, conversation, ...enrolled, ...(output && { output }) };
    return drive(core, job, journal, audience.signal);
  });
}

async function drive(core: AgentCore, job: Job, journal: Journal, signal: AbortSignal) {
  try {
    journal.end({ runId: job.runId }, await core.perform(job, outermost(journal), signal));
  } catch (error) {
    journal.storage?.writer.abandon(signal.aborted || core.isClosed ? undefined : messageOf(error));
    throw error;
  }
}
