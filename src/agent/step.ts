/** The two halves of a step: the model's reply, and running its code. */

import type { CodeBlock } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import type { Reply } from '../models/model.js';
import { isOverBudget } from '../runs/caller.js';
import { journalledReply } from '../runs/journalled-reply.js';
import { hintFor } from './hints.js';
import type { StepReport } from './observation.js';
import type { Run } from './run.js';
import { runCell } from './run-cell.js';

/** The next step's reply, from the journal or else from the model, or why there is to be none. */
export async function nextReply(run: Run<unknown>): Promise<Reply | 'step-limit' | 'budget'> {
  const { state, history, caller } = run;
  const journalled = caller.journal.state.of(run.runId)?.replies.get(state.steps + 1);
  if (journalled) {
    state.steps += 1;
    return journalled;
  }

  if (state.untold) history.add('observation', state.untold);
  state.untold = '';
  run.record();
  if (state.steps >= run.limits.maxSteps) return 'step-limit';
  if (isOverBudget(caller)) return 'budget';

  const reply = await askModel(run, state.steps + 1);
  state.steps += 1;
  return reply;
}

/** Shrinks the history for as long as the model finds it too long. */
async function askModel(run: Run<unknown>, step: number): Promise<Reply> {
  const { model, opening, history, signal } = run;
  const { emit } = run.log;
  const { accounts } = run.caller;
  for (;;) {
    signal.throwIfAborted();
    try {
      const messages = [...opening, ...history.toMessages()];
      return await journalledReply(model, { step, messages, signal, accounts, emit });
    } catch (error) {
      const isTooLong = error instanceof CodewrightError && error.code === 'model-context';
      if (!isTooLong || !history.shrink()) throw error;
    }
  }
}

/** Runs a reply's blocks in order, until one fails, answers or has to wait. */
export async function runBlocks(run: Run<unknown>, blocks: CodeBlock[]): Promise<StepReport> {
  const { sandbox, toolNames } = run;
  const report: StepReport = { results: [], calls: [], blocksSkipped: 0, hint: undefined };

  for (const block of blocks) {
    const { result, calls, approvals } = await runCell(run, block);
    for (const file of result.files) run.files.set(file.name, file);
    report.results.push(result);
    report.calls = calls;
    if (approvals) return { ...report, approvals, hint: undefined };
    if (result.answer) return { ...report, hint: undefined };
    report.hint = hintFor({ ...block, result, sandbox, toolNames }) ?? report.hint;
    if (result.status !== 'ok' || result.state === 'lost') break;
  }
  return { ...report, blocksSkipped: blocks.length - report.results.length };
}
