/** The outermost run: taking hold of it in the store, and letting go. */

import * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { decodeValue, encodeValue, type Json } from '../core/values.js';
import { decide, leaveDecisions } from '../runs/approvals.js';
import { outermost } from '../runs/caller.js';
import type { AgentEvent } from '../runs/events.js';
import { Journal } from '../runs/journal.js';
import { archiveOf } from '../runs/store.js';
import { takeOver } from '../runs/take-over.js';
import type { AgentCore } from './agent-core.js';
import { enrolledJob } from './enrol.js';
import type { ResumeOptions } from './options.js';
import { beginning } from './steps.js';
import type { Job } from './team/specialist.js';

const CONTEXT = '#context';

const storedContext = z.object({ value: z.unknown() }).transform(({ value }) => decodeValue(value));

/** Where a run's events go, and what stops it. */
export interface Audience {
  push(event: AgentEvent): void;
  signal: AbortSignal;
}

/** Performs a new run. */
export async function driveNew(core: AgentCore, job: Job, audience: Audience): Promise<void> {
  const { runId, task, conversation, from, context } = job;
  const { store, name: agent } = core.options;
  const isScratch = !store && (conversation !== undefined || from !== undefined);
  const archive = isScratch ? await core.scratch() : store && archiveOf(store);
  if (!archive) return drive(core, job, new Journal(audience.push), audience.signal);

  if (isScratch && from && !archive.find(from.runId)) {
    const message = `from: there is no run ${JSON.stringify(from.runId)}. With no \`store\`, an agent keeps only the turns of its own conversations.`;
    throw new CodewrightError('run-not-found', message);
  }
  // With no store, nothing says that an id may be used only once.
  if (isScratch && archive.find(runId)) archive.delete([runId]);
  const kept = store && context !== undefined && { value: encodeContext(context) };
  const writer = archive.begin(runId, { task, agent, conversation });
  if (kept) writer.setCheckpoint(CONTEXT, kept);
  await drive(
    core,
    job,
    new Journal(audience.push, { archive, writer, runId, isScratch }),
    audience.signal,
  );
}

function encodeContext(context: unknown): Json {
  try {
    return encodeValue(context);
  } catch (cause) {
    const message = `agent.run: \`context\` is stored with the run, so it must be data: ${messageOf(cause)}.`;
    throw new CodewrightError('invalid-option', message, { cause });
  }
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
  if (Object.keys(approvals).length > 0 && archive.find(runId)?.status === 'running') {
    leaveDecisions(archive, runId, approvals);
    const message = `The run ${JSON.stringify(runId)} is under way, in this process or another. These decisions are kept, and it goes on with them there.`;
    throw new CodewrightError('run-busy', message);
  }

  await takeOver({ archive, runId, push: audience.push }, ({ journal, reader, writer, before }) => {
    if (before.workflow !== undefined) {
      throw new CodewrightError(
        'invalid-option',
        `agent.resume: that run is the workflow "${before.workflow}"'s. Resume it with that.`,
      );
    }
    const [result, last] = [journal.resultOf(runId), journal.state.last];
    if (result && last) {
      writer.release(before.status);
      return audience.push({ type: 'run-end', result, runId, seq: last.seq, time: last.time });
    }

    if (before.agent !== undefined && before.agent !== name) {
      const message = `agent.resume: that run is the agent ${JSON.stringify(before.agent)}'s. Resume it with that one.`;
      throw new CodewrightError('invalid-option', message);
    }
    core.checkHasTools(journal.state, runId);
    decide(journal, approvals);
    const { task, conversation } = before;
    const enrolled = reader.checkpoint(runId, beginning) ? {} : enrolledJob(reader, runId);
    const context = reader.checkpoint(CONTEXT, storedContext);
    const job = { runId, task, conversation, context, ...enrolled, ...(output && { output }) };
    return drive(core, job, journal, audience.signal);
  });
}

async function drive(core: AgentCore, job: Job, journal: Journal, signal: AbortSignal) {
  try {
    const above = { ...outermost(journal), context: job.context };
    journal.end({ runId: job.runId }, await core.perform(job, above, signal));
  } catch (error) {
    journal.storage?.writer.abandon(signal.aborted || core.isClosed ? undefined : messageOf(error));
    throw error;
  }
}
