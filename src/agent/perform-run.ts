import { after, whenAborted } from '../core/timing.js';
import type { Model } from '../models/model.js';
import { loadFiles } from '../sandbox/kernel-files.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import type { ApprovalHandler } from '../sandbox/tool-calls.js';
import { loadSchema } from '../tools/schema.js';
import { openToolbox } from '../tools/toolbox.js';
import { chooseDialect } from './dialects/choose-dialect.js';
import type { Ending, EventBody } from './events.js';
import { loop } from './loop.js';
import type { AgentOptions, RunLimits, RunOptions } from './options.js';
import { describeTask, openingMessages } from './prompt.js';
import type { Run } from './run.js';
import type { Workspace } from './workspace.js';

/** A task, and the parts of an agent that work on it. */
export interface RunRequest<Answer> extends Pick<RunOptions<Answer>, 'files' | 'output'> {
  task: string;
  runId: string;
  agent: AgentOptions;
  limits: RunLimits;
  model: Model;
  sandbox: Sandbox;
  workspace: Workspace;
  signal: AbortSignal;
  emit(event: EventBody<Answer>): void;
}

/** Sets a run up, drives the loop within the time budget, and ends with `run-end`. */
export async function performRun<Answer>(request: RunRequest<Answer>): Promise<void> {
  const { runId, workspace, limits, signal, emit } = request;
  const stop = new AbortController();
  const outOfTime = new Error('the time budget is spent');
  const watchers = [
    whenAborted(signal, () => stop.abort(signal.reason)),
    after(limits.budget.timeMs ?? Number.POSITIVE_INFINITY, () => stop.abort(outOfTime)),
  ];

  try {
    const run = await beginRun({ ...request, signal: stop.signal });
    const ending = await loop(run).catch((error: unknown): Ending<Answer> => {
      signal.throwIfAborted();
      if (stop.signal.reason === outOfTime) return { status: 'budget' };
      throw error;
    });
    const files = await workspace.collect([...run.files.values()]);
    emit({
      type: 'run-end',
      result: { runId, ...ending, steps: run.steps, usage: run.usage, files },
    });
  } finally {
    for (const watcher of watchers) watcher.cancel();
  }
}

async function beginRun<Answer>(request: RunRequest<Answer>): Promise<Run<Answer>> {
  const { task, runId, agent, limits, model, sandbox, workspace, signal, emit } = request;
  const { tools = [], instructions, onApproval } = agent;
  const dialect = chooseDialect(agent.language, sandbox.policy);
  const toolbox = await openToolbox(tools);
  const output = request.output && (await loadSchema(request.output, 'input'));
  const files = await loadFiles(request.files ?? [], sandbox.limits.diskMb * 2 ** 20);

  const askApproval: ApprovalHandler | undefined =
    onApproval &&
    ((call) => {
      emit({ type: 'approval-request', ...call });
      return onApproval(call);
    });
  workspace.prepare(sandbox, { tools, onApproval: askApproval }, files);
  const setting = { dialect, sandbox, toolbox, instructions, isSmallModel: model.small };
  workspace.history.add('task', describeTask({ task, files, output }, setting));
  emit({ type: 'run-start', task, model: model.name, backend: sandbox.backend, agent: agent.name });

  return {
    runId,
    model,
    dialect,
    sandbox,
    workspace,
    limits,
    signal,
    emit,
    opening: openingMessages(setting),
    toolNames: [...toolbox.keys()],
    hasOutputSchema: output !== undefined,
    // With no schema to infer it from, `Answer` is `unknown`.
    checkAnswer: async (value) => output?.check(value) ?? { value: value as Answer },
    steps: 0,
    usage: { inputTokens: 0, outputTokens: 0, totalTokens: 0 },
    files: new Map(),
  };
}
