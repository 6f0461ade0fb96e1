/** The agent's loop, and below it the three things that a step may do. */
import type { CodeBlock } from '../code/extract-code.js';
import { actionOf, blocksOf, proseOf, unfencedBlocksOf } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import { clip } from '../core/text.js';
import { isRecord } from '../core/values.js';
import type { Message, Reply } from '../models/model.js';
import { digestOf } from '../runs/call-ids.js';
import type { Ending } from '../runs/events.js';
import { type Checked, describeIssues } from '../tools/schema.js';
import type { AgentRun } from './agent-run.js';
import { hintFor } from './hints.js';
import {
  explainMissingFence,
  explainUnusable,
  observe,
  REPEAT_WARNING,
  remindOfFormat,
  type StepReport,
} from './observation.js';
import { likelyPictures, realPictures } from './pictures.js';
import { openingMessages } from './prompt.js';
import { runCell } from './run-cell.js';
import { type Delegate, handoffName } from './team.js';

// A reply that was cut off is often one line repeated, which a model would go on copying.
const UNUSABLE_REPLY_CHARS = 300;

/** The agent: ask the model, run its code, show it what happened, until it answers. */
export async function loop(agent: AgentRun): Promise<Ending<unknown>> {
  const { dialect, output, limits } = agent.setup;
  const { history, progress } = agent.steps;
  const { maxObservationChars } = limits;
  const opening = openingMessages(agent.setup);
  const check = async (value: unknown): Promise<Checked<unknown>> =>
    output?.check(value) ?? { value };

  for (;;) {
    const reply = await nextReply(agent, opening);
    if (typeof reply === 'string') return { status: reply };

    const prose = proseOf(reply.text, dialect.language);
    if (reply.finish !== 'complete' || prose === '') {
      history.add('reply', clip(prose, UNUSABLE_REPLY_CHARS) || '(empty)');
      history.add('observation', explainUnusable(reply.finish, dialect));
      continue;
    }
    history.add('reply', actionOf(reply.text, dialect.language));

    const fenced = blocksOf(reply.text, dialect.language);
    const blocks = fenced.length > 0 ? fenced : unfencedBlocksOf(prose, dialect.language);
    if (blocks.length === 0) {
      if (progress.takesProse && !output) return { status: 'answered', answer: prose };
      history.add('observation', remindOfFormat(dialect));
      progress.takesProse = true;
      continue;
    }

    const report = await runBlocks(agent, blocks);
    const observation = observe(report, maxObservationChars, dialect);
    const thisStep = digestOf([blocks, observation.replace(/<cell \d+>/g, '')]);
    history.add('observation', observation, await picturesOf(agent, report));
    if (fenced.length === 0 && report.results[0]?.error) {
      history.add('observation', explainMissingFence(dialect));
    }
    if (thisStep === progress.lastStep) history.add('observation', REPEAT_WARNING);
    Object.assign(progress, { lastStep: thisStep, takesProse: true });

    agent.run.signal.throwIfAborted();
    if (report.approvals) return { status: 'paused', approvals: report.approvals };
    const handoff = handoffIn(report, agent.setup.handoffs);
    if (handoff) return handOff(agent, handoff);
    const given = report.results.at(-1)?.answer;
    if (!given) continue;

    const checked = await check(given.value);
    if (!checked.issues) {
      const shown = clip(dialect.toLiteral(given.value), maxObservationChars);
      history.add('observation', `You answered: ${shown}`);
      return { status: 'answered', answer: checked.value };
    }
    const issues = clip(describeIssues(checked.issues), maxObservationChars);
    history.add(
      'observation',
      `That answer has the wrong shape: ${issues}. Call final_answer again.`,
    );
  }
}

/** The next step's reply, from the journal or else from the model, or why there is to be none. */
async function nextReply(
  { run, steps, setup }: AgentRun,
  opening: Message[],
): Promise<Reply | 'step-limit' | 'budget'> {
  const { history, progress } = steps;
  const step = progress.steps + 1;
  let reply = run.replyAt(step);

  if (!reply) {
    if (progress.untold) history.add('observation', progress.untold);
    progress.untold = '';
    steps.recordAdded();
    if (step > setup.limits.maxSteps) return 'step-limit';
    if (run.isOverBudget) return 'budget';
  }
  // The history shrinks for as long as the model finds it too long.
  while (!reply) {
    run.signal.throwIfAborted();
    try {
      reply = await run.askModel(setup.model, step, [...opening, ...history.toMessages()]);
    } catch (error) {
      const isTooLong = error instanceof CodewrightError && error.code === 'model-context';
      if (!isTooLong || !history.shrink()) throw error;
    }
  }
  progress.steps = step;
  return reply;
}

/** Runs a reply's blocks in order, until one fails, answers or has to wait. */
async function runBlocks(agent: AgentRun, blocks: CodeBlock[]): Promise<StepReport> {
  const { sandbox, toolbox, pythonTools } = agent.setup;
  const toolNames = [...toolbox.keys(), ...pythonTools.map(({ name }) => name)];
  const report: StepReport = { results: [], calls: [], blocksSkipped: 0, hint: undefined };

  for (const block of blocks) {
    const { result, calls, approvals } = await runCell(agent, block);
    for (const file of result.files) agent.files.set(file.name, file);
    report.results.push(result);
    report.calls = calls;
    if (approvals) return { ...report, approvals, hint: undefined };
    if (result.answer) return { ...report, hint: undefined };
    report.hint = hintFor({ ...block, result, sandbox, toolNames }) ?? report.hint;
    if (result.status !== 'ok' || result.state === 'lost') break;
  }
  return { ...report, blocksSkipped: blocks.length - report.results.length };
}

/** The last few pictures that a step made, if the model is to be shown them. */
async function picturesOf({ run, setup, kernel }: AgentRun, { results }: StepReport) {
  if (!setup.limits.images || run.signal.aborted) return [];
  const made = results.flatMap(({ files }) => files);
  return realPictures(await kernel.collect(likelyPictures(made)));
}

/** A call by which code has passed its task on. */
interface Handoff {
  id: string;
  target: Delegate;
  message: string;
}

/** The handoff that ended a step's last cell, if one did. */
function handoffIn({ results, calls }: StepReport, targets: readonly Delegate[]) {
  if (results.at(-1)?.answer?.value !== null) return undefined;
  for (const { call, result } of calls) {
    const target = targets.find((each) => handoffName(each) === call.tool);
    const message = String((isRecord(call.input) && call.input.message) || '');
    if (target && result && !('error' in result)) return { id: call.id, target, message };
  }
  return undefined;
}

/** Runs the other agent on the history and files so far. Its ending is this run's. */
async function handOff(agent: AgentRun, { id, target, message }: Handoff) {
  const { run, setup, kernel } = agent;
  const { history, progress, beginning } = agent.steps;
  const to = target.name ?? '';
  await run.written;
  if (!run.journal.state.calls.get(id)?.isHandoff) run.emit({ type: 'handoff', id, to, message });

  const note = [
    `${setup.name ?? 'Another agent'} wrote the replies above, and has handed this over to you, ${to}.`,
    'You have its files, but not its variables or its functions.',
    message && `Its message: ${message}`,
  ];
  const result = await target.performIn(run, {
    runId: id,
    task: beginning.task,
    signals: [run.signal],
    output: agent.job.output,
    files: await kernel.everyFile(),
    handedOver: { history: history.entries, message, note: note.filter(Boolean).join(' ') },
  });
  const { runId: _, usage: __, steps, files, ...ending } = result;

  progress.steps += steps;
  await kernel.put(files);
  for (const file of files) agent.files.set(file.name, file);
  const mark = { kind: 'cell', cell: progress.cells } as const;
  if (files.length > 0) kernel.saveMeanwhile(mark, { slot: 'handoff', changed: files });

  const shown = clip(setup.dialect.toLiteral(ending.answer), setup.limits.maxObservationChars);
  const outcome = ending.status === 'answered' ? `answered: ${shown}` : 'has given no answer.';
  history.add('observation', `${to} took over, and ${outcome}`);
  return ending;
}
