import { openerOf } from '../../code/opener.js';
import { printable } from '../../core/text.js';
import { highlighter } from '../terminal/highlight.js';
import { LineBuffer } from '../terminal/line-buffer.js';
import type { Surface } from '../terminal/screen.js';

const FENCE = /^\s*(```|~~~|<\/?code>\s*$)/;

/** Shows one reply as it streams. Its idea of what is code is for display alone. */
export class ReplyView {
  readonly #screen: Surface;
  readonly #showsReasoning: boolean;
  readonly #lines = new LineBuffer((line) => this.#show(line));
  readonly #codeShown = new Set<string>();
  #highlight: ((line: string) => string) | undefined;
  #isReasoning = false;

  constructor(screen: Surface, showsReasoning: boolean) {
    this.#screen = screen;
    this.#showsReasoning = showsReasoning;
  }

  add(text: string): void {
    this.#lines.add(text);
    this.#screen.status(this.#isReasoning ? 'Thinking' : this.#lines.partial);
  }

  end(): void {
    this.#lines.flush();
  }

  /** Shows code that is about to run, unless it has just streamed past as code. */
  showCode({ language, code }: { language: string; code: string }): void {
    const lines = code.split('\n');
    if (lines.every((line) => !line.trim() || this.#codeShown.has(line.trim()))) return;
    const highlight = highlighter(language, this.#screen.colors);
    for (const line of lines) this.#showCodeLine(line, highlight);
  }

  #show(line: string): void {
    const screen = this.#screen;
    this.#isReasoning ||= !this.#highlight && /^\s*<think(ing)?>/.test(line);

    if (this.#isReasoning) {
      this.#isReasoning = !/<\/think(ing)?>/.test(line);
      if (this.#showsReasoning) screen.line(`  ${screen.colors.dim(printable(line))}`);
    } else if (FENCE.test(line)) {
      const language = openerOf(line, 'python')?.language ?? '';
      this.#highlight = this.#highlight ? undefined : highlighter(language, screen.colors);
    } else if (this.#highlight) {
      this.#codeShown.add(line.trim());
      this.#showCodeLine(line, this.#highlight);
    } else if (line.trim()) {
      screen.line(`  ${printable(line)}`);
    }
  }

  #showCodeLine(line: string, highlight: (line: string) => string): void {
    this.#screen.line(`  ${this.#screen.colors.dim('│')} ${highlight(printable(line))}`);
  }
}
