/** Runs that are recorded now, and started later by resuming them. */
import * as z from 'zod';
import type { Archive } from '../../store/archive.js';
import type { Heading, StoredFile } from '../../store/records.js';
import type { RunReader } from '../../store/run-reader.js';
import type { Job } from '../team/specialist.js';

const ENROLMENT = '#enrolment';

const enrolment = z.object({ output: z.record(z.string(), z.unknown()).optional() });

/** All of a job, as data. */
export interface Enrolment extends Heading, z.infer<typeof enrolment> {
  files: readonly StoredFile[];
}

/** Records a run that has not begun. */
export function enrol(archive: Archive, runId: string, job: Enrolment): void {
  const { files, output, ...heading } = job;
  const writer = archive.begin(runId, heading);
  writer.addFiles(runId, 'input', files);
  writer.setCheckpoint(ENROLMENT, { output });
  writer.commit();
  writer.release('interrupted');
}

/** What such a run was given, beside its heading. */
export function enrolledJob(reader: RunReader, runId: string): Pick<Job, 'files' | 'output'> {
  return { files: reader.files(runId, 'input'), ...reader.checkpoint(ENROLMENT, enrolment) };
}
