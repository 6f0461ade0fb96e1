/** How an evaluation looks on a terminal. */
import { printable, truncate } from '../../core/text.js';
import type { TaskResult } from '../../eval/results-log.js';
import type { Spread, Summary } from '../../eval/summary.js';
import type { Screen } from './screen.js';

const MAX_DETAIL_CHARS = 60;
const MAX_ERROR_CHARS = 500;

/** Gives a listener that draws a line for each result, and keeps a live count below them. */
export function progressOn(
  screen: Screen,
  { done, total }: { done: number; total: number },
): (result: TaskResult) => void {
  const { green, red, yellow, dim } = screen.colors;
  const colours = { right: green, wrong: red, unanswered: yellow, error: red };
  const startedAt = performance.now();
  let ended = 0;
  screen.status(`${done} of ${total} done`);

  return (result) => {
    ended += 1;
    const place = `${done + ended}/${total}`.padStart(2 * String(total).length + 1);
    const outcome = colours[result.outcome](result.outcome.padEnd('unanswered'.length));
    const name = oneLine(result.id ?? `line ${result.line}`);
    screen.line(`${dim(place)} ${outcome} ${name}${dim(detailOf(result))}`);

    const leftMs = ((performance.now() - startedAt) / ended) * (total - done - ended);
    screen.status(`${done + ended} of ${total} done, about ${duration(leftMs)} left`);
  };
}

/** The summary as lines of text. */
export function summaryLines(summary: Summary): string[] {
  const { right, wrong, unanswered, errors, accuracy, interval } = summary;
  if (accuracy === null || interval === null) return ['No task could be graded.'];

  const rows = [
    ['per task', 'mean', 'median', 'max', 'total'],
    rowOf('steps', summary.steps, 1),
    rowOf('input tokens', summary.inputTokens, 0),
    rowOf('output tokens', summary.outputTokens, 0),
    rowOf('seconds', summary.durationMs, 1, 1000),
  ];
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const align = (cell: string, column: number) =>
    column === 0 ? cell.padEnd(widthOf(0)) : cell.padStart(widthOf(column));

  return [
    `Accuracy ${percent(accuracy)} (95% interval ${interval.map(percent).join(' to ')})`,
    `${right} right, ${wrong} wrong, ${unanswered} unanswered${errors > 0 ? `, ${errors} not graded` : ''}`,
    '',
    ...rows.map((row) => row.map(align).join('   ')),
  ];
}

function rowOf(name: string, { mean, median, max, total }: Spread, digits: number, unit = 1) {
  const format = (value: number) =>
    (value / unit).toLocaleString('en', { maximumFractionDigits: digits });
  return [name, ...[mean, median, max, total].map(format)];
}

function detailOf({ outcome, reason, answer = '', expected = '' }: TaskResult): string {
  if (outcome === 'right') return '';
  if (reason) return `: ${oneLine(reason, MAX_ERROR_CHARS)}`;
  return `: gave ${oneLine(answer)}, not ${oneLine(expected)}`;
}

function oneLine(text: string, maxChars = MAX_DETAIL_CHARS): string {
  return printable(truncate(text.replace(/\s+/g, ' '), maxChars));
}

function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

function duration(ms: number): string {
  return ms < 90_000 ? `${Math.ceil(ms / 1000)} s` : `${Math.round(ms / 60_000)} min`;
}
