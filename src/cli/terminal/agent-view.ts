import { asTerminalLeaves } from '../../core/terminal-output.js';
import { printable, truncate } from '../../core/text.js';
import type { CellResult } from '../../kernel/cell-result.js';
import type { AgentEvent } from '../../runs/events.js';
import { toLiteral } from '../../tools/syntax.js';
import { describeLeftOut } from './print-result.js';
import { LineBuffer, ReplyView } from './reply-view.js';
import type { Surface } from './screen.js';

// Without --verbose, so that a chatty cell does not push its code off the screen.
const MAX_CELL_LINES = 40;
const MAX_LINE_CHARS = 500;

const STATE_NOTES = {
  kept: '',
  restored: 'The cell was undone: variables are as they were before it.',
  lost: 'The interpreter was restarted: variables are lost.',
};

/** Draws the steps of one agent's run: each reply, and what its cells do. */
export class AgentView {
  readonly #screen: Surface;
  readonly #isVerbose: boolean;
  readonly #output = {
    stdout: new LineBuffer((line) => this.#cellLine('›', asTerminalLeaves(line), String)),
    stderr: new LineBuffer((line) =>
      this.#cellLine('›', asTerminalLeaves(line), this.#screen.colors.yellow),
    ),
  };
  #reply: { step: number; view: ReplyView } | undefined;
  #cellLines = 0;

  constructor(screen: Surface, isVerbose: boolean) {
    this.#screen = screen;
    this.#isVerbose = isVerbose;
  }

  /** `tookMs` is the time since the run last started. */
  show(event: AgentEvent, tookMs: number): void {
    const screen = this.#screen;
    const { bold, cyan, red, dim } = screen.colors;

    switch (event.type) {
      case 'run-start': {
        const place = printable(`${event.model} on the ${event.backend} sandbox`);
        this.#reply = undefined;
        screen.line(dim(event.resumed ? `Resuming with ${place}` : place));
        screen.status(event.resumed ? 'Resuming' : 'Waiting for the model');
        break;
      }
      case 'text-delta':
        if (event.restart) this.#reply = undefined;
        else this.#replyView(event.step).add(event.text);
        break;
      case 'reply':
        this.#replyView(event.step).end();
        this.#detail(`${event.usage.inputTokens} tokens in, ${event.usage.outputTokens} out`);
        screen.status('Working');
        break;
      case 'summary':
        screen.line();
        screen.line(dim('Summarised the earlier history, to save room'));
        this.#detail(`${event.usage.inputTokens} tokens in, ${event.usage.outputTokens} out`);
        break;
      case 'cell-start':
        this.#replyView(event.step).showCode(event);
        this.#cellLines = 0;
        screen.status('Running');
        break;
      case 'output':
        this.#output[event.stream].add(event.text);
        screen.status(
          asTerminalLeaves(this.#output[event.stream].partial.slice(-MAX_LINE_CHARS)) || 'Running',
        );
        break;
      case 'display':
        if (event.file) this.#cellLine('▣', event.file, dim);
        break;
      case 'approval-result':
        if (event.approved) this.#cellLine('✓', `${event.tool} was approved`, dim);
        else this.#cellLine('✗', `${event.tool} was denied`, dim);
        break;
      case 'handoff':
        screen.line();
        screen.line(bold(printable(`Handing off to ${event.to}`)));
        break;
      case 'tool-call':
        this.#cellLine('→', `${event.tool} ${toLiteral(event.input)}`, cyan);
        break;
      case 'tool-result':
        if ('error' in event) this.#cellLine('←', `${event.tool}: ${event.error}`, red);
        else if (this.#isVerbose) {
          this.#cellLine('←', `${event.tool} ${toLiteral(event.output)}`, cyan);
        }
        break;
      case 'cell-end':
        this.#endCell(event.result);
        screen.status('Waiting for the model');
        break;
      case 'run-end': {
        const { steps, usage, leftOut } = event.result;
        for (const note of describeLeftOut(leftOut)) screen.line(dim(printable(note)));
        const seconds = (tookMs / 1000).toFixed(1);
        screen.line();
        screen.line(
          dim(`${steps} step${steps === 1 ? '' : 's'}, ${usage.totalTokens} tokens, ${seconds} s`),
        );
        break;
      }
    }
  }

  #replyView(step: number): ReplyView {
    if (this.#reply?.step !== step) {
      this.#screen.line();
      this.#screen.line(this.#screen.colors.bold(`Step ${step}`));
      this.#reply = { step, view: new ReplyView(this.#screen, this.#isVerbose) };
    }
    return this.#reply.view;
  }

  #endCell({ value, error, state, durationMs }: CellResult): void {
    const screen = this.#screen;
    const { red, yellow, dim } = screen.colors;
    this.#output.stdout.flush();
    this.#output.stderr.flush();
    for (const line of value?.split('\n') ?? []) this.#cellLine('›', line, String);

    const hidden = this.#isVerbose ? 0 : this.#cellLines - MAX_CELL_LINES;
    if (hidden > 0) screen.line(dim(`  … ${hidden} more lines; --verbose shows them`));

    this.#cellLines = 0;
    const failure =
      error && (this.#isVerbose ? error.traceback : `${error.name}: ${error.message}`);
    for (const line of failure?.trimEnd().split('\n') ?? []) this.#cellLine('✗', line, red);
    if (STATE_NOTES[state]) screen.line(`  ${yellow(STATE_NOTES[state])}`);
    this.#detail(`ran in ${Math.round(durationMs)} ms`);
  }

  #cellLine(mark: string, text: string, color: (text: string) => string): void {
    this.#cellLines += 1;
    if (!this.#isVerbose && this.#cellLines > MAX_CELL_LINES) return;
    const kept = this.#isVerbose ? text : truncate(text, MAX_LINE_CHARS);
    const shown = printable(kept).replace(/\r?\n/g, ' ');
    this.#screen.line(`  ${this.#screen.colors.dim(mark)} ${color(shown)}`);
  }

  #detail(text: string): void {
    if (this.#isVerbose) this.#screen.line(this.#screen.colors.dim(`  (${text})`));
  }
}
