/** One block as a run's next cell: from the journal, on from a pause, again after a cut, or anew. */
import type { CodeBlock } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import { clip } from '../core/text.js';
import { whenAborted } from '../core/timing.js';
import { decodeValue } from '../core/values.js';
import { CallControl, type ToolCall } from '../kernel/call-handler.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import type { OutputFile } from '../kernel/files.js';
import { OWN_FOLDER } from '../kernel/workspace/version.js';
import { CallGate, type CallSite, type GateCall } from '../runs/call-gate.js';
import { canonical } from '../runs/call-ids.js';
import type { CallState, CellState } from '../runs/run-state.js';
import { shapeOf } from '../tools/schema-shape.js';
import type { AgentRun } from './agent-run.js';
import { callsOf, digestOf, type KnownCall, LiveCell, type Trace, tracesOf } from './live-cell.js';
import { type CallRecord, CUT, describeAwakening } from './observation.js';

/** What came of one block. With `approvals`, it waits for them. */
export interface CellReport {
  result: CellResult;
  calls: KnownCall[];
  approvals?: ToolCall[];
}

type Outcome = Omit<CellReport, 'calls'>;

const MAX_KEPT_OUTPUT_CHARS = 20_000;

/** Runs a block as the run's next cell, unless the journal has its result. */
export async function runCell(agent: AgentRun, block: CodeBlock): Promise<CellReport> {
  const { run, kernel } = agent;
  const { progress } = agent.steps;
  const place = { step: progress.steps, cell: ++progress.cells };
  await run.written;
  const known = () => run.state?.cells.get(place.cell);
  const before = known();
  if (before?.result) return { result: before.result, calls: callsOf(before, agent.setup.dialect) };

  await kernel.ready(run.signal);
  run.emit({ type: 'cell-start', ...place, ...block });
  const outcome = kernel.cell
    ? await follow(agent, kernel.cell)
    : before
      ? await takeUp(agent, before)
      : await follow(agent, await launch(agent, block));
  const { result, approvals } = outcome ?? { result: await cut(agent) };
  const calls = callsOf(known(), agent.setup.dialect);
  if (approvals) return { result, calls, approvals };

  // The journal shows such a cell as cut off, so that a resumed run goes on with it.
  const isCutOff = run.isInterrupted;
  if (!isCutOff) result.files.push(...(await takeNestedFiles(agent, calls)));
  kernel.noteFiles(result.files);
  if (!isCutOff || agent.job.conversation !== undefined) {
    const mark = { kind: isCutOff ? 'stop' : 'cell', cell: place.cell } as const;
    kernel.saveMeanwhile(mark, { slot: place.cell, changed: result.files });
  }
  if (!isCutOff) run.emit({ type: 'cell-end', ...place, result });
  return { result, calls };
}

async function launch(
  agent: AgentRun,
  { language, code }: Pick<CellState, 'language' | 'code'>,
  earlier?: { calls: CellState['calls']; traces: Trace[] },
): Promise<LiveCell> {
  const { run, kernel, steps, setup } = agent;
  const readings = earlier?.traces.flatMap((trace) => trace.readings ?? []) ?? [];
  const ready = await kernel.ready(run.signal);
  kernel.touch();
  return new LiveCell(ready, {
    runId: run.id,
    number: steps.progress.cells,
    language,
    code,
    seed: steps.beginning.seed,
    earlierCalls: earlier?.calls ?? new Map(),
    earlierPause: earlier?.traces.findLast(({ pause }) => pause)?.pause,
    options: {
      ...setup.library,
      answerShape: setup.output && shapeOf(setup.output.json, setup.output.json),
      ...(run.journal.canPause && { readings }),
    },
  });
}

/** Sees a cell to its end or to a pause. Undefined if it has to be cut. */
async function follow(agent: AgentRun, cell: LiveCell): Promise<Outcome | undefined> {
  const { run, kernel } = agent;
  const { gate } = cell;
  const ready = await kernel.ready();
  const wasPaused = kernel.cell === cell;
  kernel.cell = undefined;
  kernel.touch();
  const stopping = whenAborted(run.signal, () => cell.stop());

  try {
    cell.attach(siteOf(agent));
    if (wasPaused) ready.setFrozen(false);
    while (!(await Promise.race([cell.result, gate.untilRest()]))) {
      run.journal.takeLeftDecisions();
      const saved = gate.isAtRest && (await ready.saveInCell());
      await run.journal.writer?.fetchDecisions?.();
      run.journal.takeLeftDecisions();

      if (saved && !cell.ended && !run.signal.aborted) {
        kernel.record({ kind: 'pause', cell: cell.number }, saved);
        run.write((writer) => writer.addFiles(run.id, cell.number, saved.files));
        if (gate.isAtRest) return park(agent, cell, saved.files);
        kernel.touch();
      }
      ready.setFrozen(false);
      if (!cell.ended) gate.goOn();
    }

    const result = await cell.result;
    await gate.finish();
    // The state at the pause is later than the one that a lost kernel goes back to.
    const isLost = wasPaused && result.status === 'crashed' && result.error?.name === 'KernelLost';
    if ((!cell.hasCaughtUp || isLost) && !run.signal.aborted) return undefined;
    return { result };
  } catch (error) {
    cell.stop();
    cell.detach();
    throw error;
  } finally {
    stopping.cancel();
  }
}

function park(agent: AgentRun, cell: LiveCell, files: OutputFile[]): Outcome {
  const { approvals } = cell.gate;
  const printed = clip(cell.printed, MAX_KEPT_OUTPUT_CHARS);
  cell.leave({ printed, pause: { calls: cell.gate.openIds, files: digestOf(files) } });
  cell.detach();
  agent.kernel.cell = cell;
  return waitingFor(agent, approvals, printed);
}

function waitingFor(agent: AgentRun, approvals: ToolCall[], stdout: string): Outcome {
  agent.run.signal.throwIfAborted();
  const result = notRun('aborted', 'Paused', 'the block has not finished');
  return { result: { ...result, stdout }, approvals };
}

/**
 * A cell whose kernel is gone. The host first makes the calls that are owed, so that those happen
 * whatever the code does. Then the cell is run again, with every old call answered from the journal.
 */
async function takeUp(agent: AgentRun, cell: CellState): Promise<Outcome | undefined> {
  const traces = tracesOf(agent.run, cell.number);
  const unsettled = [...cell.calls.values()].filter(({ settledAt }) => !settledAt);
  const calls = await Promise.all(unsettled.map((call) => rebuildCall(agent, call, traces)));

  const approvals = await CallGate.settle(siteOf(agent), calls);
  if (approvals.length > 0) return waitingFor(agent, approvals, printedIn(traces));
  if (agent.hasLostVariables) return undefined;
  return follow(agent, await launch(agent, cell, { calls: cell.calls, traces }));
}

/** With the arguments that were shown, in the form that the tool's schema gives them if it still does. */
async function rebuildCall(agent: AgentRun, known: CallState, traces: Trace[]) {
  const { id, input: shown } = known;
  const ready = [...agent.setup.callable.values()].find(({ tool }) => tool.name === known.tool);
  if (!ready) {
    const message = `agent.resume: the run waits for a call to ${known.tool}, which this sandbox does not allow. Give it the same \`network\` and \`installs\`.`;
    throw new CodewrightError('run-mismatch', message);
  }

  const traced = traces.find(({ call }) => call?.id === id)?.call;
  const given = traced ? decodeValue(traced.given) : shown;
  const checked = await ready.input.check(given, agent.setup.sandbox.timeZone);
  const isSame = !checked.issues && canonical(checked.value) === canonical(shown);
  const isShowable = checked.issues || canonical(checked.value) !== '';
  const input = !checked.issues && (isSame || !isShowable) ? checked.value : shown;

  const name = agent.setup.dialect.toToolName(known.tool);
  const call: GateCall = { tool: ready.tool, name, given, input, control: new CallControl() };
  return { id, call };
}

/** Gives up on running a cell again, and puts the kernel back to where that had got. */
async function cut(agent: AgentRun): Promise<CellResult> {
  const { run, kernel } = agent;
  const { progress } = agent.steps;
  const { reader } = run.journal;
  const atPause = agent.restorePoint(
    ({ kind, cell }) => kind === 'pause' && cell === progress.cells,
  );
  const point = atPause.state ? atPause : agent.restorePoint();
  if (atPause.state || !agent.hasLostVariables) {
    const restored = await kernel.restore(point, run.signal);
    progress.untold = describeAwakening(restored);
    agent.hasLostVariables = restored.lostBut !== undefined;
  }

  const made =
    reader?.fileNames(run.id).filter(({ slot }) => slot === String(progress.cells)) ?? [];
  const collected = await kernel.collectNamed(made.map(({ name }) => name));
  const files = collected.map(({ data: _, ...file }) => file);
  const message = 'the run was resumed in a new interpreter, where this block could not go on';
  return {
    ...notRun('aborted', CUT, message),
    state: agent.hasLostVariables ? 'lost' : atPause.state ? 'kept' : 'restored',
    stdout: printedIn(tracesOf(run, progress.cells)),
    files,
  };
}

function siteOf({ run, setup }: AgentRun): CallSite {
  return { run, toolTimeoutMs: setup.sandbox.limits.toolTimeoutMs };
}

function printedIn(traces: Trace[]): string {
  return traces.findLast(({ printed }) => printed !== undefined)?.printed ?? '';
}

/**
 * Puts what nested runs made into the kernel, a folder for each, since their names may be alike.
 */
async function takeNestedFiles({ run, kernel, setup }: AgentRun, calls: CallRecord[]) {
  // They are no changes to a workspace.
  const place = setup.sandbox.workspace ? `${OWN_FOLDER}/` : '';
  const results = await Promise.all(calls.map(({ call }) => run.journal.resultOf(call.id)));
  const files = calls.flatMap(({ name: folder, call }, index) =>
    (results[index]?.files ?? []).map((file) => ({
      ...file,
      name: `${place}${folder}-${call.id.slice(0, 6)}/${file.name}`,
    })),
  );
  await kernel.put(files);
  return files.map(({ data: _, ...file }) => file);
}
