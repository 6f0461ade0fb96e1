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
import { type Candidate, type Draft, examineNew, register, reportOf } from './pipeline.js';
import { isReport, refusalOf, summarise, type ToolReport } from './report.js';

/** What is wanted of a toolsmith's run. */
export interface ToolJob extends ToolRequest {
  /** The toolsmith's name. */
  agent: string;
  /** How the run ends, given its last report. Default: with that as its answer. */
  endingOf?(report: ToolReport): Promise<Ending<unknown>>;
  /** What to change in each draft before it is checked. */
  amend?(draft: Draft): Partial<Draft>;
}

const REGISTER_TOOL = 'register_tool';
const ONLY_ADMINS: ToolReport = {
  ...refusalOf('admin', 'Only an admin may save tools.'),
  status: 'denied',
};

/** Has the model write a tool, and shows it each failure, until one is registered. */
export function writeTool(run: Run, making: ToolMaking, job: ToolJob): Promise<RunResult> {
  return asRun(run, making, job, () => attempts(run, making, job));
}

/** Registers a function from a kernel. Its cases are a run's data, so a person must approve. */
export function keepTool(
  run: Run,
  making: ToolMaking,
  { name, code, tests }: Pick<Draft, 'name' | 'code' | 'tests'>,
): Promise<RunResult> {
  const draft: Draft = { name, code, tests, origin: { kind: 'kept' } };
  return asRun(run, making, { agent: 'toolsmith', request: `Keep ${name} as a tool.` }, () =>
    checkAndRegister(run, { ...making, needsApproval: true }, 1, draft),
  );
}

/** `work` gives no report if the budget is spent. */
async function asRun(
  run: Run,
  making: ToolMaking,
  { agent, request, endingOf }: Pick<ToolJob, 'agent' | 'request' | 'endingOf'>,
  work: () => Promise<ToolReport | undefined>,
): Promise<RunResult> {
  const { backend } = await abortable(making.sandbox(), run.signal);
  const about = { task: request, model: making.model().name, backend, agent };
  run.emit({ type: 'run-start', ...about, ...(run.state && { resumed: true }) });

  let ending: Ending<unknown>;
  try {
    const report = isTrusted(run) ? await work() : ONLY_ADMINS;
    ending = report
      ? ((await endingOf?.(report)) ?? { status: 'answered', answer: report })
      : { status: 'budget' };
  } catch (error) {
    if (!(error instanceof Paused)) throw error;
    ending = { status: 'paused', approvals: error.approvals };
  }
  return { runId: run.id, ...ending, steps: run.state?.replies ?? 0, usage: run.usage, files: [] };
}

async function attempts(
  run: Run,
  making: ToolMaking,
  job: ToolJob,
): Promise<ToolReport | undefined> {
  const { request, name, tests, replaceTests } = job;
  const model = making.model();
  const origin = { kind: 'model', model: model.name, request } as const;
  const messages = await promptFor(making, job);
  let written: Written = { code: '', tests: [] };

  for (let step = 1; ; step += 1) {
    if (!run.replyAt(step) && run.isOverBudget) return undefined;
    const reply =
      run.replyAt(step) ?? (await run.askModel(model, step, { messages: [...messages] }));
    written = await readDraft(making, reply, { name, before: written });

    const cases = [...tests, ...written.tests];
    const draft = { ...written, name: name ?? written.name, tests: cases, replaceTests, origin };
    const report = await checkAndRegister(run, making, step, { ...draft, ...job.amend?.(draft) });
    const isOver =
      ['registered', 'denied'].includes(report.status) ||
      report.errors.some(({ rule }) => rule === 'edited');
    if (isOver || step >= making.maxAttempts) return report;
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
  const examined = problem
    ? refusalOf('reply', problem)
    : await examineNew(making, draft, run.signal);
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
