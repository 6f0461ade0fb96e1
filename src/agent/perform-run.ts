import { CodewrightError } from '../core/errors.js';
import { LinkedStop } from '../core/linked-stop.js';
import { after } from '../core/timing.js';
import { noUsage } from '../models/model.js';
import { loadFiles } from '../sandbox/kernel-files.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import { definitionOf, isPythonTool } from '../tools/python-tool.js';
import { loadSchema, type Schema } from '../tools/schema.js';
import { openToolbox } from '../tools/toolbox.js';
import type { AgentCore } from './agent-core.js';
import type { Setup } from './conversations.js';
import { chooseDialect } from './dialects/choose-dialect.js';
import type { Checkpoint } from './durable/checkpoint.js';
import { rebuildKernel } from './durable/rebuild-kernel.js';
import type { Ending, RunResult } from './events.js';
import { History } from './history.js';
import { loop } from './loop.js';
import { describeTask, openingMessages, type Setting } from './prompt.js';
import type { Run } from './run.js';
import type { Caller } from './team/caller.js';
import type { Job } from './team/specialist.js';

const MAX_DEPTH = 32;

/** A job, and all that works on it. */
export interface RunRequest extends Setup {
  core: AgentCore;
  job: Job;
  above: Caller;
  sandbox: Sandbox;
  signal: AbortSignal;
}

/** Sets a run up, or takes it up again, and drives the loop within the time budget. */
export async function performRun(request: RunRequest): Promise<RunResult> {
  const { signal, workspace } = request;
  const stop = new LinkedStop(signal);
  const outOfTime = new Error('the time budget is spent');
  let deadline: { cancel(): void } | undefined;
  let run: Run<unknown> | undefined;

  try {
    run = await beginRun(request, stop.signal);
    const leftMs = (run.limits.budget.timeMs ?? Number.POSITIVE_INFINITY) - run.state.elapsedMs;
    deadline = after(leftMs, () => stop.abort(outOfTime));

    const ending = await loop(run).catch((error: unknown): Ending<unknown> => {
      signal.throwIfAborted();
      if (stop.signal.reason === outOfTime) return { status: 'budget' };
      throw error;
    });
    const files = await workspace.collect([...run.files.values()]);
    const usage = { ...(run.caller.accounts[0]?.usage ?? noUsage()) };
    return { runId: run.runId, ...ending, steps: run.state.steps, usage, files };
  } finally {
    stop.unlink();
    deadline?.cancel();
    await Promise.allSettled(run?.caller.nested ?? []);
    run?.saveCheckpoint({ onlyTime: true });
    if (run) await request.remember(run);
  }
}

async function beginRun(request: RunRequest, signal: AbortSignal): Promise<Run<unknown>> {
  const { core, job, above, sandbox, workspace } = request;
  const { options, limits, model } = core;
  const { journal } = above;
  const { runId } = job;
  const saved = journal.checkpointOf(runId);
  const past = journal.past.of(runId);

  const { tools, handoffs } = core.equipment();
  const toolbox = await openToolbox(tools);
  const dialect = chooseDialect(options.language, sandbox.policy);
  const shown =
    saved?.shown ?? core.library?.shownTo(core.borrower, job.handedOver?.message || job.task) ?? [];
  const borrowed = core.library?.load(shown) ?? [];
  const pythonTools = [...tools.filter(isPythonTool), ...borrowed];
  if (dialect.language !== 'python' && (core.library || pythonTools.length > 0)) {
    throw new CodewrightError(
      'invalid-option',
      "A registry's tools are Python, so only an agent that writes Python can have them.",
    );
  }
  const setting = {
    dialect,
    sandbox,
    toolbox,
    pythonTools,
    instructions: options.instructions,
    isSmallModel: model.small,
  };
  const outputOption = job.output ?? saved?.output;
  const output = outputOption && (await loadSchema(outputOption, 'input'));

  if (saved) workspace.takeUp(saved);
  const { history: entries, ...state } = saved ?? {
    ...(await firstCheckpoint(request, setting, output)),
    shown,
  };
  workspace.prepare(sandbox, tools, runId);

  const history = new History(entries);
  const origin = { runId, ...(above.runId !== undefined && { parentId: above.runId }) };
  let kept = saved;
  let lastSaved = performance.now();
  const finished = past?.cells.flatMap(({ result }) => result?.files ?? []) ?? [];
  const run: Run<unknown> = {
    runId,
    name: options.name,
    model,
    dialect,
    sandbox,
    workspace,
    limits,
    opening: openingMessages(setting),
    toolNames: [...toolbox.keys(), ...pythonTools.map(({ name }) => name)],
    library: core.library
      ? {
          define: { key: runId, tools: borrowed.map(definitionOf), active: core.library.active() },
          onUse: core.library.logUse,
        }
      : {},
    handoffs,
    outputOption,
    caller: callerFor(request),
    past,
    signal,
    isInterrupted: () => request.signal.aborted,
    emit: (event) => void journal.emit(origin, event),
    saveCheckpoint({ onlyTime = false } = {}) {
      state.elapsedMs += performance.now() - lastSaved;
      lastSaved = performance.now();
      if (!journal.storage) return;
      kept =
        onlyTime && kept
          ? { ...kept, elapsedMs: state.elapsedMs }
          : { ...state, history: history.entries };
      journal.saveCheckpoint(runId, kept);
    },
    checkAnswer: async (value) => output?.check(value) ?? { value },
    history,
    state,
    files: new Map(finished.map((file) => [file.name, file])),
    isLost: false,
  };

  if (!saved) run.saveCheckpoint();
  const about = {
    task: state.task,
    model: model.name,
    backend: sandbox.backend,
    agent: options.name,
  };
  run.emit({ type: 'run-start', ...about, ...(saved && { resumed: true }) });
  if (saved) await rebuildKernel(run);
  lastSaved = performance.now();
  return run;
}

async function firstCheckpoint(
  { job, above, sandbox, workspace, earlier }: RunRequest,
  setting: Setting,
  output: Schema | undefined,
): Promise<Omit<Checkpoint, 'shown'>> {
  const { task, handedOver } = job;
  const files = await loadFiles(job.files ?? [], sandbox.limits.diskMb * 2 ** 20);
  const { history, note, leftFiles = [] } = handedOver ?? earlier;
  workspace.stage(leftFiles, files);
  above.journal.saveFiles(job.runId, 'input', [...leftFiles, ...files]);

  const text = [note, describeTask({ task, files, output }, setting)].filter(Boolean).join('\n\n');
  return {
    task,
    output: output?.json,
    seed: workspace.seed,
    earlierRuns: [...workspace.runIds],
    history: [...history, { kind: 'task', text }],
    steps: 0,
    cells: 0,
    takesProse: false,
    lastStep: '',
    elapsedMs: 0,
  };
}

function callerFor({ core: { options, limits }, job: { runId }, above }: RunRequest): Caller {
  const { journal, accounts } = above;
  if (accounts.length >= MAX_DEPTH) {
    throw new CodewrightError(
      'limit-exceeded',
      `Runs may be nested ${MAX_DEPTH} deep. Do this one yourself.`,
    );
  }
  const usage = { ...(journal.past.of(runId)?.usage ?? noUsage()) };
  return {
    journal,
    runId,
    accounts: [{ usage, maxTokens: limits.budget.tokens ?? Number.POSITIVE_INFINITY }, ...accounts],
    onApproval: options.onApproval ?? above.onApproval,
    handoffsLeft: Math.min(
      above.handoffsLeft,
      // The default is for the first agent alone.
      Number.isFinite(above.handoffsLeft)
        ? (options.maxHandoffs ?? above.handoffsLeft)
        : limits.maxHandoffs,
    ),
    nested: new Set(),
  };
}
