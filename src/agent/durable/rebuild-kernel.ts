import { isDeepStrictEqual } from 'node:util';
import { withExtras } from '../../sandbox/cell-extras.js';
import type { CellResult } from '../../sandbox/cell-result.js';
import type { Run } from '../run.js';
import { CallGate } from './call-gate.js';
import { callNamer } from './call-ids.js';
import type { PastCell } from './past.js';
import { latestFiles, type Moment, timelineOf } from './timeline.js';

const EARLIER_TURNS_LOST =
  'This run was interrupted, and the variables of earlier tasks are lost. Its own are kept.';

/**
 * Brings a new kernel to where a resumed run's old one stood, by running its finished cells again
 * with their calls answered from the journal. If one goes differently, the variables are given up.
 */
export async function rebuildKernel(run: Run<unknown>): Promise<void> {
  const moments = timelineFor(run);
  const own = moments.findIndex(({ runId }) => runId === run.runId);
  const afterLoss = moments.findLastIndex(({ isLoss }) => isLoss) + 1;
  let stuckAt = await replayFrom(run, moments, afterLoss);

  // The run may not need what its conversation's earlier turns left, and if it does, that shows.
  if (stuckAt !== undefined && stuckAt < own) {
    await (await run.workspace.kernel(run.signal)).reset();
    run.state.lostAfter = 0;
    run.history.add('observation', EARLIER_TURNS_LOST);
    stuckAt = await replayFrom(run, moments, own);
  }
  if (stuckAt !== undefined) await giveUpVariables(run);
}

/** Gives the index of the first moment that could not be repeated. */
async function replayFrom(run: Run<unknown>, moments: Moment[], first: number) {
  const { workspace } = run;
  await workspace.putBack(latestFiles(moments.slice(0, first)));

  for (const [index, { runId, cell, isMissing, files }] of moments.entries()) {
    if (index < first) continue;
    // A cell that was stopped left nothing but its files.
    const again = cell?.result?.state === 'kept' ? await replayCell(run, runId, cell) : undefined;
    if (again === 'diverged' || isMissing) return index;

    const remade = new Set(again?.files.map(({ name }) => name));
    workspace.note(again?.files ?? []);
    await workspace.putBack(files().filter(({ name }) => !remade.has(name)));
  }
  return undefined;
}

/** Leaves a kernel with the files that the journal has, and nothing else. */
export async function giveUpVariables(run: Run<unknown>): Promise<void> {
  run.isLost = true;
  await (await run.workspace.kernel(run.signal)).reset();
  await run.workspace.putBack(latestFiles(timelineFor(run)));
}

function timelineFor({ runId, caller: { journal } }: Run<unknown>): Moment[] {
  const { archive, reader } = journal.storage ?? {};
  return archive && reader ? timelineOf(archive, runId, { reader, past: journal.past }) : [];
}

async function replayCell(run: Run<unknown>, runId: string, cell: PastCell) {
  const idOf = callNamer(runId, run.state.seed, cell.number);
  const gate = new CallGate({ past: cell, idOf, caller: run.caller, emit: run.emit });
  const signal = AbortSignal.any([run.signal, gate.signal]);
  // Its calls were counted the first time.
  const extras = withExtras({
    ...run.library,
    mediate: gate.mediate,
    onIdle: gate.onIdle,
    onUse() {},
  });
  const options = { language: cell.language, signal, ...extras };

  const kernel = await run.workspace.kernel(run.signal);
  const result = await kernel.run(cell.code, options).finally(() => gate.close());
  run.signal.throwIfAborted();
  const isSame = cell.result && isDeepStrictEqual(essenceOf(result), essenceOf(cell.result));
  return isSame && !gate.hasDiverged ? result : 'diverged';
}

/** What the model was shown, but for what differs harmlessly: addresses, and the order of lines. */
function essenceOf({ status, state, stdout, value, error, answer }: CellResult) {
  const lines = `${stdout}\n${value}`.replace(/\bat 0x[0-9a-f]+|<cell \d+>/gi, '').split('\n');
  return { status, state, lines: lines.sort(), error: error?.name, answer };
}
