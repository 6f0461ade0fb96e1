/** What the model is told about its reply. */
import { clip, truncate } from '../core/clip.js';
import type { Reply } from '../models/model.js';
import type { CellResult } from '../sandbox/cell-result.js';
import type { ToolCall, ToolResult } from '../sandbox/tool-calls.js';
import type { Dialect } from './dialects/dialect.js';
import { describeFormat } from './prompt.js';

/** A tool call that a cell started, by the name that the code used. */
export interface CallRecord {
  name: string;
  call: ToolCall;
  result?: ToolResult;
}

/** What came of the code in one reply. */
export interface StepReport {
  /** One for each block that ran. Only the last can have failed. */
  results: CellResult[];
  /** The calls of the last block that ran. */
  calls: CallRecord[];
  blocksSkipped: number;
  hint: string | undefined;
}

const MAX_LISTED = 10;
const MAX_ITEM_CHARS = 160;

/** Listeners for a cell, and the list of its calls that they keep. */
export function recordCalls(dialect: Dialect) {
  const calls: CallRecord[] = [];
  return {
    calls,
    onToolCall(call: ToolCall): void {
      calls.push({ name: dialect.toToolName(call.tool), call });
    },
    onToolResult(result: ToolResult): void {
      const record = calls.findLast(({ call }) => call.id === result.id);
      if (record) record.result = result;
    },
  };
}

/** For a reply with prose and no code. */
export function remindOfFormat(dialect: Dialect): string {
  return `Your reply had no code to run. ${describeFormat(dialect)} To finish, call final_answer(value) in it.`;
}

/** For a reply that repeats the one before it, to the same effect. */
export const REPEAT_WARNING =
  'You ran the same code again, and got the same result. Write different code, or call final_answer.';

/** Why a reply can be neither run nor taken as the answer. */
export function explainUnusable(finish: Reply['finish'], dialect: Dialect): string {
  if (finish === 'length') {
    return 'Your reply was cut off at the token limit, so none of it was run. Write less.';
  }
  if (finish === 'filtered') {
    return "Your reply was stopped by the provider's filter, so none of it was run.";
  }
  return `Your reply was empty, or held only reasoning. ${describeFormat(dialect)}`;
}

/** The output, cut to `maxChars`, then notes on what the output does not show. */
export function observe(report: StepReport, maxChars: number, dialect: Dialect): string {
  const { results, calls, blocksSkipped, hint } = report;
  const last = results.at(-1);
  const printed = results.map(printedBy).filter(Boolean).join('\n');
  const traceback = last?.error?.traceback.trimEnd() ?? '';
  const error = clip(traceback, Math.max(maxChars / 2, maxChars - printed.length));
  const output = [printed && clip(printed, maxChars - error.length), error]
    .filter(Boolean)
    .join('\n');

  const files = [...new Set(results.flatMap((result) => result.files.map(({ name }) => name)))];
  const notes = [
    last && describeState(last),
    last && last.state !== 'kept' && describeCalls(calls, dialect),
    files.length > 0 && `Files written: ${listed(files.map(dialect.toLiteral), ', ')}`,
    blocksSkipped > 0 && `The ${blocksSkipped} later block(s) of your reply did not run.`,
    hint && `Hint: ${hint}`,
  ];
  const nothing = last?.answer ? '(none)' : `(none: ${dialect.printVerb} what you need to see)`;
  return [`Output:\n${output || nothing}`, ...notes].filter(Boolean).join('\n\n');
}

function printedBy({ stdout, stderr, value }: CellResult): string {
  return [stdout.trimEnd(), stderr.trimEnd(), value].filter(Boolean).join('\n');
}

function describeState({ state }: CellResult): string {
  if (state === 'restored') {
    return 'That block was stopped and undone: variables are as they were before it. Changes to files were not undone.';
  }
  if (state === 'lost') {
    return 'Python was restarted: all variables, functions and imports are lost.';
  }
  return '';
}

function describeCalls(calls: CallRecord[], { toLiteral }: Dialect): string {
  if (calls.length === 0) return '';
  const lines = calls.map(({ name, call, result }) => {
    const outcome =
      result && 'output' in result ? 'finished' : (result?.error ?? 'outcome unknown');
    const input = truncate(toLiteral(call.input), MAX_ITEM_CHARS);
    return `- ${name}(${input}): ${truncate(outcome, MAX_ITEM_CHARS)}`;
  });
  return `It made these tool calls, which were not undone:\n${listed(lines, '\n')}`;
}

function listed(items: string[], separator: string): string {
  const more = items.length > MAX_LISTED ? [`and ${items.length - MAX_LISTED} more`] : [];
  return [...items.slice(0, MAX_LISTED), ...more].join(separator);
}
