import { printable } from '../../core/text.js';
import type { Output } from '../../kernel/cell-run.js';

/** Passes a cell's output on to the command's own streams, made safe for a terminal. */
export class OutputWriter {
  /** A carriage return is harmless before a newline, which may be in the next piece. */
  readonly #held = { stdout: '', stderr: '' };

  readonly write = ({ stream, text }: Output): void => {
    const whole = this.#held[stream] + text;
    this.#held[stream] = whole.endsWith('\r') ? '\r' : '';
    process[stream].write(printable(whole.replace(/\r$/, '')));
  };

  end(): void {
    for (const stream of ['stdout', 'stderr'] as const) {
      process[stream].write(printable(this.#held[stream]));
      this.#held[stream] = '';
    }
  }
}
