/** What the model is told after a reply: what its code did, or why none was run. */
import { asTerminalLeaves, foldRepeats } from '../core/terminal-output.js';
import { clip, truncate } from '../core/text.js';
import type { ToolCall, ToolResult } from '../kernel/call-handler.js';
import type { CellResult, Dropped } from '../kernel/cell-result.js';
import type { Calling, Reply } from '../models/model.js';
import { RUN_CODE } from './actions.js';
import type { Dialect } from './dialects.js';
import { describeFormat } from './prompt.js';
import type { Restored } from './restore-point.js';

/** A tool call that a cell started, by the name that the code used. */
export interface CallRecord {
  name: string;
  call: ToolCall;
  result?: ToolResult | undefined;
}

/** What came of the code in one reply. */
export interface StepReport {
  /** One for each block that ran. Only the last can have failed. */
  results: CellResult[];
  /** The calls of the last block that ran. */
  calls: CallRecord[];
  /** The calls that were approved and started, in any of its blocks or their nested runs. */
  approved: CallRecord[];
  blocksSkipped: number;
  hint: string | undefined;
  /** The last block waits for these. */
  approvals?: ToolCall[];
}

const MAX_LISTED = 10;
const MAX_LISTED_AFTER_CUT = 100;
const MAX_NAMED = 40;
const MAX_ITEM_CHARS = 160;
const MAX_RESULT_CHARS = 500;

const PROJECT_IS_NEW =
  'The user may have edited the project since, so read a file again before you change it.';
const MODULES_ARE_NEW =
  'Modules were imported afresh, so redo any set-up inside them, such as tables in duckdb.';

/** The name of the error of a cell that was cut off, and could not be run again. */
export const CUT = 'CellCut';

/** The output, cut to `maxChars`, then notes on what the output does not show. */
export function observe(
  report: StepReport,
  maxChars: number,
  dialect: Dialect,
): { text: string; isCut: boolean } {
  const { results, calls, blocksSkipped, hint } = report;
  const last = results.at(-1);
  const { output, isCut } = outputOf(results, maxChars);

  const files = [...new Set(results.flatMap((result) => result.files.map(({ name }) => name)))];
  const isUnfinished = report.approvals || (last?.status === 'aborted' && last.error?.name === CUT);
  const notes = [
    last && describeState(last),
    describeDropped(results.flatMap(({ dropped }) => dropped)),
    (isUnfinished || last?.state !== 'kept') &&
      describeCalls(calls, dialect, isUnfinished ? MAX_LISTED_AFTER_CUT : MAX_LISTED),
    describeApproved(report.approved),
    report.approvals &&
      `It was waiting for approval to call ${[...new Set(report.approvals.map(({ tool }) => tool))].join(', ')}, and did not.`,
    files.length > 0 && `Files written: ${listed(files.map(dialect.toLiteral), ', ')}`,
    describeLeftOut(
      results.flatMap(({ leftOut = [] }) => leftOut),
      dialect,
    ),
    blocksSkipped > 0 && `The ${blocksSkipped} later block(s) of your reply did not run.`,
    hint && `Hint: ${hint}`,
  ];
  const nothing = last?.answer ? '(none)' : `(none: ${dialect.printVerb} what you need to see)`;
  const text = [`Output:\n${output || nothing}`, ...notes].filter(Boolean).join('\n\n');
  return { text, isCut };
}

/** If it is too long, warnings give way first, as a result is seldom among them. */
function outputOf(results: CellResult[], maxChars: number): { output: string; isCut: boolean } {
  const parts = results.map((result) => ({
    stdout: tidy(withFilesShown(result)),
    stderr: tidy(result.stderr),
    value: result.value,
  }));
  const printedWith = (shorten: (stderr: string) => string) =>
    parts
      .flatMap(({ stdout, stderr, value }) => [stdout, shorten(stderr), value])
      .filter(Boolean)
      .join('\n');

  const whole = printedWith(String);
  // A message may quote data, whose carriage returns draw nothing.
  const traceback = tidy(results.at(-1)?.error?.traceback.replace(/\r(?!\n)/g, '\\r') ?? '');
  const error = clip(traceback, Math.max(maxChars / 2, maxChars - whole.length));
  const room = maxChars - error.length;
  const stderrRoom = Math.max(room / 4, room - printedWith(() => '').length - parts.length);
  const printed = printedWith((stderr) => clip(stderr, stderrRoom));
  const output = [printed && clip(printed, room), error].filter(Boolean).join('\n');
  return { output, isCut: whole.length > room || error !== traceback };
}

function tidy(printed: string): string {
  return foldRepeats(asTerminalLeaves(printed).trimEnd());
}

/** Its stdout, with a line where each picture or page was shown. */
function withFilesShown({ stdout, displays = [] }: CellResult): string {
  let [text, at] = ['', 0];
  for (const { file, start } of displays.filter((each) => each.file)) {
    text += stdout.slice(at, start);
    text += `${text === '' || text.endsWith('\n') ? '' : '\n'}[shown: ${file}]\n`;
    at = start;
  }
  return text + stdout.slice(at);
}

function describeLeftOut(files: Dropped[], { toLiteral }: Dialect): string {
  if (files.length === 0) return '';
  const lines = files.map(
    ({ name, reason }) => `- ${truncate(toLiteral(name), MAX_ITEM_CHARS)}: ${reason}`,
  );
  return `The user will not get these files:\n${listed(lines, '\n')}`;
}

/** For a turn of a conversation that has had others. */
export function describeEarlierWork(
  awakening: Restored,
  { workspace }: { workspace?: string | undefined } = {},
): string {
  const news = describeAwakening(awakening);
  if (awakening.lostBut) return news;
  const modules = awakening.isNew && MODULES_ARE_NEW;
  const edits = workspace && awakening.isNew && PROJECT_IS_NEW;
  return ['Your variables and files from before are still there.', edits, modules, news]
    .filter(Boolean)
    .join(' ');
}

/** What a kernel that was woken lacks. Empty if it lacks nothing. */
export function describeAwakening({ lostBut, dropped }: Restored): string {
  if (!lostBut) return describeDropped(dropped);
  const names = lostBut.map((name) => JSON.stringify(name));
  const files =
    names.length > 0
      ? `These files are still there: ${listed(names, ', ', MAX_NAMED)}.`
      : 'So are your files.';
  return `The interpreter has been restarted: your variables, functions and imports are lost. ${files}`;
}

/** For a step whose process died. */
export function describeUnfinished(calls: CallRecord[], dialect: Dialect): string {
  const cutOff = 'That reply was cut off as it ran. The work of its last block may be missing.';
  return [cutOff, describeCalls(calls, dialect, MAX_LISTED_AFTER_CUT)].filter(Boolean).join(' ');
}

/**
 * Code may time out while a person decides, and report a failure though the call is then made. The
 * host cannot see which results the code took, so it counts every such call. Arguments and results
 * are left out, as the code may have had reason not to print them. Empty if there are none.
 */
export function describeApproved(calls: CallRecord[]): string {
  if (calls.length === 0) return '';
  const counts = new Map<string, number>();
  for (const { name, result } of calls) {
    const outcome = result && ('error' in result ? result.error : 'returned');
    const line = `${name}: ${truncate(outcome ?? 'outcome unknown', MAX_ITEM_CHARS)}`;
    counts.set(line, (counts.get(line) ?? 0) + 1);
  }
  const lines = [...counts].map(([line, count]) => `- ${count} × ${line}`);
  return `These approved calls were run:\n${listed(lines, '\n', MAX_NAMED)}`;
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
  'You ran the same code again, and got the same result. Write different code, or give your answer.';

/** For a reply whose code is followed by a question. */
export const CONFIRM_OFFER =
  'Your reply asked a question, so none of its code was run. If you meant to run it now, send it again with no question. If you are asking the user, ask again with no code block.';

/** For a call that comes after one which failed, answered or has to wait. */
export const NOT_REACHED = 'This call did not run, as the code before it failed or ended the step.';

/** Before the last reply that a run may have. */
export const LAST_STEP =
  'You have one reply left for this task, and will not see what any code prints. Give your answer in it. If the work is unfinished, say what you have found and what is missing.';

/** For a call that came as text. `calling` is how the model is to have code run from now on. */
export function explainLeakedCall(calling: Calling, dialect: Dialect): string {
  const advice = calling === 'tool' ? `Call ${RUN_CODE} as a function.` : describeFormat(dialect);
  return `Your call came as text, so nothing was run. ${advice}`;
}

/** For an answer that does not match the run's `output`. */
export function explainWrongShape(
  issues: string,
  { maxObservationChars }: { maxObservationChars: number },
  isProse = false,
): string {
  const advice = isProse ? `Use ${RUN_CODE} to call final_answer.` : 'Call final_answer again.';
  return `That answer has the wrong shape: ${clip(issues, maxObservationChars)}. ${advice}`;
}

/** Why a reply can be neither run nor taken as the answer. */
export function explainUnusable({ finish, calling }: Reply, dialect: Dialect): string {
  const format = calling
    ? `Call ${RUN_CODE} with valid JSON, or give your answer.`
    : describeFormat(dialect);
  if (finish === 'malformed')
    return `Your function call was malformed, so nothing was run. ${format}`;
  if (finish === 'length') {
    return 'Your reply was cut off at the token limit, so none of it was run. Write less.';
  }
  if (finish === 'filtered') {
    return "Your reply was stopped by the provider's filter, so none of it was run.";
  }
  return `Your reply was empty, or held only reasoning. ${format}`;
}

function describeDropped(dropped: Dropped[]): string {
  if (dropped.length === 0) return '';
  const lines = dropped.map(({ name, reason }) => truncate(`- ${name}: ${reason}`, MAX_ITEM_CHARS));
  return `These could not be brought back, so make them again if you need them:\n${listed(lines, '\n', MAX_NAMED)}`;
}

function describeState({ state, status, error }: CellResult): string {
  if (state === 'kept' && status === 'aborted' && error?.name === CUT) {
    return 'That block was cut where it waited for approval, and the rest of it did not run. Variables and files are as they were there.';
  }
  if (state === 'restored' && error?.name === CUT) {
    return 'That block was cut off and undone: variables are as they were before it.';
  }
  if (state === 'restored') {
    const undone = 'That block was stopped and undone: variables are as they were before it.';
    // That error says what became of the files.
    return error?.name === 'KernelLost' ? undone : `${undone} Changes to files were not undone.`;
  }
  if (state === 'lost') {
    return 'The interpreter was restarted: all variables, functions and imports are lost.';
  }
  return '';
}

function describeCalls(calls: CallRecord[], dialect: Dialect, most: number): string {
  if (calls.length === 0) return '';
  return `It made these tool calls, which were not undone:\n${listCalls(calls, dialect, most)}`;
}

function listCalls(calls: CallRecord[], { toLiteral }: Dialect, most: number): string {
  const lines = calls.map(({ name, call, result }) => {
    const outcome =
      result && 'output' in result
        ? `gave ${toLiteral(result.output)}`
        : (result?.error ?? 'outcome unknown');
    const input = truncate(toLiteral(call.input), MAX_ITEM_CHARS);
    return `- ${name}(${input}): ${truncate(outcome, MAX_RESULT_CHARS)}`;
  });
  return listed(lines, '\n', most);
}

/** The first of some items, and how many more there are. */
export function listed(items: string[], separator: string, most = MAX_LISTED): string {
  const more = items.length > most ? [`and ${items.length - most} more`] : [];
  return [...items.slice(0, most), ...more].join(separator);
}
