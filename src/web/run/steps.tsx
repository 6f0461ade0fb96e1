/** What an agent wrote and what came of it, step by step. */

import { useEffect, useState } from 'preact/hooks';
import { type Part, splitReply } from '../../code/split-reply.js';
import { messageOf } from '../../core/errors.js';
import { clip, formatBytes, printable, truncate } from '../../core/text.js';
import type { FileInfo } from '../../kernel/cell-result.js';
import type {
  CallState,
  CellState,
  NoteState,
  PartState,
  StepState,
} from '../../runs/run-state.js';
import { path, request } from '../client.js';
import { formatDuration, formatOutput, formatValue } from '../format.js';
import { Action, Badge, Block, Code } from '../parts.js';

const MAX_SHOWN_CHARS = 20_000;
const MAX_CALLS_SHOWN = 100;
const MAX_PICTURES = 12;

/** The outermost run, as its steps need to know it. */
interface Whole {
  runId: string;
  /** The status of whatever has begun and not ended. */
  unfinished: string;
  answer: unknown;
}

/** A run's steps, with those of the runs nested in it. */
export function Steps({ part, whole }: { part: PartState; whole: Whole }) {
  const partId = part.origin.runId;
  return part.items.map((item, key) => {
    if (item.kind === 'note') return <Note key={key} note={item} />;
    if (item.kind === 'step') return <Step key={key} step={item} partId={partId} whole={whole} />;
    return (
      <details key={key} class="nested" open>
        <summary>
          <b>{agentOf(item) ?? 'Agent'}</b>{' '}
          <span class="quiet">{truncate(item.start?.task ?? '', 200)}</span>
        </summary>
        <Steps part={item} whole={whole} />
      </details>
    );
  });
}

/** The name of a run's agent, if it has one. */
export function agentOf({ start }: PartState): string | undefined {
  return start && 'agent' in start ? start.agent : undefined;
}

function Note({ note }: { note: NoteState }) {
  const line = (from: string, text?: string, status?: string) => (
    <div class="note">
      <b>{from}</b> {status && <Badge status={status} />}
      {text && <p class="prose">{clip(text, MAX_SHOWN_CHARS)}</p>}
    </div>
  );
  if (note.type === 'summary') return line('Summary of earlier work', note.text);
  if (note.type === 'phase-retry') {
    return line(note.phase, `${note.error}\nAttempt ${note.attempt} follows.`, 'failed');
  }
  if (note.type === 'phase-end') return line(note.phase, note.error, note.status);
  // The graph shows a phase's start, and the nested run a handoff.
  if (note.type !== 'channel' || !note.message) return null;
  return line(note.message.from, note.message.text);
}

function Step({ step, partId, whole }: { step: StepState; partId: string; whole: Whole }) {
  // A reply that was cut off has lost its text, and is asked for again.
  if (!step.reply && !step.text) return null;
  // A reply that is the answer is shown as that.
  if (step.cells.length === 0 && step.text.trim() === whole.answer) return null;
  // Once code runs, its cell shows it. Beside native calls, code in the text is only a sample.
  const parts = paragraphsOf(step.text).filter((part) =>
    part.type === 'prose' ? part.text.trim() : step.cells.length === 0 || step.reply?.calling,
  );
  return (
    <section class="step">
      <h2>Step {step.number}</h2>
      {parts.map((part, key) =>
        part.type === 'prose' ? (
          <p key={key} class="prose">
            {part.text.trim()}
          </p>
        ) : (
          <div key={key} class="card">
            <Code code={part.code || part.text} language={part.language} />
          </div>
        ),
      )}
      {step.cells.map((cell) => (
        <Cell key={cell.number} cell={cell} partId={partId} whole={whole} />
      ))}
    </section>
  );
}

/** A reply's parts, with lines of prose that follow each other as one. */
function paragraphsOf(reply: string): Part[] {
  const parts: Part[] = [];
  for (const part of splitReply(reply)) {
    const last = parts.at(-1);
    if (part.type === 'prose' && last?.type === 'prose') last.text += part.text;
    else parts.push(part);
  }
  return parts;
}

function Cell({ cell, partId, whole }: { cell: CellState; partId: string; whole: Whole }) {
  const { result } = cell;
  const calls = [...cell.calls.values()];
  const texts = [result?.stdout, result?.stderr, result?.value].filter(Boolean);
  const printed = result ? texts.map((text) => text?.trimEnd()).join('\n') : cell.printed;
  const place = path`?run=${partId}&cell=${cell.number}`;
  const unfinished = calls.some(isAsking) ? 'waiting' : whole.unfinished;
  return (
    <div class="card">
      <header>
        <span class="quiet">{cell.language}</span>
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
      {printed && <Block kind="output">{formatOutput(printed)}</Block>}
      {result?.error && <Block kind="output bad">{formatOutput(result.error.traceback)}</Block>}
      <Files files={result?.files ?? []} runId={whole.runId} cell={place} />
    </div>
  );
}

function isAsking({ needsApproval, decision }: CallState): boolean {
  return needsApproval && !decision;
}

function Call({ call }: { call: CallState }) {
  const { tool, input, decision, result } = call;
  const given = formatValue(input);
  const gave = result && ('error' in result ? result.error : formatValue(result.output));
  return (
    <details class="call">
      <summary>
        <code>
          <b>{tool}</b> {truncate(given.replace(/\s+/g, ' '), 80)}
        </code>{' '}
        {isAsking(call) && <Badge status="waiting" />}
        {decision && <Badge status={decision.approved ? 'approved' : 'denied'} />}
        {result && 'error' in result && <Badge status="failed" />}
      </summary>
      <Block>{clip(given, MAX_SHOWN_CHARS)}</Block>
      {decision?.reason && <p class="prose">{decision.reason}</p>}
      {gave !== undefined && <Block>→ {clip(gave, MAX_SHOWN_CHARS)}</Block>}
    </details>
  );
}

// The server gives a type only to pictures that cannot run, so no blob is active either.
const blobUrl = async (from: string) => URL.createObjectURL(await (await request(from)).blob());

/**
 * A button that downloads each of a run's files. With `cell`, a query that names one, they are as
 * that cell left them, and the pictures are shown too.
 */
export function Files({ files, runId, cell }: { files: FileInfo[]; runId: string; cell?: string }) {
  if (files.length === 0) return null;
  const pathOf = (name: string) => path`runs/${runId}/files/${name}` + (cell ?? '');

  async function save(name: string): Promise<void> {
    const href = await blobUrl(pathOf(name));
    Object.assign(document.createElement('a'), { href, download: name.split('/').at(-1) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  const pictures = files.filter(({ name }) => cell && /\.(png|jpe?g|gif|webp)$/i.test(name));
  return (
    <div class="files">
      {pictures.slice(0, MAX_PICTURES).map(({ name }) => (
        <Picture key={name} name={name} from={pathOf(name)} />
      ))}
      <div class="row">
        {files.map(({ name, size }) => (
          <Action key={name} class="chip" work={() => save(name)}>
            <span class="hidden">Download </span>↓ {printable(name)}{' '}
            <span class="quiet">{formatBytes(size)}</span>
          </Action>
        ))}
      </div>
    </div>
  );
}

function Picture({ name, from }: { name: string; from: string }) {
  const [{ url, error }, setState] = useState<{ url?: string; error?: string }>({});
  useEffect(() => {
    const made = blobUrl(from);
    made.then(
      (url) => setState({ url }),
      (error) => setState({ error: messageOf(error) }),
    );
    return () => void made.then(URL.revokeObjectURL, () => {});
  }, [from]);

  if (error) return <p class="quiet">{error}</p>;
  const onError = () => setState({ error: `${name} is no picture that can be shown.` });
  return url ? <img src={url} alt={name} onError={onError} /> : null;
}
