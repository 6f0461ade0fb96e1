/** The work behind an answer: each step's code, its calls and its output. */
import { GitBranch } from 'lucide-preact';
import type { ComponentChild } from 'preact';
import { type Part, splitReply } from '../../code/split-reply.js';
import { clip, printable, truncate } from '../../core/text.js';
import type {
  CallState,
  CellState,
  NoteState,
  PartState,
  StepState,
} from '../../runs/run-state.js';
import type { RunHeading } from '../../server/reports.js';
import { path } from '../client.js';
import { formatBriefly, formatDuration, formatOutput, formatValue } from '../format.js';
import { Badge, Block, Fold } from '../parts.js';
import { Code } from '../results/code.js';
import { isRich, Shown } from '../results/display.js';
import { Files, type RunFile } from '../results/files.js';
import { Markdown } from '../results/markdown.js';
import { isUnderWay } from './live-run.js';

const MAX_SHOWN_CHARS = 20_000;
const MAX_CALLS_SHOWN = 100;

/** A run, or one that is nested in it, and how much of it a thread has. */
export interface Scope {
  run: RunHeading;
  part: PartState;
  /** A branch leaves out the steps after this. */
  lastStep?: number | undefined;
}

/** A part's steps, notes and nested runs, as far as the thread has them. */
export function itemsOf({ part: { items }, lastStep = Number.POSITIVE_INFINITY }: Scope) {
  const end = items.findIndex((item) => item.kind === 'step' && item.number > lastStep);
  return end < 0 ? items : items.slice(0, end);
}

/** The name of a run's agent, if it has one. */
export function agentOf({ start }: PartState): string | undefined {
  return start && 'agent' in start ? start.agent : undefined;
}

/** A reply's words, without its reasoning or any code that a cell shows. */
export function proseOf({ text, cells, reply }: StepState): string {
  // Beside native calls, code in the text is only a sample.
  const isSaid = ({ type }: Part) => type === 'prose' || cells.length === 0 || reply?.calling;
  return splitReply(text)
    .filter(isSaid)
    .map((part) => part.text)
    .join('')
    .trim();
}

/** Where a file is, as that cell left it. */
export function fileIn({ run, part }: Scope, cell: CellState, name: string): RunFile {
  const size = cell.result?.files.find((file) => file.name === name)?.size;
  return { name, size, runId: run.runId, part: part.origin.runId, cell: cell.number };
}

/** A run's steps, with those of the runs nested in it. */
export function Work({ scope }: { scope: Scope }) {
  return itemsOf(scope).map((item, key) => {
    if (item.kind === 'note') return <Note key={key} note={item} />;
    if (item.kind === 'step') return <Step key={key} step={item} scope={scope} />;
    const summary = (
      <span class="line">
        <b>{agentOf(item) ?? 'Agent'}</b>{' '}
        <span class="quiet">{truncate(item.start?.task ?? '', 200)}</span>
      </span>
    );
    return (
      <Fold key={key} kind="nested" summary={summary}>
        {() => <Work scope={{ run: scope.run, part: item }} />}
      </Fold>
    );
  });
}

function Note({ note }: { note: NoteState }) {
  const line = (from: string, text: string) => (
    <div class="note">
      <b>{from}</b>
      <p class="prose">{clip(text, MAX_SHOWN_CHARS)}</p>
    </div>
  );
  if (note.type === 'summary') return line('Summary of earlier work', note.text);
  if (note.type === 'phase-retry') {
    return line(note.phase, `Attempt ${note.attempt - 1} failed: ${note.error}`);
  }
  // The list of phases shows their starts and ends, and the nested run a handoff.
  if (note.type !== 'channel' || !note.message) return null;
  return line(note.message.from, note.message.text);
}

function Step({ step, scope }: { step: StepState; scope: Scope }) {
  if (!step.reply) return null;
  const { run, part } = scope;
  const isNested = part.origin.parentId !== undefined;
  const isSentBack = step.cells.length === 0 && part.replies > step.number;
  const isFinished = part.result !== undefined || part.replies > step.number;
  return (
    <div class="step">
      <header>
        <h2>Step {step.number}</h2>
        {isFinished && !isNested && (
          <a class="action" href={path`#/?from=${run.runId}&step=${step.number}`}>
            <GitBranch /> Branch <span class="hidden">from step {step.number}</span>
          </a>
        )}
      </header>
      {isNested || isSentBack ? (
        <Markdown text={proseOf(step)} />
      ) : (
        step.cells.length === 0 && <p class="quiet">A reply with no code.</p>
      )}
      {step.cells.map((cell) => (
        <Cell key={cell.number} cell={cell} scope={scope} />
      ))}
    </div>
  );
}

function Cell({ cell, scope }: { cell: CellState; scope: Scope }) {
  const { result } = cell;
  const { run } = scope;
  const calls = [...cell.calls.values()];
  const unfinished = isUnderWay(run) ? 'running' : run.status === 'paused' ? 'waiting' : 'stopped';
  return (
    <div class="card">
      <header>
        <span class="quiet grow">{cell.language}</span>
        <span class="quiet">{result && formatDuration(result.durationMs)}</span>
        <Badge status={result?.status ?? unfinished} />
      </header>
      <Code code={cell.code} language={cell.language} />
      {calls.length > MAX_CALLS_SHOWN && (
        <p class="call quiet">{calls.length - MAX_CALLS_SHOWN} earlier calls</p>
      )}
      {calls.slice(-MAX_CALLS_SHOWN).map((call) => (
        <Call key={call.id} call={call} />
      ))}
      {outputOf(cell, scope)}
      {result?.error && <Block kind="output bad">{formatOutput(result.error.traceback)}</Block>}
      <Files files={result?.files.map(({ name }) => fileIn(scope, cell, name)) ?? []} />
    </div>
  );
}

/** What it printed, with each display in its place there. */
function outputOf(cell: CellState, scope: Scope): ComponentChild[] {
  const printed = (text = '') => text.trim() && <Block kind="output">{formatOutput(text)}</Block>;
  if (!cell.result) return [printed(cell.printed)];

  const { stdout, stderr, value, displays = [] } = cell.result;
  const rich = displays.filter(isRich);
  const pieces = rich.flatMap((display, index) => [
    printed(stdout.slice(rich[index - 1]?.end ?? 0, display.start)),
    <div key={index} class="shown">
      <Shown display={display} fileOf={(name) => fileIn(scope, cell, name)} />
    </div>,
  ]);
  const last = rich.at(-1);
  const isValueShown = last && !last.file && last.start === last.end;
  const rest = [stdout.slice(last?.end ?? 0), stderr, isValueShown ? '' : (value ?? '')];
  return [
    ...pieces,
    printed(
      rest
        .map((text) => text.trimEnd())
        .filter(Boolean)
        .join('\n'),
    ),
  ];
}

function Call({ call }: { call: CallState }) {
  const { tool, input, decision, result } = call;
  const summary = (
    <>
      <code class="line">
        <b>{printable(tool)}</b> {formatBriefly(input, 120)}
      </code>
      {decision && <Badge status={decision.approved ? 'approved' : 'denied'} />}
      {result && 'error' in result && <Badge status="failed" />}
    </>
  );
  const gave = () =>
    result && ('error' in result ? printable(result.error) : formatValue(result.output));
  return (
    <Fold kind="call" summary={summary}>
      {() => (
        <>
          <Block>{clip(formatValue(input), MAX_SHOWN_CHARS)}</Block>
          {result && <Block>→ {clip(gave() ?? '', MAX_SHOWN_CHARS)}</Block>}
        </>
      )}
    </Fold>
  );
}
