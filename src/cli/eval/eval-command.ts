import { type Command, InvalidArgumentError } from 'commander';
import {
  type AgentFlags,
  addBehaviourFlags,
  countingNumber,
  SHOWS_STACK,
  wholeNumber,
} from '../flags.js';

/** The flags of `codewright eval`. */
export interface EvalFlags extends AgentFlags {
  limit?: number;
  skip?: number;
  concurrency?: number;
  results?: string;
  fresh?: boolean;
  code: boolean;
}

const MAX_CONCURRENCY = 256;

/** Declares {@link EvalFlags}. */
export function addEvalFlags(command: Command): Command {
  command
    .option('--limit <count>', 'take only this many tasks', countingNumber)
    .option('--skip <count>', 'leave out this many from the start', wholeNumber)
    .option(
      '--concurrency <count>',
      'how many tasks at once; by default 4, or 1 for the embedded model',
      concurrency,
    )
    .option('--results <file>', "where each task's result is kept; by default in .codewright/evals")
    .option('--fresh', 'start again, and not from where the last run stopped')
    .option('--no-code', 'ask the model directly, as a baseline')
    .option('--json', "print the summary and each task's result as one line of JSON");
  return addBehaviourFlags(command, SHOWS_STACK);
}

function concurrency(text: string): number {
  const count = countingNumber(text);
  if (count <= MAX_CONCURRENCY) return count;
  throw new InvalidArgumentError(`Give at most ${MAX_CONCURRENCY}.`);
}
