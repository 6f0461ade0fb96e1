import type { Archive, RunReader } from './archive.js';
import type { AgentEvent } from './events.js';
import { Journal, type Storage } from './journal.js';
import type { RunSummary } from './records.js';

/** Which run to take over, and where its events go from then on. */
export interface WantedRun {
  archive: Archive;
  runId: string;
  push?(event: AgentEvent): void;
}

/** A stored run that this process now drives. */
export interface TakenRun extends Storage {
  journal: Journal;
  reader: RunReader;
  /** How it stood until now. */
  before: RunSummary;
}

/**
 * Takes hold of a stored run, and hands it to `begin`. If that throws at once, the run is let go as
 * it was found. From then on, letting go is up to the caller.
 */
export function takeOver<Begun>(
  { archive, runId, push = () => {} }: WantedRun,
  begin: (taken: TakenRun) => Begun,
): Begun {
  const { writer, before } = archive.takeOver(runId);
  try {
    const storage = { archive, writer, runId, isResumed: true };
    const reader = archive.read(runId, { revealKeys: true });
    return begin({ ...storage, reader, journal: new Journal(push, storage), before });
  } catch (error) {
    writer.abandon(before.error, before.status);
    throw error;
  }
}
