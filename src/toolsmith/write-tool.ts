/**
 * Making a tool, as a run: each of the model's attempts is a step, the checking of it a cell, and
 * registering a tool call. So it nests, pauses and resumes as an agent's run does.
 */
import { abortable } from '../core/timing.js';
import { denialOf } from '../kernel/call-handler.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import { callFromHost } from '../runs/call-gate.js';
import type { Ending, RunResult } from '../runs/events.js';
import { Paused, type Run } from '../runs/run.js';
import { isTrusted } from '../runs/users.js';
import type { Tool } from '../tools/tool.js';
import { feedbackOn, promptFor, readDraft, type ToolRequest, type Written } from './drafting.js';
import type { ToolMaking } from './options.js';
import {
  type Candidate,
  type Draft,
  examine,
  isReport,
  refusalOf,
  register,
  reportOf,
  summarise,
  type ToolReport,
} from './pipeline.js';

/** What is wanted of a toolsmith's run. */
export interface ToolJob extends ToolRequest {
  /** The toolsmith's name. */
  agent: string;
  /** How the run ends, given its last report. Default: with that as its answer. */
  endingOf?(report: ToolReport): Promise<Ending<unknown>>;
}

const REGISTER_TOOL = 'register_tool';

/** Has the model write a tool, and shows it each failure, until one is registered. */
export async function writeTool(run: Run, making: ToolMaking, job: ToolJob): Promise<RunResult> {
  const { backend } = await abortable(making.sandbox(), run.signal);
  const about = { task: job.request, model: making.model().name, backend, agent: job.agent };
  run.emit({ type: 'run-start', ...about, ...(run.state && { resumed: true }) });

  const ending = await attempts(run, making, job).catch((error: unknown): Ending<unknown> => {
    if (error instanceof Paused) return { status: 'paused', approvals: error.approvals };
    throw error;
  });
  return { runId: run.id, ...ending, steps: run.state?.replies ?? 0, usage: run.usage, files: [] };
}

async function attempts(run: Run, making: ToolMaking, job: ToolJob): Promise<Ending<unknown>> {
  if (!isTrusted(run)) {
    const report = {
      ...refusalOf('admin', 'Only an admin may save tools.'),
      status: 'denied' as const,
    };
    return job.endingOf?.(report) ?? { status: 'answered', answer: report };
  }
  const { request, name, tests, replaceTests } = job;
  const model = making.model();
  const origin = { kind: 'model', model: model.name, request } as const;
  const messages = await promptFor(making, job);
  let written: Written = { code: '', tests: [] };

  for (let step = 1; ; step += 1) {
    if (!run.replyAt(step) && run.isOverBudget) return { status: 'budget' };
    const reply =
      run.replyAt(step) ?? (await run.askModel(model, step, { messages: [...messages] }));
    written = await readDraft(making, reply, { name, before: written });

    const draft = { ...written, name: name ?? written.name, tests: [...tests, ...written.tests] };
    const report = await checkAndRegister(run, making, step, { ...draft, replaceTests, origin });
    const isOver =
      ['registered', 'denied'].includes(report.status) ||
      report.errors.some(({ rule }) => rule === 'edited');
    if (isOver || step >= making.maxAttempts) {
      return job.endingOf?.(report) ?? { status: 'answered', answer: report };
    }
    messages.push({ role: 'assistant', content: reply.text || '(empty)' });
    messages.push({ role: 'user', content: feedbackOn(making, report.errors) });
  }
}

/** One draft as the cell of a step, unless the journal has its report. A `problem` refuses it unseen. */
export async function checkAndRegister(
  run: Run,
  making: ToolMaking,
  step: number,
  { problem, ...draft }: Draft & Pick<Written, 'problem'>,
): Promise<ToolReport> {
  const journalled = run.state?.cells.get(step)?.result?.answer?.value;
  if (isReport(journalled)) return journalled;

  run.emit({ type: 'cell-start', step, cell: step, language: 'python', code: draft.code });
  const examined = problem ? refusalOf('reply', problem) : await examine(making, draft, run.signal);
  const report = 'status' in examined ? examined : await registerOnce(run, making, examined);

  const result = cellResultOf(report);
  if (result.stdout) run.emit({ type: 'output', stream: 'stdout', text: result.stdout });
  run.emit({ type: 'cell-end', step, cell: step, result });
  return report;
}

async function registerOnce(run: Run, making: ToolMaking, candidate: Candidate) {
  let failure: { error: unknown } | undefined;
  const tool: Tool = {
    name: REGISTER_TOOL,
    description: '',
    needsApproval: making.needsApproval,
    execute: () =>
      register(making, candidate, run.signal).catch((error: unknown) => {
        failure = { error };
        throw error;
      }),
  };
  const { name, source: code } = candidate.tool;
  const shown = { name, code, tests: candidate.draft.tests };
  const { result, decision } = await callFromHost(run, tool, shown);
  if (failure) throw failure.error;

  if (result && 'output' in result && isReport(result.output)) return result.output;
  const message =
    result && 'error' in result ? result.error : denialOf(REGISTER_TOOL, decision?.reason).message;
  return reportOf(candidate, 'denied', [{ rule: 'approval', message }]);
}

function cellResultOf(report: ToolReport): CellResult {
  const problems = report.errors.map(({ line, message }) =>
    line ? `line ${line}: ${message}` : message,
  );
  const { error, ...failed } = notRun('error', report.status, problems.join('\n'));
  const answer = { value: report };
  if (report.status !== 'registered') return { ...failed, error, answer };
  return { ...failed, status: 'ok', exitCode: 0, stdout: `${summarise(report)}\n`, answer };
}
