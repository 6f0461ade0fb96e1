/** What a chat shows of a run's events, in terms that each protocol only has to spell. */
import { RUN_CODE } from '../agent/actions.js';
import { answerOf } from '../code/extract-code.js';
import { clip } from '../core/text.js';
import type { Json } from '../core/values.js';
import type { CellResult, FileInfo } from '../kernel/cell-result.js';
import type { AgentEvent, RunResult } from '../runs/events.js';
import { plainJson } from './plain-json.js';
import { SpokenText } from './spoken-text.js';

/** The output of a `run_code` call in a chat. */
export type CodeOutput = {
  /** `paused` code waits for an approval. Past `running` and that, it is the cell's own status. */
  status: 'running' | 'paused' | CellResult['status'];
  /** What it has printed, and then the value of its last expression or its traceback. */
  text: string;
};

/** A file, and where a page gets it. */
export type ShownFile = { name: string; mediaType: string; url: string };

/** How a stream ends. `stopped` and `failed` are runs with no result. */
export type Outcome =
  | { status: 'answered'; answer: Json }
  | { status: 'paused'; approvals: { id: string; tool: string }[] }
  | { status: 'step-limit' | 'budget' | 'stopped' | 'failed' };

/** One change to what a chat shows. An `id` is the same each time that a run is told. */
export type Update =
  | { type: 'start'; runId: string }
  | { type: 'step' }
  | { type: 'text-start' | 'text-end'; id: string }
  | { type: 'text'; id: string; text: string }
  | { type: 'call'; id: string; tool: string; input: Json }
  | { type: 'progress' | 'result'; id: string; output: Json }
  | { type: 'error'; id: string; message: string }
  /** With `wasAsked`, the page has shown this call's request for approval. */
  | { type: 'denied'; id: string; reason: string | undefined; wasAsked: boolean }
  | { type: 'file'; id: string; file: ShownFile }
  | { type: 'end'; outcome: Outcome };

/** Where a page gets a file, as that `cell` left it or else as it stands. Undefined if not yet known. */
export type Linker = (
  file: FileInfo & { data?: Uint8Array },
  made: { runId: string; cell?: number },
) => string | undefined;

type EventOf<Type> = Extract<AgentEvent, { type: Type }>;

interface OpenCell {
  id: string;
  printed: string;
  updates: number;
  updatedAt: number;
}

const MAX_OUTPUT_CHARS = 20_000;
// Each update has all the output so far, so after the first few they are spaced out.
const FREE_UPDATES = 20;
const UPDATE_MS = 250;

/** Turns one run's events into updates. */
export class Narrator {
  readonly #link: Linker;
  #runId: string | undefined;
  /** The outermost run, and those that it has handed off to. An agent that is a tool is not heard. */
  readonly #speakers = new Set<string>();
  /** By the id of the run. */
  readonly #cells = new Map<string, OpenCell>();
  readonly #announced = new Set<string>();
  /** The calls that need approval and have not ended. */
  readonly #openCalls = new Set<string>();
  /** Those of them whose requests the page has had. */
  readonly #asked = new Set<string>();
  /** By name, the files that the page has as they stand, and for a paused cell's their size then. */
  readonly #shownFiles = new Map<string, number | undefined>();
  /** `prose` is its whole reply, unless that has led to code. */
  #step: { id: string; text: SpokenText; prose?: string | undefined } | undefined;
  #textId: string | undefined;
  #result: RunResult | undefined;

  constructor(link: Linker) {
    this.#link = link;
  }

  /** Takes in the events up to a pause, which the page has been told of before. */
  skip(events: readonly AgentEvent[]): void {
    for (const event of events) Array.from(this.add(event));
    for (const id of this.#openCalls) this.#asked.add(id);
    this.#result = undefined;
  }

  *add(event: AgentEvent): Generator<Update> {
    const { runId, parentId } = event;
    if (parentId === undefined) this.#runId = runId;
    this.#result = undefined;
    if (event.type === 'run-start') {
      const isHeard = !parentId || (this.#speakers.has(parentId) && !this.#cells.has(parentId));
      if (isHeard) this.#speakers.add(runId);
      // A reply that was cut off is asked for again.
      if (isHeard) yield* this.#restartText();
    }
    if (event.type === 'run-end' && parentId === undefined) yield* this.#endRun(event);
    else if ('tool' in event) yield* this.#addToCall(event);
    else if (this.#speakers.has(runId)) yield* this.#addToStep(event);
  }

  /** No more events come. `otherwise` is the outcome of a run that gave no result. */
  *end(otherwise: 'stopped' | 'failed'): Generator<Update> {
    const outcome = this.#result ? outcomeOf(this.#result) : { status: otherwise };
    const waiting = outcome.status === 'paused' ? outcome.approvals.map(({ id }) => id) : [];
    yield* this.#endText();

    for (const id of [...[...this.#cells.values()].map(({ id }) => id), ...this.#openCalls]) {
      if (waiting.includes(id)) continue;
      // useChat sends decisions only once every other call has an output.
      if (waiting.length > 0) yield { type: 'result', id, output: { status: 'paused', text: '' } };
      else yield { type: 'error', id, message: 'The run ended before this did.' };
    }
    yield { type: 'end', outcome };
  }

  *#addToStep(event: AgentEvent): Generator<Update> {
    if (event.type === 'text-delta' || event.type === 'reply') yield* this.#addToReply(event);
    if (event.type === 'cell-start') {
      const id = `${event.runId}:cell-${event.cell}`;
      this.#cells.set(event.runId, { id, printed: '', updates: 0, updatedAt: 0 });
      if (this.#step) this.#step.prose = undefined;
      yield* this.#announce(id, RUN_CODE, { language: event.language, code: event.code });
    }

    const cell = this.#cells.get(event.runId);
    if (cell && event.type === 'output') yield* addOutput(cell, event);
    if (cell && event.type === 'cell-end') {
      this.#cells.delete(event.runId);
      yield { type: 'result', id: cell.id, output: outputOf(event.result) };
      yield* this.#showPictures(event);
    }
  }

  *#addToReply(event: EventOf<'text-delta' | 'reply'>): Generator<Update> {
    const id = `${event.runId}:step-${event.step}`;
    if (event.type === 'text-delta' && event.restart) yield* this.#restartText();
    if (this.#step?.id !== id) {
      yield* this.#endText();
      this.#step = { id, text: new SpokenText() };
      yield { type: 'step' };
    }
    const { text } = this.#step;
    if (event.type === 'reply') this.#step.prose = answerOf(event.text);
    yield* this.#say(event.type === 'reply' ? text.finish() : text.add(event.text), event);
  }

  /** Of the calls that code makes, only those that need approval are the user's business. */
  *#addToCall(event: Extract<AgentEvent, { tool: string }>): Generator<Update> {
    const { id } = event;
    if (event.type === 'approval-request') {
      this.#openCalls.add(id);
      yield* this.#announce(id, event.tool, plainJson(event.input));
    } else if (event.type === 'approval-result') {
      // Events that begin with a decision go on from a stream that asked for it.
      const wasAsked = this.#asked.has(id) || !this.#announced.has(id);
      if (event.approved) return void this.#openCalls.add(id);
      this.#openCalls.delete(id);
      yield { type: 'denied', id, reason: event.reason, wasAsked };
    } else if (event.type === 'tool-result' && this.#openCalls.delete(id)) {
      yield 'error' in event
        ? { type: 'error', id, message: event.error }
        : { type: 'result', id, output: plainJson(event.output) };
    }
  }

  *#announce(id: string, tool: string, input: Json): Generator<Update> {
    yield* this.#endText();
    if (!this.#announced.has(id)) yield { type: 'call', id, tool, input };
    this.#announced.add(id);
  }

  *#endRun(event: EventOf<'run-end'>): Generator<Update> {
    const { result, runId } = event;
    this.#result = result;
    if (result.status === 'answered') {
      const prose = this.#step?.prose;
      const answer = prose ?? textOf(result.answer);
      // The words before some code may end with its answer by chance, as "2024" does with 4.
      const isInReply = prose !== undefined || this.#step?.text.is(answer.trim());
      const rest = isInReply ? this.#step?.text.restOf(answer.trim()) : undefined;
      if (rest === undefined) yield* this.#endText();
      yield* this.#say(rest ?? answer, event);
    }
    yield* this.#endText();

    const isPaused = result.status === 'paused';
    for (const { id, printed } of isPaused ? this.#cells.values() : []) {
      yield { type: 'result', id, output: { status: 'paused', text: printed } };
    }
    if (isPaused) this.#cells.clear();
    for (const file of result.files.filter(({ name }) => !this.#shownFiles.has(name))) {
      yield* this.#showFile(file, this.#link(file, { runId }), event);
      this.#shownFiles.set(file.name, isPaused ? file.size : undefined);
    }
  }

  /** Other files wait for the end of the run, as later cells often change them. */
  *#showPictures(event: EventOf<'cell-end'>): Generator<Update> {
    for (const file of event.result.files) {
      const wasShownAtPause = this.#shownFiles.get(file.name) === file.size;
      const isPicture = file.mediaType.startsWith('image/');
      const url = isPicture && !wasShownAtPause ? this.#link(file, event) : undefined;
      yield* this.#showFile(file, url, event);
      if (url || wasShownAtPause) this.#shownFiles.set(file.name, undefined);
      else this.#shownFiles.delete(file.name);
    }
  }

  *#showFile(file: FileInfo, url: string | undefined, { seq }: AgentEvent): Generator<Update> {
    const { name, mediaType } = file;
    const id = `${this.#runId}:file-${seq}-${name}`;
    if (url) yield { type: 'file', id, file: { name, mediaType, url } };
  }

  *#say(text: string, { runId, seq }: AgentEvent): Generator<Update> {
    if (text === '') return;
    if (this.#textId === undefined) {
      this.#textId = `${runId}:text-${seq}`;
      yield { type: 'text-start', id: this.#textId };
    }
    yield { type: 'text', id: this.#textId, text };
  }

  *#restartText(): Generator<Update> {
    yield* this.#endText();
    if (this.#step) this.#step.text = new SpokenText();
  }

  *#endText(): Generator<Update> {
    if (this.#textId !== undefined) yield { type: 'text-end', id: this.#textId };
    this.#textId = undefined;
  }
}

function* addOutput(cell: OpenCell, { text, time }: EventOf<'output'>): Generator<Update> {
  cell.printed = (cell.printed + text).slice(-MAX_OUTPUT_CHARS);
  if (++cell.updates > FREE_UPDATES && time - cell.updatedAt < UPDATE_MS) return;
  cell.updatedAt = time;
  yield { type: 'progress', id: cell.id, output: { status: 'running', text: cell.printed } };
}

function outputOf({ status, stdout, stderr, value, error }: CellResult): CodeOutput {
  const pieces = [stdout, stderr, value, error?.traceback].flatMap((piece) => piece || []);
  const text = pieces.map((piece) => (piece.endsWith('\n') ? piece : `${piece}\n`)).join('');
  return { status, text: clip(text, MAX_OUTPUT_CHARS) };
}

function outcomeOf(result: RunResult): Outcome {
  if (result.status === 'answered') return { status: 'answered', answer: plainJson(result.answer) };
  if (result.status !== 'paused') return { status: result.status };
  return { status: 'paused', approvals: result.approvals.map(({ id, tool }) => ({ id, tool })) };
}

function textOf(answer: unknown): string {
  const json = plainJson(answer) ?? '';
  return typeof json === 'string' ? json : JSON.stringify(json, null, 2);
}
