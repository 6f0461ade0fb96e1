import { randomInt } from 'node:crypto';
import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import { after, LinkedStop } from '../core/timing.js';
import { loadFiles, type OutputFile } from '../kernel/kernel-files.js';
import { mediaTypeOf } from '../kernel/media-type.js';
import { noUsage } from '../models/model.js';
import type { Caller } from '../runs/caller.js';
import type { Ending, RunResult } from '../runs/events.js';
import { OrderedLog } from '../runs/journal.js';
import { definitionOf, isPythonTool } from '../tools/python-tool.js';
import { loadSchema } from '../tools/schema.js';
import { openToolbox } from '../tools/toolbox.js';
import type { AgentCore } from './agent-core.js';
import { fitHistory, STOPPED } from './conversations.js';
import { chooseDialect } from './dialects/choose-dialect.js';
import { History } from './history.js';
import { loop } from './loop.js';
import { describeAwakening, describeEarlierWork } from './observation.js';
import { describeTask, openingMessages } from './prompt.js';
import { partsOf, pointAfter, type RestorePoint, restorePointOf } from './restore-point.js';
import type { Run } from './run.js';
import {
  type Beginning,
  beginning,
  NO_PROGRESS,
  type StepRecord,
  stepsListOf,
  stepsOf,
} from './steps.js';
import type { Job } from './team/specialist.js';
import { type Awakening, type Tenant, Workspace } from './workspace.js';

const MAX_DEPTH = 32;

/** A job, and all that works on it. */
export interface RunRequest {
  core: AgentCore;
  job: Job;
  above: Caller;
  sandbox: Sandbox;
  signal: AbortSignal;
}

/** Sets a run up, or takes it up again, and drives the loop within the time budget. */
export async function performRun(request: RunRequest): Promise<RunResult> {
  const { signal, core, job } = request;
  const stop = new LinkedStop(signal);
  const outOfTime = new Error('the time budget is spent');
  let deadline: { cancel(): void } | undefined;
  const run = await prepareRun(request, stop.signal).catch((error: unknown) => {
    stop.unlink();
    throw error;
  });
  const { workspace, log } = run;

  try {
    await run.begin();
    const leftMs = (run.limits.budget.timeMs ?? Number.POSITIVE_INFINITY) - run.state.elapsedMs;
    deadline = after(leftMs, () => stop.abort(outOfTime));

    const ending = await loop(run).catch((error: unknown): Ending<unknown> => {
      signal.throwIfAborted();
      if (stop.signal.reason === outOfTime) return { status: 'budget' };
      throw error;
    });
    await log.settled;
    const files =
      ending.status === 'paused'
        ? storedFilesOf(run)
        : await workspace.collect([...run.files.values()]);
    const usage = { ...(run.caller.accounts[0]?.usage ?? noUsage()) };
    return { runId: run.runId, ...ending, steps: run.state.steps, usage, files };
  } finally {
    stop.unlink();
    deadline?.cancel();
    await Promise.allSettled([...run.caller.nested, log.settled]);

    const isWanted = workspace.cell || job.conversation !== undefined;
    if (isWanted && (await workspace.settle(signal))) {
      core.idleKernels.keep(run.runId, job.conversation, workspace);
    } else await workspace.close();
    await run.end();
  }
}

/** A paused run's kernel is in mid-cell, or gone. The store has its files as they are there. */
function storedFilesOf({ runId, caller, files }: Run<unknown>): OutputFile[] {
  const { reader, storage } = caller.journal;
  storage?.writer.commit();
  const made = reader?.fileNames(runId).filter(({ slot }) => slot !== 'input') ?? [];
  const cells = [...(caller.journal.state.of(runId)?.cells.values() ?? [])];
  const open = cells.filter(({ result }) => !result).map(({ number }) => String(number));
  const names = made.filter(({ name, slot }) => files.has(name) || open.includes(slot));

  return [...new Set(names.map(({ name }) => name))].flatMap((name) => {
    const data = reader?.file(name, { part: runId })?.data;
    return data ? [{ name, size: data.length, mediaType: mediaTypeOf(name), data }] : [];
  });
}

/** Finds out all that the run needs, and has its kernel ready or starting. It writes nothing. */
async function prepareRun(request: RunRequest, signal: AbortSignal) {
  const { core, job, above, sandbox } = request;
  const { options, limits, model } = core;
  const { journal } = above;
  const { runId } = job;
  const archive = journal.storage?.archive;
  const saved = journal.reader?.checkpoint(runId, beginning);
  const caller = callerFor(request);

  const { tools, handoffs, shown, library, setting } = await equip(request, saved);
  const { dialect, toolbox, pythonTools } = setting;
  const outputOption = job.output ?? saved?.output;
  const output = outputOption && (await loadSchema(outputOption, 'input'));
  const inputs = saved ? [] : await loadFiles(job.files ?? [], sandbox.limits.diskMb * 2 ** 20);
  const begun = saved ?? { task: job.task, output: output?.json, seed: randomInt(2 ** 32), shown };

  const seat =
    above.runId === undefined
      ? await core.conversations.seat(job, journal, saved !== undefined, dialect)
      : undefined;
  const earlier = seat?.earlier ?? [];
  const restorePoint: Run<unknown>['restorePoint'] = (isWanted) => {
    const { reader } = journal;
    if (!archive || !reader) throw new Error('only a stored run has a state to go back to');
    return restorePointOf({ reader, runId }, () => partsOf(archive, earlier), isWanted);
  };

  const origin = { runId, ...(above.runId !== undefined && { parentId: above.runId }) };
  const log = new OrderedLog(journal, origin);
  const keepsStates = journal.canPause || job.conversation !== undefined || job.from !== undefined;
  const chunks = keepsStates ? journal.storage?.writer.chunksFor(runId) : undefined;
  const point = saved
    ? restorePoint(({ kind }) => kind !== 'pause' && kind !== 'stop')
    : archive && pointAfter(archive, earlier);
  const tenant = { runId, sandbox, tools, seed: begun.seed, log, chunks };
  const { workspace, awakening } = await openWorkspace(request, tenant, point, restorePoint);

  const records = saved && journal.reader ? stepsOf(journal.reader, runId) : [];
  const steps = records.filter(({ isLast }) => !isLast);
  const { added: _, isLast: __, ...progress } = steps.at(-1) ?? { ...NO_PROGRESS, added: [] };
  const { elapsedMs, untold } = records.at(-1) ?? NO_PROGRESS;
  const state = { ...progress, elapsedMs, untold };

  const before = job.handedOver?.history ?? fitHistory(earlier, limits.maxHistoryTokens);
  const history = new History([...before, ...steps.flatMap(({ added }) => added)]);
  let recorded = saved ? history.ownEntries.length : 0;
  if (saved) {
    state.untold = [untold, awakening && describeAwakening(awakening)].filter(Boolean).join(' ');
  } else {
    const note = job.handedOver?.note ?? (awakening && describeEarlierWork(awakening));
    const task = describeTask({ task: job.task, files: inputs, output }, setting);
    history.add('task', [note, task].filter(Boolean).join('\n\n'));
  }

  let recordedAt = performance.now();
  const record = (more?: Pick<StepRecord, 'isLast'>) => {
    const added = history.ownEntries.slice(recorded);
    recorded += added.length;
    state.elapsedMs += performance.now() - recordedAt;
    recordedAt = performance.now();
    const step: StepRecord = { ...state, added, ...more };
    log.write((writer) => writer.addToList(stepsListOf(runId), step));
  };

  let hasBegun = false;
  const run: Run<unknown> & { begin(): Promise<void>; end(): Promise<void> } = {
    runId,
    name: options.name,
    conversation: job.conversation,
    model,
    dialect,
    sandbox,
    workspace,
    limits,
    beginning: begun,
    opening: openingMessages(setting),
    toolbox,
    toolNames: [...toolbox.keys(), ...pythonTools.map(({ name }) => name)],
    library,
    handoffs,
    outputOption,
    caller,
    signal,
    isInterrupted: () => request.signal.aborted,
    log,
    record: () => history.ownEntries.length > recorded && record(),
    restorePoint,
    checkAnswer: async (value) => output?.check(value) ?? { value },
    history,
    state,
    files: new Map(journal.state.of(runId)?.files),
    hasLostVariables: saved !== undefined && awakening?.lostBut !== undefined,

    async begin() {
      const writer = journal.storage?.writer;
      const last = earlier.at(-1);
      if (!saved) {
        writer?.setCheckpoint(runId, begun);
        if (last) writer?.setFollows({ runId: last.runId, step: last.step });
        writer?.addFiles(runId, 'input', inputs);
        workspace.upload(inputs);
      } else if (point?.state?.kind === 'start' && workspace.state) {
        writer?.addState(runId, { kind: 'cell', cell: 0 }, workspace.state);
      }
      record();
      // Before the turn is saved, so that no turn is ever without its run.
      if (job.conversation !== undefined) writer?.commit();
      hasBegun = true;
      await seat?.save(history.ownEntries);

      const about = { task: begun.task, model: model.name, backend: sandbox.backend };
      log.emit({
        type: 'run-start',
        ...about,
        agent: options.name,
        ...(saved && { resumed: true }),
      });
    },

    async end() {
      if (!hasBegun) return;
      if (request.signal.aborted) history.add(STOPPED.kind, STOPPED.text);
      record({ isLast: true });
      await seat?.save(history.ownEntries);
    },
  };
  return run;
}

/** The tools of a run, and what its prompt is written from. */
async function equip({ core, job, sandbox }: RunRequest, saved: Beginning | undefined) {
  const { options, model } = core;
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
  const library = core.library
    ? {
        define: {
          key: job.runId,
          tools: borrowed.map(definitionOf),
          active: core.library.active(),
        },
        onUse: core.library.logUse,
      }
    : {};
  return { tools, handoffs, shown, library, setting };
}

/** A kernel that is at that point: one that was kept, or else a new one. */
async function openWorkspace(
  { core: { idleKernels }, job, above: { journal }, signal }: RunRequest,
  tenant: Tenant,
  point: RestorePoint | undefined,
  ownPoint: Run<unknown>['restorePoint'],
): Promise<{ workspace: Workspace; awakening?: Awakening }> {
  const { runId, conversation } = job;
  const kept =
    point &&
    idleKernels.take(point.runId, conversation, (idle) => {
      if (!idle.cell) return idle.isAt(point);
      // Another process may have resumed the run since, or the kernel may have died.
      const isSame = point.runId === runId && idle.cell.epoch === journal.state.of(runId)?.epoch;
      const hasDied = idle.cell.ended && idle.cell.ended.state !== 'kept';
      return isSame && !hasDied && idle.isAt(ownPoint(({ kind }) => kind === 'pause'));
    });
  const workspace = kept ?? new Workspace(tenant);
  workspace.admit(tenant);
  if (!point) workspace.start();
  if (!point || workspace.cell) return { workspace };

  try {
    if (kept) return { workspace, awakening: await workspace.wake(signal) };
    // It may hold the paths that the new one is to have.
    await idleKernels.close(runId);
    const restoring =
      point.runId === runId
        ? workspace.restore(point, signal)
        : workspace.restoreMeanwhile(point, signal);
    return { workspace, awakening: await restoring };
  } catch (error) {
    await workspace.close();
    throw error;
  }
}

function callerFor({ core: { options, limits }, job: { runId }, above }: RunRequest): Caller {
  const { journal, accounts } = above;
  if (accounts.length >= MAX_DEPTH) {
    throw new CodewrightError(
      'limit-exceeded',
      `Runs may be nested ${MAX_DEPTH} deep. Do this one yourself.`,
    );
  }
  const usage = { ...(journal.state.of(runId)?.usage ?? noUsage()) };
  return {
    journal,
    runId,
    accounts: [{ usage, maxTokens: limits.budget.tokens ?? Number.POSITIVE_INFINITY }, ...accounts],
    onApproval: options.onApproval ?? above.onApproval,
    context: above.context,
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
