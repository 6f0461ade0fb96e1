/** The terminal that a command reports to, and asks questions on. */
import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import picocolors from 'picocolors';
import { CLEAR_LINE, type ProgressListener, progressPrinter } from '../../core/progress.js';
import { clip, printable } from '../../core/text.js';
import { abortable } from '../../core/timing.js';
import { isRecord } from '../../core/values.js';
import type { ApprovalHandler, ToolCall } from '../../kernel/call-handler.js';
import { toLiteral } from '../../tools/syntax.js';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 80;
// With wrapping off, a live line of any width stays on one row, and can be cleared.
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

/** What a view draws on. */
export type Surface = Pick<Screen, 'colors' | 'line' | 'status'>;

/** Finished lines, and on a terminal one live line with a spinner below them, or a question. */
export class Screen {
  readonly colors: ReturnType<typeof picocolors.createColors>;
  readonly #stream: NodeJS.WriteStream;
  readonly #isLive: boolean;
  readonly #printProgress: ProgressListener;
  #questions: Promise<unknown> = Promise.resolve();
  #asking = new AbortController();
  /** The lines that wait while a question is open. */
  #held: string[] | undefined;
  #status = '';
  #timer: NodeJS.Timeout | undefined;
  #showsBar = false;

  constructor(stream: NodeJS.WriteStream = process.stderr) {
    const isTTY = Boolean(stream.isTTY) && process.env.TERM !== 'dumb';
    this.#stream = stream;
    this.#isLive = isTTY;
    this.colors = picocolors.createColors(isTTY && !process.env.NO_COLOR);
    this.#printProgress = progressPrinter({
      write: stream.write.bind(stream),
      isTTY,
      columns: stream.columns,
    });
  }

  readonly onProgress: ProgressListener = (progress) => {
    this.#showsBar = progress.type === 'bytes' && progress.doneBytes < progress.totalBytes;
    this.#printProgress(progress);
  };

  /** `styled` goes out as it is, so any outside text in it must have passed `printable`. */
  line(styled = ''): void {
    if (this.#held) this.#held.push(styled);
    else this.#stream.write(`${this.#isLive ? CLEAR_LINE : ''}${styled}\n`);
  }

  /** A dim line, made safe for a terminal. */
  note(text: string): void {
    this.line(this.colors.dim(printable(text)));
  }

  /** Shows styled lines, and gives the line that is typed. Questions take turns. */
  ask(lines: string[]): Promise<string> {
    const { signal } = this.#asking;
    const answer = this.#questions.then(async () => {
      // What led to the question is drawn first.
      await setImmediate();
      signal.throwIfAborted();
      this.clearStatus();
      this.#held = [];
      this.#stream.write(lines.join('\n'));
      try {
        const line = await readLine(signal);
        // Only a terminal shows what it is given.
        if (!process.stdin.isTTY) this.#stream.write(`${printable(line)}\n`);
        return line;
      } finally {
        this.#release();
      }
    });
    this.#questions = answer.catch(() => {});
    return answer;
  }

  /** Withdraws the questions that are open or waiting, and clears the live line. */
  settle(): void {
    if (this.#held) this.#stream.write('\n');
    this.#release();
    this.#asking.abort();
    this.#asking = new AbortController();
    this.clearStatus();
  }

  /** Sets the live line. Only the end of a long text shows. */
  status(text: string): void {
    if (!this.#isLive) return;
    this.#status = text;
    this.#timer ??= setInterval(() => this.#draw(), FRAME_MS).unref();
  }

  clearStatus(): void {
    if (this.#timer && !this.#held) this.#stream.write(CLEAR_LINE);
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#showsBar = false;
  }

  #release(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const styled of held) this.line(styled);
  }

  #draw(): void {
    if (this.#showsBar || this.#held) return;
    const { cyan, dim } = this.colors;
    const room = (this.#stream.columns || 80) - 4;
    const text = printable(this.#status.slice(-room)).replace(/\s/g, ' ').slice(-room);
    const frame = SPINNER[Math.floor(performance.now() / FRAME_MS) % SPINNER.length];
    this.#stream.write(`${CLEAR_LINE}${WRAP_OFF}${cyan(frame)} ${dim(text)}${WRAP_ON}`);
  }
}

/** A pipe gives many lines at once, so one reader keeps them for the questions to come. */
let pipedLines: AsyncIterator<string> | undefined;

/** The next line of stdin, trimmed. Empty at the end of the input. */
async function readLine(signal: AbortSignal): Promise<string> {
  if (process.stdin.isTTY) return readTyped(signal);
  if (!pipedLines && process.stdin.readableEnded) return '';
  pipedLines ??= createInterface({ input: process.stdin, crlfDelay: Infinity })[
    Symbol.asyncIterator
  ]();
  const { done, value } = await abortable(pipedLines.next(), signal);
  return done ? '' : value.trim();
}

/**
 * The terminal does the editing, so Ctrl-C is still a signal. Between questions it is left to
 * others.
 */
function readTyped(signal: AbortSignal): Promise<string> {
  if (process.stdin.readableEnded) return Promise.resolve('');
  const reader = createInterface({ input: process.stdin, terminal: false, signal });
  return new Promise<string>((resolve) => {
    reader.once('line', (line) => resolve(line.trim())).once('close', () => resolve(''));
  }).finally(() => reader.close());
}

const MAX_ARGUMENT_CHARS = 20_000;

/** A call's arguments, one to a line, and safe for a terminal. */
export function argumentLines({ input }: ToolCall): string[] {
  const entries = isRecord(input) ? Object.entries(input) : [['input', input]];
  return entries.map(([key, value]) => {
    const name = /^[\w-]+$/.test(String(key)) ? key : toLiteral(key);
    return printable(`    ${name} = ${clip(toLiteral(value), MAX_ARGUMENT_CHARS)}`);
  });
}

/** Asks the person at the terminal, a call at a time. Undefined if nobody is there. */
export function approvalPrompt(screen: Screen): ApprovalHandler | undefined {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return undefined;
  const { bold, yellow, dim } = screen.colors;

  return async (call) => {
    const answer = await screen.ask([
      `  ${yellow('?')} ${bold(printable(call.tool))} needs approval`,
      ...argumentLines(call),
      `  Allow it? ${dim('[y, n, or say why not]')} `,
    ]);
    if (/^y(es)?$/i.test(answer)) return { approved: true };
    return { approved: false, reason: /^(no?)?$/i.test(answer) ? 'the user said no' : answer };
  };
}
