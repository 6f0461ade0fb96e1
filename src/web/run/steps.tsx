/** What an agent wrote and what came of it, step by step. */

import { useEffect, useState } from 'preact/hooks';
import { type Part, splitReply } from '../../code/split-reply.js';
import { messageOf } from '../../core/errors.js';
import { clip, formatBytes, printable, truncate } from '../../core/text.js';
import type { FileInfo } from '../../kernel/cell-result.js';
import { path, request, useAction } from '../client.js';
import { formatDuration, formatOutput, formatValue } from '../format.js';
import { Badge, Block, Code, Problem } from '../parts.js';
import type { Call, Cell, Note, Step, Thread } from './transcript.js';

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
export function ThreadView({ thread, whole }: { thread: Thread; whole: Whole }) {
  return (
    <>
      {thread.items.map((item, key) => {
        if (item.kind === 'note') return <NoteView key={key} note={item} />;
        if (item.kind === 'step') {
          return <StepView key={key} step={item} thread={thread} whole={whole} />;
        }
        return (
          <details key={key} class="nested" open>
            <summary>
              <b>{item.agent ?? 'Agent'}</b>{' '}
              <span class="quiet">{truncate(item.task ?? '', 200)}</span>
            </summary>
            <ThreadView thread={item} whole={whole} />
          </details>
        );
      })}
    </>
  );
}

function NoteView({ note: { from, text, status } }: { note: Note }) {
  return (
    <div class="note">
      <b>{from}</b> {status && <Badge status={status} />}
      {text && <p class="prose">{clip(text, MAX_SHOWN_CHARS)}</p>}
    </div>
  );
}

function StepView({ step, thread, whole }: { step: Step; thread: Thread; whole: Whole }) {
  // A reply that is the answer is shown as that.
  if (step.cells.length === 0 && step.text.trim() === whole.answer) return null;
  // Once code runs, its cell shows it.
  const parts = paragraphsOf(step.text).filter((part) =>
    part.type === 'prose' ? part.text.trim() : step.cells.length === 0,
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
        <CellView key={cell.number} cell={cell} thread={thread} whole={whole} />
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

function CellView({ cell, thread, whole }: { cell: Cell; thread: Thread; whole: Whole }) {
  const { result, calls } = cell;
  const printed = result
    ? [result.stdout, result.stderr, result.value]
        .filter(Boolean)
        .map((text) => text?.trimEnd())
        .join('\n')
    : cell.printed;
  const unfinished = calls.some(({ isAsking }) => isAsking) ? 'waiting' : whole.unfinished;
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
        <CallView key={call.id} call={call} />
      ))}
      {printed && <Block kind="output">{formatOutput(printed)}</Block>}
      {result?.error && <Block kind="output bad">{formatOutput(result.error.traceback)}</Block>}
      <Files
        files={result?.files ?? []}
        place={{ runId: whole.runId, cell: { runId: thread.runId, number: cell.number } }}
      />
    </div>
  );
}

function CallView({ call: { tool, input, isAsking, decision, result } }: { call: Call }) {
  const given = formatValue(input);
  const gave = result && ('error' in result ? result.error : formatValue(result.output));
  return (
    <details class="call">
      <summary>
        <code>
          <b>{tool}</b> {truncate(given.replace(/\s+/g, ' '), 80)}
        </code>{' '}
        {isAsking && <Badge status="waiting" />}
        {decision && <Badge status={decision.approved ? 'approved' : 'denied'} />}
        {result && 'error' in result && <Badge status="failed" />}
      </summary>
      <Block>{clip(given, MAX_SHOWN_CHARS)}</Block>
      {decision?.reason && <p class="prose">{decision.reason}</p>}
      {gave !== undefined && <Block>→ {clip(gave, MAX_SHOWN_CHARS)}</Block>}
    </details>
  );
}

/** Where some files are kept: in a run, and perhaps as one cell of one of its threads left them. */
interface Place {
  runId: string;
  cell?: { runId: string; number: number };
}

// The server gives a type only to pictures that cannot run, so no blob is active either.
const blobUrl = async (from: string) => URL.createObjectURL(await (await request(from)).blob());

function pathOf({ runId, cell }: Place, { name }: FileInfo): string {
  return (
    path`runs/${runId}/files/${name}` + (cell ? path`?run=${cell.runId}&cell=${cell.number}` : '')
  );
}

/** A button that downloads each file. Those of a cell that are pictures are shown too. */
export function Files({ files, place }: { files: FileInfo[]; place: Place }) {
  const { act, error } = useAction();
  if (files.length === 0) return null;

  async function download(file: FileInfo): Promise<void> {
    const href = await blobUrl(pathOf(place, file));
    Object.assign(document.createElement('a'), {
      href,
      download: file.name.split('/').at(-1),
    }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  const pictures = files.filter(({ name }) => place.cell && /\.(png|jpe?g|gif|webp)$/i.test(name));
  return (
    <div class="files">
      {pictures.slice(0, MAX_PICTURES).map((file) => (
        <Picture key={file.name} name={file.name} from={pathOf(place, file)} />
      ))}
      <div class="row">
        {files.map((file) => (
          <button
            key={file.name}
            type="button"
            class="chip"
            onClick={() => act(() => download(file))}
          >
            <span class="hidden">Download </span>↓ {printable(file.name)}{' '}
            <span class="quiet">{formatBytes(file.size)}</span>
          </button>
        ))}
      </div>
      <Problem error={error} />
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
