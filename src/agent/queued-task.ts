/** A task that is stored before it begins, and is read back by whoever starts it. */
import * as z from 'zod';
import { withTypeableNames } from '../kernel/files.js';
import { type Journal, recordsIn } from '../runs/journal.js';
import { contextOf, type Queuing, queueRun } from '../runs/resume.js';
import { filesIn, type RunReader, type RunStorage, type StoredFile } from '../runs/storage.js';
import { runPoint } from './options.js';
import { checkFrom } from './restore-point.js';
import type { Job } from './team.js';

const queued = z.object({
  output: z.record(z.string(), z.unknown()).optional(),
  from: runPoint.optional(),
});

/** All of a task, as data. */
export interface QueuedTask extends z.infer<typeof queued>, Queuing {
  task: string;
  agent?: string;
  conversation?: string;
  files: readonly StoredFile[];
}

/** Records a run that has not begun. `agent.resume` starts it. */
export async function queueTask(
  storage: RunStorage,
  runId: string,
  given: QueuedTask,
): Promise<void> {
  const { files, output, from, ...heading } = given;
  if (from) await checkFrom(storage, from);
  await queueRun(storage, runId, heading, (writer) => {
    writer.addFiles(runId, 'input', withTypeableNames(files));
    writer.addRecord(runId, 'queued', { output, from });
  });
}

/** The `from` that a run was queued with, if any. */
export function startOfQueued(reader: RunReader, runId: string): QueuedTask['from'] {
  return recordsIn(reader, runId, 'queued', queued)[0]?.from;
}

/** What a stored run was given, beside its heading. One that has begun needs only its context. */
export async function storedJob(journal: Journal, runId: string): Promise<Partial<Job>> {
  const { reader } = journal;
  const context = contextOf(journal, runId);
  if (!reader || reader.records(runId, 'beginning').length > 0) return { context };
  const [given] = recordsIn(reader, runId, 'queued', queued);
  return { ...given, context, files: await filesIn(reader, runId, 'input') };
}
