/** Beginning an agent's run, or taking it up again, and putting its kernel away afterwards. */
import { randomInt } from 'node:crypto';
import type { Sandbox } from '../backends/sandbox.js';
import { after } from '../core/timing.js';
import type { FileInfo } from '../kernel/cell-result.js';
import { loadFiles, mediaTypeOf, type OutputFile, withTypeableNames } from '../kernel/files.js';
import type { Ending, RunResult } from '../runs/events.js';
import type { Run } from '../runs/run.js';
import type { StoredState } from '../runs/storage.js';
import { definitionOf } from '../tools/tool.js';
import { AgentKernel, headOf, type KernelUser } from './agent-kernel.js';
import { historyOf, STOPPED } from './conversations.js';
import { describeAwakening, describeEarlierWork } from './observation.js';
import { likelyPictures, realPictures } from './pictures.js';
import { describeTask } from './prompt.js';
import {
  partsOf,
  pointAfter,
  type Restored,
  type RestorePoint,
  restorePointOf,
} from './restore-point.js';
import { type AgentParts, callingOf, type Setup, setUp } from './setup.js';
import { beginningOf, Steps } from './steps.js';
import type { Job } from './team.js';
import { rescueTemporaryFiles } from './temporary-files.js';

const MAX_ATTACHED_PICTURES = 20;

/** One run of an agent, as the loop has it. */
export interface AgentRun {
  readonly run: Run;
  readonly job: Job;
  readonly setup: Setup;
  readonly steps: Steps;
  readonly kernel: AgentKernel;
  /** Those that it has made or changed. */
  readonly files: Map<string, FileInfo>;
  /** The latest of its own saved states that is wanted. */
  restorePoint(isWanted?: (state: StoredState) => boolean): RestorePoint;
  /** It was resumed with no saved state, so a cell that was cut off cannot be run again. */
  hasLostVariables: boolean;
}

/** A job, and all that works on it. */
interface JobRequest {
  parts: AgentParts;
  run: Run;
  job: Job;
  sandbox: Sandbox;
}

/** Has the loop work on a job within its time budget, from wherever the journal has got to. */
export async function performJob(
  request: JobRequest,
  loop: (agentRun: AgentRun) => Promise<Ending<unknown>>,
): Promise<RunResult> {
  const { run, job, parts } = request;
  const { agentRun, turn, isResumed, recordBeginning } = await prepare(request);
  const { steps, kernel } = agentRun;
  const outOfTime = new Error('the time budget is spent');
  let deadline: { cancel(): void } | undefined;
  let hasBegun = false;

  try {
    recordBeginning();
    hasBegun = true;
    await turn?.save(steps.history.ownEntries);
    if (!run.parent && run.journal.writer?.flush) {
      // Whoever hears that it has started may ask another process for it.
      run.commit();
      await run.journal.writer.flush();
    }
    run.emit({
      type: 'run-start',
      task: steps.beginning.task,
      model: parts.model.name,
      backend: request.sandbox.backend,
      agent: parts.options.name,
      ...(isResumed && { resumed: true }),
    });

    const { timeMs = Number.POSITIVE_INFINITY } = parts.limits.budget;
    deadline = after(timeMs - steps.progress.elapsedMs, () => run.stop(outOfTime));
    const ending = await loop(agentRun).catch((error: unknown): Ending<unknown> => {
      run.throwIfInterrupted();
      if (run.signal.reason === outOfTime) return { status: 'budget' };
      throw error;
    });

    await run.written;
    const rescued =
      ending.status === 'answered' ? await rescueTemporaryFiles(kernel, ending.answer) : undefined;
    for (const file of rescued?.values() ?? []) agentRun.files.set(file.name, file);
    await run.written;
    const files =
      ending.status === 'paused'
        ? await storedFilesOf(agentRun)
        : await kernel.collect([...agentRun.files.values()]);
    const changes = ending.status === 'paused' ? undefined : await kernel.changes();
    const usage = { ...run.usage };
    const leftOut = [...(run.state?.leftOut ?? [])]
      .filter(([name]) => !rescued?.has(name) && !agentRun.files.has(name))
      .map(([name, reason]) => ({ name, reason }));
    return {
      runId: run.id,
      ...ending,
      steps: steps.progress.steps,
      usage,
      files,
      ...(leftOut.length > 0 && { leftOut }),
      ...(changes && { changes }),
    };
  } finally {
    deadline?.cancel();
    await run.settle();
    const isWanted = kernel.cell || job.conversation !== undefined;
    if (isWanted && (await kernel.settle(run.signal))) {
      parts.idleKernels.keep(run.id, job.conversation, kernel);
    } else await kernel.close();

    if (hasBegun) {
      if (run.isInterrupted) steps.history.add(STOPPED.kind, STOPPED.text);
      steps.record({ isLast: true });
      await turn?.save(steps.history.ownEntries);
    }
  }
}

/** Finds out all that the run needs, and has its kernel ready or starting. It has yet to begin. */
async function prepare(request: JobRequest) {
  const { parts, run, sandbox } = request;
  const { storage, reader } = run.journal;
  const saved = beginningOf(run);
  const isResumed = saved !== undefined;
  const job = { ...request.job, output: request.job.output ?? saved?.output };
  const setup = await setUp({ ...request, job }, saved?.shown);
  const { output, shown } = setup;
  const beginning = saved ?? {
    task: job.task,
    output: output?.json,
    seed: randomInt(2 ** 32),
    shown,
  };
  const given = await filesToGive(request, isResumed);
  const asked = { task: job.task, files: given, output };
  const task = isResumed ? '' : await describeTask(asked, setup, callingOf(setup), run.signal);

  const turn = run.parent
    ? undefined
    : await parts.conversations.place(job, run.journal, isResumed, setup.dialect);
  const earlier = turn?.earlier ?? [];
  const restorePoint: AgentRun['restorePoint'] = (isWanted) => {
    if (!reader) throw new Error('only a stored run has a state to go back to');
    const before = async () => (storage ? partsOf(storage, earlier) : []);
    return restorePointOf({ reader, runId: run.id }, before, isWanted);
  };
  const point = saved
    ? restorePoint(({ kind }) => kind !== 'pause' && kind !== 'stop')
    : storage && (await pointAfter(storage, earlier));

  const keepsStates = run.journal.canPause || job.conversation !== undefined || job.from;
  const chunks = keepsStates ? run.journal.writer?.chunksFor(run.id) : undefined;
  const user = {
    run,
    sandbox,
    tools: setup.tools,
    runTools: job.tools ?? [],
    seed: beginning.seed,
    chunks,
    listsVariables: run.journal.canPause && job.conversation !== undefined,
  };
  const { kernel, restored } = await openKernel(request, user, point, restorePoint);

  const remembered = parts.limits.maxHistoryTokens === 0 ? [] : earlier;
  const before = job.handedOver?.history ?? historyOf(remembered);
  const steps = new Steps(run, beginning, before);
  if (saved) {
    const news = [steps.progress.untold, restored && describeAwakening(restored)];
    steps.progress.untold = news.filter(Boolean).join(' ');
  } else {
    const note = job.handedOver?.note ?? (restored && describeEarlierWork(restored, sandbox));
    const attached = given.map((file) => ({
      ...file,
      size: file.data.length,
      mediaType: mediaTypeOf(file.name),
    }));
    const pictures = setup.showsImages
      ? realPictures(likelyPictures(attached, MAX_ATTACHED_PICTURES))
      : [];
    steps.history.add('task', [note, task].filter(Boolean).join('\n\n'), { pictures });
  }

  function recordBeginning(): void {
    const last = earlier.at(-1);
    if (!isResumed) {
      run.record('beginning', beginning);
      // For an export, which must run when the registry has moved on.
      if (setup.pythonTools.length > 0)
        run.record('python-tools', setup.pythonTools.map(definitionOf));
      if (last) run.write((writer) => writer.setFollows({ runId: last.runId, step: last.step }));
      run.write((writer) => writer.addFiles(run.id, 'input', given));
      kernel.upload(given, job.handedOver?.changes);
    } else if (point?.state?.kind === 'start' && kernel.state) {
      run.write((writer) => writer.addState(run.id, { kind: 'cell', cell: 0 }, kernel.state));
    }
    steps.record();
    // Before the turn is saved, so that no turn is ever without its run.
    if (job.conversation !== undefined) run.commit();
  }

  const files = new Map(run.state?.files);
  const hasLostVariables = isResumed && restored?.lostBut !== undefined;
  const agentRun = { run, job, setup, steps, kernel, files, restorePoint, hasLostVariables };
  return { agentRun, turn, isResumed, recordBeginning };
}

/** A nested run is given its files each time, so one whose store could not keep them has them back. */
async function filesToGive({ run, job, sandbox }: JobRequest, hasBegun: boolean) {
  const stored = hasBegun ? run.journal.reader?.fileNames(run.id) : [];
  if (stored?.some(({ slot }) => slot === 'input')) return [];

  const loaded = await loadFiles(job.files ?? [], sandbox.limits.diskMb * 2 ** 20);
  // Code that came before a handoff has used the names as they are.
  const files = job.handedOver ? loaded : withTypeableNames(loaded);
  if (hasBegun && files.length > 0) {
    run.write((writer) => writer.addFiles(run.id, 'input', files));
    run.commit();
  }
  return files;
}

/** A kernel that is at that point: one that was kept, or else a new one. */
async function openKernel(
  { parts: { idleKernels }, run, job }: JobRequest,
  user: KernelUser,
  point: RestorePoint | undefined,
  ownPoint: AgentRun['restorePoint'],
): Promise<{ kernel: AgentKernel; restored?: Restored }> {
  const head = point && (await headOf(point));
  const isOwn = point?.runId === run.id;
  const pause = isOwn ? await headOf(ownPoint(({ kind }) => kind === 'pause')) : undefined;
  const kept =
    point &&
    idleKernels.take(point.runId, job.conversation, (idle) => {
      // A kernel keeps the tools that it was opened with, which may be bound to another user.
      const [had, has] = [idle.user.runTools, user.runTools];
      if (had.length !== has.length || had.some((each) => !has.includes(each))) return false;
      if (!idle.cell) return idle.isAt(head);
      // Another process may have resumed the run since, or the kernel may have died.
      const isSame = isOwn && idle.cell.waitsFor(run);
      const hasDied = idle.cell.ended && idle.cell.ended.state !== 'kept';
      return isSame && !hasDied && idle.isAt(pause);
    });
  const kernel = kept ?? new AgentKernel(user);
  kernel.user = user;
  if (!point) kernel.start();
  if (!point || kernel.cell) return { kernel };

  try {
    // Its saved state is loaded again, over the workspace as that is now.
    const isBehind = kept && (await (await kernel.ready(run.signal)).isBehind());
    if (kept && !isBehind) return { kernel, restored: await kernel.wake(run.signal) };
    // It may hold the paths that the new one is to have.
    await idleKernels.close(run.id);
    return { kernel, restored: await kernel.restore(point, run.signal, job.handedOver?.changes) };
  } catch (error) {
    await kernel.close();
    throw error;
  }
}

/** A paused run's kernel is in mid-cell, or gone. The store has its files as they are there. */
async function storedFilesOf({ run, files }: AgentRun): Promise<OutputFile[]> {
  const { reader } = run.journal;
  run.commit();
  const made = reader?.fileNames(run.id).filter(({ slot }) => slot !== 'input') ?? [];
  const cells = [...(run.state?.cells.values() ?? [])];
  const open = cells.filter(({ result }) => !result).map(({ number }) => String(number));
  const names = made.filter(({ name, slot }) => files.has(name) || open.includes(slot));

  const read = [...new Set(names.map(({ name }) => name))].map(async (name) => {
    const data = (await reader?.file(name, { part: run.id }))?.data;
    return data ? [{ name, size: data.length, mediaType: mediaTypeOf(name), data }] : [];
  });
  return (await Promise.all(read)).flat();
}
