/** The agent's loop, and below it what a step may do: answer in words, run code, or hand off. */
import { type CodeBlock, valuesIn } from '../code/extract-code.js';
import { announcesWork, isLeakedCall } from '../code/markers.js';
import { CodewrightError } from '../core/errors.js';
import { clip } from '../core/text.js';
import { isRecord } from '../core/values.js';
import type { FullReply } from '../models/model.js';
import { digestOf } from '../runs/call-ids.js';
import type { Ending } from '../runs/events.js';
import { describeIssues } from '../tools/schema.js';
import { type Action, type Reading, readActions } from './actions.js';
import type { AgentRun } from './agent-run.js';
import { keepWhole } from './full-output.js';
import { hintFor } from './hints.js';
import { approvedIn } from './live-cell.js';
import { nextReply } from './next-reply.js';
import {
  CONFIRM_OFFER,
  describeApproved,
  explainLeakedCall,
  explainMissingFence,
  explainUnusable,
  explainWrongShape,
  NOT_REACHED,
  observe,
  REPEAT_WARNING,
  remindOfFormat,
  type StepReport,
} from './observation.js';
import { likelyPictures, realPictures } from './pictures.js';
import { runCell } from './run-cell.js';
import { callingOf } from './setup.js';
import { type Delegate, handoffName } from './team.js';

// A reply that was cut off is often one line repeated, which a model would go on copying.
const UNUSABLE_REPLY_CHARS = 300;

// Such a reply may cost all the tokens that one can have.
const MAX_UNUSABLE_IN_A_ROW = 6;

/** Stands in `progress.lastStep` for a reply that ran nothing, and was sent back for that. */
const SENT_BACK = 'sent back';

/** Undefined if the run goes on. */
type Outcome = Ending<unknown> | undefined;

/** The agent: ask the model, run its code, show it what happened, until it answers. */
export async function loop(agent: AgentRun): Promise<Ending<unknown>> {
  const { dialect, model } = agent.setup;
  const { history } = agent.steps;
  let unusable = 0;

  for (;;) {
    const reply = await nextReply(agent);
    if (typeof reply === 'string') return { status: reply };

    const reading = readActions(reply, dialect);
    const { prose, written, actions } = reading;
    if (reply.finish !== 'complete' || (prose === '' && actions.length === 0)) {
      if (++unusable > MAX_UNUSABLE_IN_A_ROW) {
        const message = `${model.name} gave ${unusable} replies in a row that were empty, malformed or cut off. Raise its limit on output tokens, or name another model.`;
        throw new CodewrightError('model-failed', message);
      }
      history.add('reply', clip(written, UNUSABLE_REPLY_CHARS) || '(empty)');
      history.add('observation', explainUnusable(reply, dialect));
      continue;
    }
    unusable = 0;
    history.add('reply', written || '(empty)', nativeFormOf(reply));

    const ending =
      actions.length > 0
        ? await act(agent, reply, actions)
        : await takeProse(agent, reply, reading);
    if (ending) return ending;
  }
}

function nativeFormOf({ calling, commentary, text, calls, echo }: FullReply) {
  const said = [commentary, text].filter(Boolean).join('\n\n').trim();
  return calling && (calls || echo) ? { native: { text: said, calls, echo } } : undefined;
}

/** A reply that runs nothing is the answer, unless the model seems to have meant otherwise. */
async function takeProse(agent: AgentRun, reply: FullReply, reading: Reading): Promise<Outcome> {
  const { output, dialect, sizes, sandbox } = agent.setup;
  const { history, progress } = agent.steps;
  const { prose, isOffer } = reading;

  if (reply.calling === 'tool') {
    const checks = await Promise.all(
      output ? valuesIn(prose).map((value) => output.check(value, sandbox.timeZone)) : [],
    );
    const match = checks.find(({ issues }) => !issues);
    if (match && !match.issues) return { status: 'answered', answer: match.value };

    if (isLeakedCall(prose) && progress.lastStep !== SENT_BACK) {
      Object.assign(progress, { leaksCalls: true, lastStep: SENT_BACK });
      history.add('observation', explainLeakedCall(callingOf(agent.setup, progress), dialect));
      return undefined;
    }
    if (!checks[0]?.issues) return { status: 'answered', answer: prose };
    history.add('observation', explainWrongShape(describeIssues(checks[0].issues), sizes, true));
    return undefined;
  }

  const isMeant = progress.takesProse && !isOffer && !announcesWork(prose);
  const isFinal = progress.lastStep === SENT_BACK || progress.steps === sizes.maxSteps;
  if (!output && (isMeant || isFinal)) return { status: 'answered', answer: prose };
  history.add('observation', isOffer ? CONFIRM_OFFER : remindOfFormat(dialect));
  Object.assign(progress, { lastStep: SENT_BACK, takesProse: true });
  return undefined;
}

/** Does a reply's actions in order. Once one fails, answers or has to wait, the rest are left. */
async function act(agent: AgentRun, reply: FullReply, actions: Action[]): Promise<Outcome> {
  const { run, setup } = agent;
  const { dialect, sizes } = setup;
  const { history, progress } = agent.steps;
  const seen: unknown[] = [];
  let report: StepReport | undefined;
  let isStopped = false;

  for (const { blocks, call, problem, isUnfenced } of actions) {
    const place = reply.calling && { call };
    if (isStopped || problem) {
      history.add('observation', (!isStopped && problem) || NOT_REACHED, place);
      isStopped = true;
      continue;
    }

    report = await runBlocks(agent, blocks);
    const last = report.results.at(-1);
    const { text: outcome, isCut } = observe(report, sizes.maxObservationChars, dialect);
    const notes = [
      outcome,
      isCut && keepWhole(run, report, dialect),
      isUnfenced && last?.error && explainMissingFence(dialect),
    ];
    const observation = notes.filter(Boolean).join('\n\n');
    history.add('observation', observation, {
      ...place,
      pictures: await picturesOf(agent, report),
    });
    seen.push(blocks, outcome.replace(/<cell \d+>/g, ''));
    isStopped = last?.status !== 'ok' || last.state === 'lost' || last.answer !== undefined;
  }

  const thisStep = digestOf(seen);
  if (report && thisStep === progress.lastStep) history.add('observation', REPEAT_WARNING);
  Object.assign(progress, { lastStep: thisStep, takesProse: true });
  run.signal.throwIfAborted();
  return report && endingOf(agent, reply, report);
}

/** How the last code that ran ends the run, if it does. */
async function endingOf(agent: AgentRun, reply: FullReply, report: StepReport): Promise<Outcome> {
  const { output, dialect, sizes, handoffs, sandbox } = agent.setup;
  const { history } = agent.steps;
  if (report.approvals) return { status: 'paused', approvals: report.approvals };
  const handoff = handoffIn(report, handoffs);
  if (handoff) return handOff(agent, handoff);
  const given = report.results.at(-1)?.answer;
  if (!given) return undefined;

  const checked = (await output?.check(given.value, sandbox.timeZone)) ?? { value: given.value };
  if (checked.issues) {
    history.add('observation', explainWrongShape(describeIssues(checked.issues), sizes));
    return undefined;
  }
  const shown = clip(dialect.toLiteral(given.value), sizes.maxObservationChars);
  if (reply.calling) history.add('reply', shown);
  else history.add('observation', `You answered: ${shown}`);
  return { status: 'answered', answer: checked.value };
}

/** Runs a reply's blocks in order, until one fails, answers or has to wait. */
async function runBlocks(agent: AgentRun, blocks: CodeBlock[]): Promise<StepReport> {
  const { sandbox, toolbox, pythonTools, dialect } = agent.setup;
  const toolNames = [...toolbox.keys(), ...pythonTools.map(({ name }) => name)];
  const report: StepReport = {
    results: [],
    calls: [],
    approved: [],
    blocksSkipped: 0,
    hint: undefined,
  };

  for (const block of blocks) {
    const { result, calls, approvals } = await runCell(agent, block);
    for (const file of result.files) agent.files.set(file.name, file);
    report.results.push(result);
    report.calls = calls;
    // A handoff's run comes after the cell, which must read the same when it is resumed.
    const own = calls.map(({ call }) => call).filter(({ isHandoff }) => !isHandoff);
    report.approved = report.approved.concat(approvedIn(own, dialect));
    if (approvals) return { ...report, approvals, hint: undefined };
    if (result.answer) return { ...report, hint: undefined };
    report.hint = hintFor({ ...block, result, sandbox, toolNames }) ?? report.hint;
    if (result.status !== 'ok' || result.state === 'lost') break;
  }
  return { ...report, blocksSkipped: blocks.length - report.results.length };
}

/** The last few pictures that a step made, if the model is to be shown them. */
async function picturesOf({ run, setup, kernel }: AgentRun, { results }: StepReport) {
  if (!setup.showsImages || run.signal.aborted) return [];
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
    handedOver: {
      history: history.entries,
      message,
      note: note.filter(Boolean).join(' '),
      changes: await kernel.changes(),
    },
  });
  const { runId: _, usage: __, steps, files, changes, ...ending } = result;

  progress.steps += steps;
  await kernel.put(files, changes);
  for (const file of files) agent.files.set(file.name, file);
  const mark = { kind: 'cell', cell: progress.cells } as const;
  if (files.length > 0 || changes) kernel.saveMeanwhile(mark, { slot: 'handoff', changed: files });

  const shown = clip(setup.dialect.toLiteral(ending.answer), setup.sizes.maxObservationChars);
  const outcome = ending.status === 'answered' ? `answered: ${shown}` : 'has given no answer.';
  const call = run.journal.state.calls.get(id);
  const approved = call && describeApproved(approvedIn([call], setup.dialect));
  history.add(
    'observation',
    [`${to} took over, and ${outcome}`, approved].filter(Boolean).join('\n\n'),
  );
  return ending;
}
