/** Runs that are recorded now, and started later by resuming them. */
import * as z from 'zod';
import type { Archive, RunReader } from '../runs/archive.js';
import type { Heading, StoredFile } from '../runs/records.js';
import { runPoint } from './options.js';
import { checkFrom } from './restore-point.js';
import type { Job } from './team/specialist.js';

const ENROLMENT = '#enrolment';

const enrolment = z.object({
  output: z.record(z.string(), z.unknown()).optional(),
  from: runPoint.optional(),
});

/** All of a job, as data. */
export interface Enrolment extends Heading, z.infer<typeof enrolment> {
  files: readonly StoredFile[];
}

/** Records a run that has not begun. */
export function enrol(archive: Archive, runId: string, job: Enrolment): void {
  const { files, output, from, ...heading } = job;
  if (from) checkFrom(archive, from);
  const writer = archive.begin(runId, heading);
  writer.addFiles(runId, 'input', files);
  writer.setCheckpoint(ENROLMENT, { output, from });
  writer.commit();
  writer.release('interrupted');
}

/** What such a run was given, beside its heading. */
export function enrolledJob(
  reader: RunReader,
  runId: string,
): Pick<Job, 'files' | 'output' | 'from'> {
  return { files: reader.files(runId, 'input'), ...reader.checkpoint(ENROLMENT, enrolment) };
}
