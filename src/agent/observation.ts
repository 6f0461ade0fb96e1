/** What the model is told about its reply. */
import { clip, truncate } from '../core/clip.js';
import type { Reply } from '../models/model.js';
import type { CellResult } from '../sandbox/cell-result.js';
import type { ToolCall, ToolResult } from '../sandbox/mediator.js';
import type { Dialect } from './dialects/dialect.js';
import type { PastCell } from './durable/past.js';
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
  /** The last block was stopped to wait for these. */
  approvals?: ToolCall[];
}

const MAX_LISTED = 10;
const MAX_LISTED_AFTER_LOSS = 100;
const MAX_ITEM_CHARS = 160;

/** Keeps a list of the calls that were started, beginning with those of `cells`. */
export class CallRecorder {
  readonly #dialect: Dialect;
  readonly #records = new Map<string, CallRecord>();

  constructor(dialect: Dialect, cells: readonly PastCell[] = []) {
    this.#dialect = dialect;
    for (const call of cells.flatMap(({ calls }) => [...calls.values()])) {
      if (call.hasStarted) this.onToolCall(call);
      if (call.result) this.onToolResult(call.result);
    }
  }

  get calls(): CallRecord[] {
    return [...this.#records.values()];
  }

  readonly onToolCall = (call: ToolCall): void => {
    this.#records.set(call.id, { name: this.#dialect.toToolName(call.tool), call });
  };

  readonly onToolResult = (result: ToolResult): void => {
    const record = this.#records.get(result.id);
    if (record) record.result = result;
  };
}

/** For a resumed run whose variables could not be brought back. */
export function explainLoss(calls: CallRecord[], dialect: Dialect): string {
  const made =
    calls.length > 0
      ? `These tool calls were made, and no others. Do not repeat them by accident:\n${listCalls(calls, dialect, MAX_LISTED_AFTER_LOSS)}`
      : 'No tool call has been made.';
  return `This run was interrupted, and its code could not be replayed, perhaps because it used the clock. All variables, functions and imports are lost. Files are kept. ${made}`;
}

/** For a reply with prose and no code. */
export function remindOfFormat(dialect: Dialect): string {
  return `Your reply had no code to run. ${describeFormat(dialect)} To finish, call final_answer(value) in it.`;
}

/** For a reply that was run though it had no fence, and failed. */
export function explainMissingFence(dialect: Dialect): string {
  return `Your reply had no fence, so all of it was run as code. ${describeFormat(dialect)}`;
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
    report.approvals &&
      `It was waiting for approval to call ${[...new Set(report.approvals.map(({ tool }) => tool))].join(', ')}, and did not.`,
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
    return 'The interpreter was restarted: all variables, functions and imports are lost.';
  }
  return '';
}

function describeCalls(calls: CallRecord[], dialect: Dialect): string {
  if (calls.length === 0) return '';
  return `It made these tool calls, which were not undone:\n${listCalls(calls, dialect, MAX_LISTED)}`;
}

function listCalls(calls: CallRecord[], { toLiteral }: Dialect, most: number): string {
  const lines = calls.map(({ name, call, result }) => {
    const outcome =
      result && 'output' in result ? 'finished' : (result?.error ?? 'outcome unknown');
    const input = truncate(toLiteral(call.input), MAX_ITEM_CHARS);
    return `- ${name}(${input}): ${truncate(outcome, MAX_ITEM_CHARS)}`;
  });
  return listed(lines, '\n', most);
}

function listed(items: string[], separator: string, most = MAX_LISTED): string {
  const more = items.length > most ? [`and ${items.length - most} more`] : [];
  return [...items.slice(0, most), ...more].join(separator);
}
