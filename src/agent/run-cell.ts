import type { CodeBlock } from '../code/extract-code.js';
import { withExtras } from '../sandbox/cell-extras.js';
import { type CellResult, notRun } from '../sandbox/cell-result.js';
import type { ToolCall } from '../sandbox/mediator.js';
import { CallGate } from './durable/call-gate.js';
import { callNamer } from './durable/call-ids.js';
import type { PastCell } from './durable/past.js';
import { giveUpVariables } from './durable/rebuild-kernel.js';
import type { EventBody } from './events.js';
import { type CallRecord, CallRecorder } from './observation.js';
import type { Run } from './run.js';

/** What came of one block. With `approvals`, it was stopped to wait for them. */
export interface CellReport {
  result: CellResult;
  calls: CallRecord[];
  approvals?: ToolCall[];
}

const DIVERGED = 'ReplayDiverged';

/** Runs a block as the run's next cell, unless the journal has its result. */
export async function runCell(run: Run<unknown>, block: CodeBlock): Promise<CellReport> {
  const place = { step: run.state.steps, cell: ++run.state.cells };
  const past = run.past?.cells[place.cell - 1];
  const recorder = new CallRecorder(run.dialect, past && [past]);
  if (past?.result) {
    run.isLost ||= past.result.status === 'aborted' && past.result.error?.name === DIVERGED;
    return { result: past.result, calls: recorder.calls };
  }

  await run.workspace.kernel(run.signal);
  run.emit({ type: 'cell-start', ...place, ...block });
  const ran = run.isLost ? undefined : await execute(run, block, past, recorder);
  if (!ran) await giveUpVariables(run);
  const { result, approvals } = ran ?? { result: diverged() };
  const { calls } = recorder;
  // The journal shows such a cell as cut off, so that a resumed run goes on with it.
  if (approvals || run.isInterrupted()) return { result, calls, approvals };

  result.files.push(...(await takeNestedFiles(run, calls)));
  run.workspace.note(result.files);
  const { journal } = run.caller;
  if (journal.storage) {
    journal.saveFiles(run.runId, place.cell, await run.workspace.collect(result.files));
  }
  run.emit({ type: 'cell-end', ...place, result });
  return { result, calls };
}

/** Undefined if the cell had been cut off, and has now gone another way. */
async function execute(
  run: Run<unknown>,
  { language, code }: CodeBlock,
  past: PastCell | undefined,
  recorder: CallRecorder,
): Promise<Omit<CellReport, 'calls'> | undefined> {
  const { runId, caller, state } = run;
  const emit = (event: EventBody) => {
    if (event.type === 'tool-call') recorder.onToolCall(event);
    if (event.type === 'tool-result') recorder.onToolResult(event);
    // Its failure is only that of being cut off, and a nested run can go on from where it was.
    const isCutOff =
      event.type === 'tool-result' && 'error' in event && (gate.isPaused || run.isInterrupted());
    if (!isCutOff) run.emit(event);
  };
  const gate: CallGate = new CallGate({
    past,
    caller,
    emit,
    idOf: callNamer(runId, state.seed, state.cells),
  });

  const kernel = await run.workspace.kernel(run.signal);
  const result = await kernel
    .run(code, {
      language,
      runId,
      signal: AbortSignal.any([run.signal, gate.signal]),
      onOutput: (output) => emit({ type: 'output', ...output }),
      onToolCall: (call) => emit({ type: 'tool-call', ...call }),
      onToolResult: (toolResult) => emit({ type: 'tool-result', ...toolResult }),
      ...withExtras({ ...run.library, mediate: gate.mediate, onIdle: gate.onIdle }),
    })
    .finally(() => gate.close());

  if (gate.isPaused) return { result, approvals: gate.approvals };
  return gate.hasDiverged && !run.signal.aborted ? undefined : { result };
}

/**
 * Puts what nested runs made into the kernel, a folder for each, since their names may be alike.
 */
async function takeNestedFiles({ caller, workspace }: Run<unknown>, calls: CallRecord[]) {
  const files = calls.flatMap(({ name: folder, call }) =>
    (caller.journal.resultOf(call.id)?.files ?? []).map((file) => ({
      ...file,
      name: `${folder}-${call.id.slice(0, 6)}/${file.name}`,
    })),
  );
  await workspace.put(files);
  return files.map(({ data: _, ...file }) => file);
}

function diverged(): CellResult {
  const message =
    'the run was resumed, and its code went differently from before, so this block did not go on';
  return { ...notRun('aborted', DIVERGED, message), state: 'lost' };
}
