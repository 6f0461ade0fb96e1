import picocolors from 'picocolors';
import type { ProgressListener } from '../core/progress.js';
import { CLEAR_LINE, progressPrinter } from '../core/progress-printer.js';
import { printable } from '../core/terminal-text.js';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 80;
// With wrapping off, a live line of any width stays on one row, and can be cleared.
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

/** Progress on stderr: finished lines, and on a terminal one live line with a spinner below them. */
export class Screen {
  readonly #stream = process.stderr;
  readonly #isLive = Boolean(this.#stream.isTTY) && process.env.TERM !== 'dumb';
  readonly colors = picocolors.createColors(this.#isLive && !process.env.NO_COLOR);
  readonly #printProgress = progressPrinter({
    write: this.#stream.write.bind(this.#stream),
    isTTY: this.#isLive,
    columns: this.#stream.columns,
  });
  #status = '';
  #timer: NodeJS.Timeout | undefined;
  #showsBar = false;

  readonly onProgress: ProgressListener = (progress) => {
    this.#showsBar = progress.type === 'bytes' && progress.doneBytes < progress.totalBytes;
    this.#printProgress(progress);
  };

  /** `styled` goes out as it is, so any outside text in it must have passed `printable`. */
  line(styled = ''): void {
    this.#stream.write(`${this.#isLive ? CLEAR_LINE : ''}${styled}\n`);
  }

  /** Sets the live line. Only the end of a long text shows. */
  status(text: string): void {
    if (!this.#isLive) return;
    this.#status = text;
    this.#timer ??= setInterval(() => this.#draw(), FRAME_MS).unref();
  }

  clearStatus(): void {
    if (this.#timer) this.#stream.write(CLEAR_LINE);
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#showsBar = false;
  }

  #draw(): void {
    if (this.#showsBar) return;
    const { cyan, dim } = this.colors;
    const room = (this.#stream.columns || 80) - 4;
    const text = printable(this.#status.slice(-room)).replace(/\s/g, ' ').slice(-room);
    const frame = SPINNER[Math.floor(performance.now() / FRAME_MS) % SPINNER.length];
    this.#stream.write(`${CLEAR_LINE}${WRAP_OFF}${cyan(frame)} ${dim(text)}${WRAP_ON}`);
  }
}
