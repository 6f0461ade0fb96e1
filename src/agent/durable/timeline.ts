import type { Archive } from '../../store/archive.js';
import type { StoredFile } from '../../store/records.js';
import type { RunReader } from '../../store/run-reader.js';
import { checkpoint } from './checkpoint.js';
import { Past, type PastCell } from './past.js';

/** Something that changed a kernel: files that were put in it, or a cell that ended. */
export interface Moment {
  runId: string;
  cell?: PastCell;
  /** The kernel had no variables after it. */
  isLoss: boolean;
  /** It stands for a run that has been deleted. */
  isMissing?: boolean;
  files(): StoredFile[];
}

/** All that made a run's kernel what it was, in order, with the earlier turns that shared it. */
export function timelineOf(
  archive: Archive,
  runId: string,
  { reader, past }: { reader: RunReader; past: Past },
): Moment[] {
  const earlier = reader.checkpoint(runId, checkpoint)?.earlierRuns ?? [];
  const before = earlier.flatMap((id) => {
    const stored = readRun(archive, id);
    return stored
      ? momentsOf(id, stored)
      : [{ runId: id, isLoss: false, isMissing: true, files: () => [] }];
  });
  return [...before, ...momentsOf(runId, { reader, past })];
}

/** The files that a run's kernel held when it ended, as far as the store knows. */
export function filesLeftBy(archive: Archive, runId: string): StoredFile[] {
  const stored = readRun(archive, runId);
  return stored ? latestFiles(timelineOf(archive, runId, stored)) : [];
}

/** The last state of each file. */
export function latestFiles(moments: Moment[]): StoredFile[] {
  const latest = new Map<string, StoredFile>();
  for (const { cell, files } of moments) {
    for (const name of cell?.result?.removed ?? []) latest.delete(name);
    for (const file of files()) latest.set(file.name, file);
  }
  return [...latest.values()];
}

function readRun(archive: Archive, runId: string) {
  if (!archive.find(runId)) return undefined;
  const reader = archive.read(runId, { forReplay: true });
  return { reader, past: new Past(reader.events()) };
}

function momentsOf(runId: string, { reader, past }: { reader: RunReader; past: Past }): Moment[] {
  const lostAfter = reader.checkpoint(runId, checkpoint)?.lostAfter;
  const finished = past.of(runId)?.cells.filter(({ result }) => result) ?? [];
  return [
    { runId, isLoss: lostAfter === 0, files: () => reader.files(runId, 'input') },
    ...finished.map((cell) => ({
      runId,
      cell,
      isLoss: cell.result?.state === 'lost' || cell.number === lostAfter,
      files: () => reader.files(runId, cell.number),
    })),
    // Its own are in the kernel already, and one that was handed off to may have made more.
    { runId, isLoss: false, files: () => reader.files(runId, 'handoff') },
  ];
}
