/** Where a kernel is to begin: a saved state, or else the files that the store has. */
import { CodewrightError, unless } from '../core/errors.js';
import type { Dropped } from '../kernel/cell-result.js';
import { RunState } from '../runs/run-state.js';
import {
  filesIn,
  type RunPoint,
  type RunReader,
  type RunStorage,
  type StoredFile,
  type StoredState,
} from '../runs/storage.js';
import { type StepRecord, stepsOf } from './steps.js';

/** A moment of some run's kernel. */
export interface RestorePoint {
  runId: string;
  /** Undefined if it is no longer kept, or never was. */
  state: StoredState | undefined;
  /** What goes on top of the state. With no state, all the files that can still be had. */
  files(): Promise<StoredFile[]>;
}

/** A `from` option. */
export type StartingPoint = RunPoint & { before?: boolean | undefined };

/** How a kernel has come back. */
export interface Restored {
  /** Its variables are gone, and it has just these files. */
  lostBut?: string[];
  /** Its variables were loaded into a new interpreter. */
  isNew?: boolean;
  dropped: Dropped[];
}

/** One run's share of a store. */
export interface Part {
  reader: RunReader;
  runId: string;
}

/** The latest of a part's states that `isWanted`. `earlier` are those whose files it began with. */
export function restorePointOf(
  part: Part,
  earlier: () => Promise<Part[]>,
  isWanted: (state: StoredState) => boolean = () => true,
): RestorePoint {
  const { reader, runId } = part;
  const state = reader.states(runId).findLast(isWanted);
  if (!state || state.kind === 'lost') {
    return {
      runId,
      state: undefined,
      files: async () => latestFiles([...(await earlier()), part]),
    };
  }
  return {
    runId,
    state,
    files: async () => (state.kind === 'start' ? filesIn(reader, runId, 'input') : []),
  };
}

/** Where the turn after these begins. Undefined if there are none. */
export async function pointAfter(
  storage: RunStorage,
  turns: readonly RunPoint[],
): Promise<RestorePoint | undefined> {
  const last = turns.at(-1);
  if (!last) return undefined;
  const earlier = () => partsOf(storage, turns.slice(0, -1));
  const [part] = await partsOf(storage, [last]);
  if (!part)
    return { runId: last.runId, state: undefined, files: async () => latestFiles(await earlier()) };

  const end = last.step === undefined ? undefined : recordsUpTo(part, last.step).at(-1);
  if (!end || end.isLast) return restorePointOf(part, earlier);
  return restorePointOf(part, earlier, ({ cell }) => cell === end.cells);
}

/** Throws unless a run can begin from this place. */
export async function checkFrom(storage: RunStorage, from: StartingPoint): Promise<void> {
  const { runId, step } = from;
  const reader = await storage.read(runId);
  const steps = stepsOf(reader, runId).at(-1)?.steps;
  const refuse = (problem: string) => new CodewrightError('step-not-found', `from: ${problem}.`);
  if (steps === undefined) throw refuse("that run is a workflow's, or has not begun");
  if (from.before) {
    const earlier = reader.follows();
    return earlier && checkFrom(storage, earlier);
  }
  if (step !== undefined && step > steps) {
    throw refuse(`that run has finished ${steps} step(s), so there is no step ${step}`);
  }

  if ((await pointAfter(storage, [from]))?.state) return;
  const place = step === undefined ? 'at the end' : `after step ${step}`;
  const message = `The state ${place} of the run ${JSON.stringify(runId)} is no longer kept, or never was. Begin from a later one. The store's rewindMb says how many are kept.`;
  throw new CodewrightError('state-gone', message);
}

/** A run's records as far as the end of that step, or all of them. */
export function recordsUpTo({ reader, runId }: Part, step?: number): StepRecord[] {
  const records = stepsOf(reader, runId);
  const end = records.findIndex(({ steps }) => steps >= (step ?? Number.POSITIVE_INFINITY));
  return end < 0 ? records : records.slice(0, end + 1);
}

/** Those of these turns that the store has. */
export async function partsOf(storage: RunStorage, turns: readonly RunPoint[]): Promise<Part[]> {
  const parts = turns.map(async ({ runId }) => {
    const reader = await storage.read(runId, { revealKeys: true }).catch(unless('run-not-found'));
    return reader ? [{ runId, reader }] : [];
  });
  return (await Promise.all(parts)).flat();
}

/** The last version of each file that these were given or made, unless a cell removed it. */
async function latestFiles(parts: Part[]): Promise<StoredFile[]> {
  const latest = new Map<string, () => Promise<StoredFile | undefined>>();
  for (const { reader, runId } of parts) {
    const listed = reader.fileNames(runId);
    const take = (slot: 'input' | 'handoff' | number) => {
      for (const { name } of listed.filter((file) => file.slot === String(slot))) {
        latest.set(name, () => reader.file(name, { part: runId, slot }));
      }
    };

    take('input');
    const own = new RunState(await reader.events()).of(runId);
    for (const { number, result } of own?.cells.values() ?? []) {
      for (const name of result?.removed ?? []) latest.delete(name);
      take(number);
    }
    take('handoff');
  }

  const files = [...latest.values()].map((read) => read().catch(unless('state-damaged')));
  return (await Promise.all(files)).filter((file) => file !== undefined);
}
