import { clip } from '../../core/text.js';
import { isRecord } from '../../core/values.js';
import { callerIn, NESTS } from '../../runs/caller.js';
import type { Ending } from '../../runs/events.js';
import type { Tool } from '../../tools/tool.js';
import { ENDS_CELL } from '../../tools/toolbox.js';
import type { StepReport } from '../observation.js';
import type { Run } from '../run.js';
import type { Specialist } from './specialist.js';

/** A call by which code has passed its task on. */
export interface Handoff {
  id: string;
  target: Specialist;
  message: string;
}

const MESSAGE_INPUT = {
  type: 'object',
  properties: { message: { type: 'string', default: '', description: 'What it should do.' } },
};

/** The name of the function that hands off to an agent. */
function handoffName({ name }: Specialist): string {
  return `hand_off_to_${name}`;
}

/** The function that hands off to an agent. It only ends the cell: the loop does the rest. */
export function handoffTool(target: Specialist): Tool {
  const { name, description } = target;
  const purpose = `Passes the conversation to ${name}, who answers in your place. It ends your work, as final_answer does.`;
  const definition: Tool = {
    name: handoffName(target),
    description: [description, purpose].filter(Boolean).join('\n\n'),
    input: MESSAGE_INPUT,
    output: { type: 'null' },
    execute(_, context) {
      if (callerIn(context)?.handoffsLeft !== 0) return null;
      throw new Error('the task has been handed off as often as it may be. Finish it yourself');
    },
  };
  return Object.assign(definition, { [NESTS]: true, [ENDS_CELL]: true });
}

/** The handoff that ended a step's last cell, if one did. */
export function handoffIn(run: Run<unknown>, { results, calls }: StepReport): Handoff | undefined {
  if (results.at(-1)?.answer?.value !== null) return undefined;
  for (const { call, result } of calls) {
    const target = run.handoffs.find((each) => handoffName(each) === call.tool);
    if (!target || !result || 'error' in result) continue;
    return {
      id: call.id,
      target,
      message: String((isRecord(call.input) && call.input.message) || ''),
    };
  }
  return undefined;
}

/** Runs the other agent on the history and files so far. Its ending is this run's. */
export async function handOff<Answer>(run: Run<Answer>, handoff: Handoff): Promise<Ending<Answer>> {
  const { id, target, message } = handoff;
  const { caller, workspace, history, state, dialect } = run;
  const to = target.name;
  await run.log.settled;
  if (!caller.journal.state.calls.get(id)?.isHandoff) {
    run.log.emit({ type: 'handoff', id, to, message });
  }

  const note = [
    `${run.name ?? 'Another agent'} wrote the replies above, and has handed this over to you, ${to}.`,
    'You have its files, but not its variables or its functions.',
    message && `Its message: ${message}`,
  ];
  const job = {
    runId: id,
    task: run.beginning.task,
    output: run.outputOption,
    files: await workspace.everyFile(),
    handedOver: { history: history.entries, message, note: note.filter(Boolean).join(' ') },
  };
  const below = { ...caller, handoffsLeft: caller.handoffsLeft - 1 };
  const {
    runId: _,
    usage: __,
    steps,
    files,
    ...ending
  } = await target.performNested(job, below, run.signal);

  state.steps += steps;
  await workspace.put(files);
  for (const file of files) run.files.set(file.name, file);
  const mark = { kind: 'cell', cell: state.cells } as const;
  if (files.length > 0) workspace.saveMeanwhile(mark, { slot: 'handoff', changed: files });

  const shown = clip(dialect.toLiteral(ending.answer), run.limits.maxObservationChars);
  const outcome = ending.status === 'answered' ? `answered: ${shown}` : 'has given no answer.';
  history.add('observation', `${to} took over, and ${outcome}`);
  // It was given the same schema.
  return ending as Ending<Answer>;
}
