import { isDeepStrictEqual } from 'node:util';
import { withExtras } from '../../sandbox/cell-extras.js';
import type { CellResult } from '../../sandbox/cell-result.js';
import type { Run } from '../run.js';
import { CallGate } from './call-gate.js';
import { callNamer } from './call-ids.js';
import type { PastCell } from './past.js';
import { latestFiles, type Moment, timelineOf } from './timeline.js';

/**
 * Brings a new kernel to where a resumed run's old one stood, by running its finished cells again
 * with their calls answered from the journal. If one goes differently, the variables are given up.
 */
export async function rebuildKernel(run: Run<unknown>): Promise<void> {
  const { workspace } = run;
  const moments = timelineFor(run);
  const firstLive = moments.findLastIndex(({ isLoss }) => isLoss) + 1;
  await workspace.putBack(latestFiles(moments.slice(0, firstLive)));

  for (const { runId, cell, files } of moments.slice(firstLive)) {
    // A cell that was stopped left nothing but its files.
    const again = cell?.result?.state === 'kept' ? await replayCell(run, runId, cell) : undefined;
    if (again === 'diverged') return giveUpVariables(run);

    const remade = new Set(again?.files.map(({ name }) => name));
    workspace.note(again?.files ?? []);
    await workspace.putBack(files().filter(({ name }) => !remade.has(name)));
  }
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
  const extras = withExtras({ ...run.library, mediate: gate.mediate, onUse() {} });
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
