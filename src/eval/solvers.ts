/** The two ways to try a task: as an agent, or by asking the model once. */
import type { Agent } from '../agent/agent.js';
import { proseOf } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import { addUsage, type Message, type Model, noUsage, type Usage } from '../models/model.js';
import type { Problem } from './task-set.js';

/** One try at a task. */
export interface Attempt {
  answer: unknown;
  /** Why there is no answer, if there is none. */
  gaveUp?: string;
  /** The Python cells that ran and were not undone. */
  cells: string[];
  steps: number;
  usage: Usage;
  /** The model's replies and what its code printed, for reading a failure. */
  transcript: string[];
}

/** What a solver may know of a task: never the expected answer or the tests. */
export interface Question {
  text: string;
  /** Paths on the host. */
  files: string[];
  wants: 'number' | 'function' | 'value';
}

/** Tries a task. It throws only when the task could not be tried. */
export type Solver = (question: Question, signal: AbortSignal) => Promise<Attempt>;

/** What a solver is told of a problem. */
export function questionOf(problem: Problem): Question {
  const { text, files = [] } = problem;
  if ('tests' in problem) return { text, files, wants: 'function' };
  return { text, files, wants: typeof problem.expected === 'number' ? 'number' : 'value' };
}

/** A question, with how an agent is to end. A sentence around an answer would make it wrong. */
export function agentTaskOf({ text, wants }: Question): string {
  const ending =
    wants === 'function'
      ? 'Then call final_answer("done").'
      : 'The answer must be the value alone, with no sentence around it.';
  return `${text}\n\n${ending}`;
}

/** Gives each task to an agent, in a run of its own. */
export function agentSolver(agent: Agent): Solver {
  return (question, signal) =>
    tryOnce(async (attempt) => {
      const { files } = question;
      let python: string | undefined;

      for await (const event of agent.stream(agentTaskOf(question), { files, signal })) {
        const isOwn = event.parentId === undefined;
        if ('usage' in event) addUsage(attempt.usage, event.usage);
        if (event.type === 'reply') {
          attempt.steps += 1;
          const calls = event.calls?.map(({ name, input }) => `${name}(${input})`) ?? [];
          attempt.transcript.push([event.text, ...calls].filter(Boolean).join('\n'));
        } else if (event.type === 'cell-start') {
          python = event.language === 'python' ? event.code : undefined;
        } else if (event.type === 'cell-end') {
          const { stdout, stderr, value = '', error, state } = event.result;
          attempt.transcript.push(`Output: ${stdout}${stderr}${value}${error?.traceback ?? ''}`);
          if (python && state === 'kept') attempt.cells.push(python);
        } else if (event.type === 'run-end' && isOwn) {
          const { answer, status, usage } = event.result;
          Object.assign(attempt, { answer, usage }, status !== 'answered' && { gaveUp: status });
        }
      }
    });
}

const DIRECT_ADVICE: Record<Question['wants'], string> = {
  number: 'Think step by step. End with "The answer is" and the number.',
  function: 'Reply with one ```python block.',
  value: 'Reply with the answer alone.',
};

/** Asks a model each task once, and runs no code for it. */
export function directSolver(model: Model, instructions?: string): Solver {
  const system: Message[] = instructions ? [{ role: 'system', content: instructions }] : [];
  return ({ text, wants }, signal) =>
    tryOnce(async (attempt) => {
      const question = `${text}\n\n${DIRECT_ADVICE[wants]}`;
      const messages: Message[] = [...system, { role: 'user', content: question }];
      const reply = await model.reply({ messages, signal });

      Object.assign(attempt, { steps: 1, usage: reply.usage, transcript: [reply.text] });
      if (reply.finish === 'complete') attempt.answer = proseOf(reply.text);
      else attempt.gaveUp = reply.finish;
    });
}

/** A task that outgrows the model's context, or that it refuses, is one that the model failed. */
async function tryOnce(work: (attempt: Attempt) => Promise<void>): Promise<Attempt> {
  const attempt = { answer: undefined, cells: [], steps: 0, usage: noUsage(), transcript: [] };
  try {
    await work(attempt);
    return attempt;
  } catch (error) {
    const code = error instanceof CodewrightError && error.code;
    if (code !== 'model-context' && code !== 'model-refused') throw error;
    return { ...attempt, gaveUp: code.replace('model-', '') };
  }
}
