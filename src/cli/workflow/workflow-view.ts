import { clip, printable } from '../../core/text.js';
import type { RunEvent } from '../../runs/events.js';
import { TeamView } from '../agent/team-view.js';
import type { Surface } from '../terminal/screen.js';

type EventOf<Type> = Extract<RunEvent, { type: Type }>;

// Without --verbose.
const MAX_TEXT_CHARS = 2000;
// A fan-out of thousands gets no more lines than one of ten.
const PROGRESS_LINES = 10;

/**
 * Draws a workflow's events. Those of agents, inside a workflow or not, go to a {@link TeamView}.
 */
export class WorkflowView {
  readonly #screen: Surface;
  readonly #isVerbose: boolean;
  readonly #agents: TeamView;
  /** The phases under way. */
  readonly #working = new Map<string, { since: number; share: number; count?: string }>();
  #started = 0;

  constructor(screen: Surface, isVerbose: boolean) {
    this.#screen = screen;
    this.#isVerbose = isVerbose;
    this.#agents = new TeamView(screen, isVerbose);
  }

  show(event: RunEvent): void {
    if ('phase' in event) {
      this.#showPhase(event);
      this.#showStatus();
    } else if ('workflow' in event) {
      this.#showRun(event);
    } else {
      this.#agents.show(event);
      if (event.type === 'run-end') this.#showStatus();
    }
  }

  #showRun(event: Extract<RunEvent, { workflow: string }>): void {
    const screen = this.#screen;
    const note = (text: string) => screen.line(screen.colors.dim(printable(text)));
    this.#working.clear();

    if (event.type === 'run-start') {
      this.#started = event.time;
      note(`${event.resumed ? 'Resuming' : 'Starting'} ${event.workflow}, run ${event.runId}`);
      screen.status('Starting');
    } else {
      screen.clearStatus();
      note(`${event.workflow} ${event.result.status}, ${seconds(event.time - this.#started)}`);
    }
  }

  #showPhase(event: Extract<RunEvent, { phase: string }>): void {
    const { bold, cyan, yellow } = this.#screen.colors;
    const name = printable(event.phase);

    switch (event.type) {
      case 'phase-start':
        this.#working.set(event.phase, { since: event.time, share: 0 });
        this.#screen.line(`${cyan('▸')} ${bold(name)}`);
        break;
      case 'phase-retry':
        this.#write(
          `${yellow('↻')} ${name}, attempt ${event.attempt}, after:`,
          event.error,
          yellow,
        );
        break;
      case 'phase-progress':
        this.#showProgress(event);
        break;
      case 'channel':
        this.#showChannel(event);
        break;
      case 'phase-end':
        this.#showEnd(event);
        break;
    }
  }

  #showProgress({ phase, done, total, time }: EventOf<'phase-progress'>): void {
    const before = this.#working.get(phase) ?? { since: time, share: 0 };
    const share = Math.floor((PROGRESS_LINES * done) / total);
    const count = `${done}/${total}`;
    this.#working.set(phase, { since: before.since, share, count });
    if (share > before.share) {
      this.#screen.line(this.#screen.colors.dim(printable(`  ${phase} ${count}`)));
    }
  }

  #showChannel({ phase, message, status }: EventOf<'channel'>): void {
    const { cyan, dim } = this.#screen.colors;
    const name = printable(phase);
    if (message) {
      const from = printable(String(message.from)).replace(/\s/g, ' ');
      this.#write(`  ${dim(`${name} ·`)} ${cyan(`${from}:`)}`, String(message.text), String);
    } else if (this.#isVerbose || status === 'completed' || status === 'failed') {
      this.#screen.line(dim(`  ${name} · channel ${status}`));
    }
  }

  #showEnd({ phase, status, error = '', time }: EventOf<'phase-end'>): void {
    const { green, red, dim } = this.#screen.colors;
    const name = printable(phase);
    const since = this.#working.get(phase)?.since;
    const took = since === undefined ? '' : dim(` ${seconds(time - since)}`);
    this.#working.delete(phase);

    if (status === 'completed') this.#screen.line(`${green('✓')} ${name}${took}`);
    else if (status === 'skipped') this.#screen.line(dim(`- ${name} skipped`));
    else this.#write(`${red('✗')} ${name}:`, error, red);
  }

  #showStatus(): void {
    const names = [...this.#working].map(([name, { count }]) =>
      count ? `${name} ${count}` : name,
    );
    if (names.length > 0) this.#screen.status(names.join(', '));
    else this.#screen.clearStatus();
  }

  /** Several lines of outside text are indented, so that none passes for one of the view's own. */
  #write(styled: string, text: string, color: (text: string) => string): void {
    const kept = this.#isVerbose ? text : clip(text, MAX_TEXT_CHARS);
    const lines = printable(kept.trimEnd()).split(/\r?\n/);
    this.#screen.line(lines.length > 1 ? styled : `${styled} ${color(lines.join(''))}`);
    if (lines.length > 1) for (const line of lines) this.#screen.line(`    ${color(line)}`);
  }
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}
