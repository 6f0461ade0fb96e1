/** One block as a run's next cell: from the journal, on from a pause, again after a cut, or anew. */
import type { CodeBlock } from '../code/extract-code.js';
import { clip } from '../core/text.js';
import { whenAborted } from '../core/timing.js';
import { decodeValue } from '../core/values.js';
import { CallControl } from '../kernel/call-control.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import type { OutputFile } from '../kernel/kernel-files.js';
import type { ToolCall } from '../kernel/mediator.js';
import { CallGate, type CallSite, type GateCall } from '../runs/call-gate.js';
import { canonical } from '../runs/call-ids.js';
import type { CallState, CellState } from '../runs/run-state.js';
import { digestOf, LiveCell, type Trace, tracesOf } from './live-cell.js';
import { type CallRecord, CUT, describeAwakening, describeLateCalls } from './observation.js';
import type { Run } from './run.js';

/** What came of one block. With `approvals`, it waits for them. */
export interface CellReport {
  result: CellResult;
  calls: CallRecord[];
  approvals?: ToolCall[];
}

type Outcome = Omit<CellReport, 'calls'>;

const MAX_KEPT_OUTPUT_CHARS = 20_000;

/** Runs a block as the run's next cell, unless the journal has its result. */
export async function runCell(run: Run<unknown>, block: CodeBlock): Promise<CellReport> {
  const { workspace, log } = run;
  const place = { step: run.state.steps, cell: ++run.state.cells };
  await log.settled;
  const known = () => run.caller.journal.state.of(run.runId)?.cells.get(place.cell);
  const before = known();
  if (before?.result) return { result: before.result, calls: recordsOf(run, before) };

  await workspace.kernel(run.signal);
  log.emit({ type: 'cell-start', ...place, ...block });
  const outcome = workspace.cell
    ? await follow(run, workspace.cell)
    : before
      ? await takeUp(run, before)
      : await follow(run, await launch(run, block));
  const { result, approvals } = outcome ?? { result: await cut(run) };
  const calls = recordsOf(run, known());
  if (approvals) return { result, calls, approvals };

  // The journal shows such a cell as cut off, so that a resumed run goes on with it.
  const isCutOff = run.isInterrupted();
  if (!isCutOff) result.files.push(...(await takeNestedFiles(run, calls)));
  workspace.noteFiles(result.files);
  if (!isCutOff || run.conversation !== undefined) {
    const mark = { kind: isCutOff ? 'stop' : 'cell', cell: place.cell } as const;
    workspace.saveMeanwhile(mark, { slot: place.cell, changed: result.files });
  }
  if (!isCutOff) log.emit({ type: 'cell-end', ...place, result });
  return { result, calls };
}

async function launch(
  run: Run<unknown>,
  { language, code }: Pick<CellState, 'language' | 'code'>,
  earlier?: { calls: CellState['calls']; traces: Trace[] },
): Promise<LiveCell> {
  const { runId, workspace, state } = run;
  const readings = earlier?.traces.flatMap((trace) => trace.readings ?? []) ?? [];
  const kernel = await workspace.kernel(run.signal);
  workspace.touch();
  return new LiveCell(kernel, {
    runId,
    number: state.cells,
    language,
    code,
    seed: run.beginning.seed,
    earlierCalls: earlier?.calls ?? new Map(),
    earlierPause: earlier?.traces.findLast(({ pause }) => pause)?.pause,
    extras: { ...run.library, ...(run.caller.journal.canPause && { readings }) },
  });
}

/** Sees a cell to its end or to a pause. Undefined if it has to be cut. */
async function follow(run: Run<unknown>, cell: LiveCell): Promise<Outcome | undefined> {
  const { workspace, caller } = run;
  const { gate } = cell;
  const kernel = await workspace.kernel();
  const wasPaused = workspace.cell === cell;
  workspace.cell = undefined;
  workspace.touch();
  const stopping = whenAborted(run.signal, () => cell.stop());

  try {
    cell.attach(siteOf(run), run.log);
    if (wasPaused) kernel.setFrozen(false);
    while (!(await Promise.race([cell.result, gate.untilRest()]))) {
      caller.journal.takeLeftDecisions();
      const saved = gate.isAtRest && (await kernel.saveInCell());
      caller.journal.takeLeftDecisions();

      if (saved && !cell.ended && !run.signal.aborted) {
        workspace.record({ kind: 'pause', cell: cell.number }, saved);
        run.log.write((writer) => writer.addFiles(run.runId, cell.number, saved.files));
        if (gate.isAtRest) return park(run, cell, saved.files);
        workspace.touch();
      }
      kernel.setFrozen(false);
      if (!cell.ended) gate.goOn();
    }

    const result = await cell.result;
    const late = await gate.finish();
    // The state at the pause is later than the one that a lost kernel goes back to.
    const isLost = wasPaused && result.status === 'crashed' && result.error?.name === 'KernelLost';
    if ((!cell.hasCaughtUp || isLost) && !run.signal.aborted) return undefined;
    const calls = recordsOf(run, caller.journal.state.of(run.runId)?.lastCell);
    result.stderr += describeLateCalls(
      calls.filter(({ call }) => late.includes(call.id)),
      run.dialect,
    );
    return { result };
  } catch (error) {
    cell.stop();
    cell.detach();
    throw error;
  } finally {
    stopping.cancel();
  }
}

function park(run: Run<unknown>, cell: LiveCell, files: OutputFile[]): Outcome {
  const { approvals } = cell.gate;
  const printed = clip(cell.printed, MAX_KEPT_OUTPUT_CHARS);
  cell.leave({ printed, pause: { calls: cell.gate.openIds, files: digestOf(files) } });
  cell.detach();
  cell.epoch = run.caller.journal.state.of(run.runId)?.epoch;
  run.workspace.cell = cell;
  return waitingFor(run, approvals, printed);
}

function waitingFor(run: Run<unknown>, approvals: ToolCall[], stdout: string): Outcome {
  run.signal.throwIfAborted();
  const result = notRun('aborted', 'Paused', 'the block has not finished');
  return { result: { ...result, stdout }, approvals };
}

/**
 * A cell whose kernel is gone. The host first makes the calls that are owed, so that those happen
 * whatever the code does. Then the cell is run again, with every old call answered from the journal.
 */
async function takeUp(run: Run<unknown>, cell: CellState): Promise<Outcome | undefined> {
  const traces = tracesOf(run.caller.journal.reader, run.runId, cell.number);
  const unsettled = [...cell.calls.values()].filter(({ settledAt }) => !settledAt);
  const calls = await Promise.all(unsettled.map((call) => rebuildCall(run, call, traces)));

  const gate = new CallGate();
  gate.attach(siteOf(run));
  const approvals = await gate.settle(calls).finally(() => gate.detach());
  if (approvals.length > 0) return waitingFor(run, approvals, printedIn(traces));
  if (run.hasLostVariables) return undefined;
  return follow(run, await launch(run, cell, { calls: cell.calls, traces }));
}

/** With the arguments that were shown, in the form that the tool's schema gives them if it still does. */
async function rebuildCall(run: Run<unknown>, known: CallState, traces: Trace[]) {
  const { id, input: shown } = known;
  const ready = [...run.toolbox.values()].find(({ tool }) => tool.name === known.tool);
  if (!ready) throw new Error('an agent that lacks a tool does not resume a run that called it');

  const traced = traces.find(({ call }) => call?.id === id)?.call;
  const given = traced ? decodeValue(traced.given) : shown;
  const checked = await ready.input.check(given);
  const isSame = !checked.issues && canonical(checked.value) === canonical(shown);
  const isShowable = checked.issues || canonical(checked.value) !== '';
  const input = !checked.issues && (isSame || !isShowable) ? checked.value : shown;

  const name = run.dialect.toToolName(known.tool);
  const call: GateCall = { tool: ready.tool, name, given, input, control: new CallControl() };
  return { id, call };
}

/** Gives up on running a cell again, and puts the kernel back to where that had got. */
async function cut(run: Run<unknown>): Promise<CellResult> {
  const { runId, workspace, state } = run;
  const { reader } = run.caller.journal;
  const atPause = run.restorePoint(({ kind, cell }) => kind === 'pause' && cell === state.cells);
  const point = atPause.state ? atPause : run.restorePoint();
  if (atPause.state || !run.hasLostVariables) {
    const awakening = await workspace.restore(point, run.signal);
    state.untold = describeAwakening(awakening);
    run.hasLostVariables = awakening.lostBut !== undefined;
  }

  const made = reader?.fileNames(runId).filter(({ slot }) => slot === String(state.cells)) ?? [];
  const collected = await workspace.collectNamed(made.map(({ name }) => name));
  const files = collected.map(({ data: _, ...file }) => file);
  const message = 'the run was resumed in a new interpreter, where this block could not go on';
  return {
    ...notRun('aborted', CUT, message),
    state: run.hasLostVariables ? 'lost' : atPause.state ? 'kept' : 'restored',
    stdout: printedIn(tracesOf(reader, runId, state.cells)),
    files,
  };
}

function siteOf({ runId, caller, log, signal, isInterrupted, sandbox }: Run<unknown>): CallSite {
  const { toolTimeoutMs } = sandbox.limits;
  return { runId, caller, emit: log.emit, signal, isInterrupted, toolTimeoutMs };
}

function printedIn(traces: Trace[]): string {
  return traces.findLast(({ printed }) => printed !== undefined)?.printed ?? '';
}

/** A cell's calls that were started. */
export function recordsOf(
  { dialect }: Pick<Run<unknown>, 'dialect'>,
  cell: CellState | undefined,
): CallRecord[] {
  return [...(cell?.calls.values() ?? [])]
    .filter(({ hasStarted }) => hasStarted)
    .map((call) => ({ name: dialect.toToolName(call.tool), call, result: call.result }));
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
