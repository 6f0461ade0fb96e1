import { clip, printable } from '../../core/text.js';
import type { RunEvent } from '../../runs/events.js';
import { type PartState, RunState } from '../../runs/run-state.js';
import { TeamView } from '../terminal/run-view.js';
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
  /** It gets only the workflow's own events, so it holds nothing that agents print. */
  readonly #state = new RunState();

  constructor(screen: Surface, isVerbose: boolean) {
    this.#screen = screen;
    this.#isVerbose = isVerbose;
    this.#agents = new TeamView(screen, isVerbose);
  }

  show(event: RunEvent): void {
    if ('phase' in event) {
      this.#showPhase(event);
      this.#state.add(event);
      this.#showStatus();
    } else if ('workflow' in event) {
      this.#state.add(event);
      this.#showRun(event);
    } else {
      this.#agents.show(event);
      if (event.type === 'run-end') this.#showStatus();
    }
  }

  get #run(): PartState | undefined {
    return this.#state.parts[0];
  }

  #showRun(event: Extract<RunEvent, { workflow: string }>): void {
    const screen = this.#screen;
    const note = (text: string) => screen.line(screen.colors.dim(printable(text)));

    if (event.type === 'run-start') {
      note(`${event.resumed ? 'Resuming' : 'Starting'} ${event.workflow}, run ${event.runId}`);
      screen.status('Starting');
    } else {
      screen.clearStatus();
      const took = seconds(event.time - (this.#run?.start?.time ?? event.time));
      note(`${event.workflow} ${event.result.status}, ${took}`);
    }
  }

  /** Called before the state has the event, so that it can tell what has changed. */
  #showPhase(event: Extract<RunEvent, { phase: string }>): void {
    const { bold, cyan, yellow } = this.#screen.colors;
    const name = printable(event.phase);

    switch (event.type) {
      case 'phase-start':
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

  #showProgress({ phase, done, total }: EventOf<'phase-progress'>): void {
    const linesAt = (count: number) => Math.floor((PROGRESS_LINES * count) / total);
    if (linesAt(done) > linesAt(this.#run?.phases.get(phase)?.progress?.done ?? 0)) {
      this.#screen.line(this.#screen.colors.dim(printable(`  ${phase} ${done}/${total}`)));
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
    const before = this.#run?.phases.get(phase);
    const since = before?.status === 'working' ? before.startedAt : undefined;
    const took = since === undefined ? '' : dim(` ${seconds(time - since)}`);

    if (status === 'completed') this.#screen.line(`${green('✓')} ${name}${took}`);
    else if (status === 'skipped') this.#screen.line(dim(`- ${name} skipped`));
    else this.#write(`${red('✗')} ${name}:`, error, red);
  }

  #showStatus(): void {
    const names = [...(this.#run?.phases ?? [])]
      .filter(([, { status }]) => status === 'working')
      .map(([name, { progress }]) =>
        progress ? `${name} ${progress.done}/${progress.total}` : name,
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
