/** Draws a run of any kind: its start and end, its phases, and the agents at work in it. */
import { clip, printable } from '../../core/text.js';
import type { RunEvent } from '../../runs/events.js';
import { type PhaseState, RunState } from '../../runs/run-state.js';
import { AgentView } from './agent-view.js';
import type { Screen, Surface } from './screen.js';

// Without --verbose.
const MAX_TEXT_CHARS = 2000;
// A fan-out of thousands gets no more lines than one of ten.
const PROGRESS_LINES = 10;

/** Draws a run and those nested in it, from their events. */
export class RunView {
  /** The id of the outermost run, once it has begun. */
  runId = '';
  readonly #screen: Screen;
  readonly #isVerbose: boolean;
  /** It gets only starts and phases, so it holds nothing that agents print. */
  readonly #state = new RunState();
  readonly #agents = new Map<string, AgentView>();
  /** How many nested runs each agent has had. */
  readonly #counts = new Map<string, number>();

  constructor(screen: Screen, isVerbose = false) {
    this.#screen = screen;
    this.#isVerbose = isVerbose;
  }

  readonly show = (event: RunEvent): void => {
    const screen = this.#screen;
    if (event.parentId === undefined) this.runId = event.runId;
    if (event.type === 'run-start') this.#state.add(event);
    const tookMs = event.time - (this.#state.of(event.runId)?.start?.time ?? event.time);

    if ('phase' in event) {
      this.#showPhase(event, this.#state.of(event.runId)?.phases.get(event.phase));
      this.#state.add(event);
      this.#showWorking();
    } else if (!('workflow' in event)) {
      // A decision on resuming comes before the start of the run that it is about.
      if (event.type === 'run-start' && !this.#agents.has(event.runId)) {
        const surface = event.parentId === undefined ? screen : this.#marginFor(event.agent);
        this.#agents.set(event.runId, new AgentView(surface, this.#isVerbose));
      }
      if (event.type === 'run-end') this.#showWorking();
      this.#agents.get(event.runId)?.show(event, tookMs);
    } else if (event.type === 'run-start') {
      screen.note(
        `${event.resumed ? 'Resuming' : 'Starting'} ${event.workflow}, run ${event.runId}`,
      );
      screen.status('Starting');
    } else {
      screen.clearStatus();
      screen.note(`${event.workflow} ${event.result.status}, ${seconds(tookMs)}`);
    }
  };

  /** The lines of nested runs may interleave, so each bears its agent's name. */
  #marginFor(agent = 'agent'): Surface {
    const screen = this.#screen;
    const count = (this.#counts.get(agent) ?? 0) + 1;
    this.#counts.set(agent, count);
    const name = printable(agent).replace(/\s/g, ' ');
    const margin = screen.colors.cyan(`  ${name}${count > 1 ? ` ${count}` : ''} ┊ `);
    return {
      colors: screen.colors,
      line: (styled = '') => styled && screen.line(margin + styled),
      status: (text) => screen.status(`${agent}: ${text}`),
    };
  }

  /** `before` is where the phase stood until this event. */
  #showPhase(event: Extract<RunEvent, { phase: string }>, before: PhaseState | undefined): void {
    const screen = this.#screen;
    const { bold, cyan, yellow, green, red, dim } = screen.colors;
    const name = printable(event.phase);

    switch (event.type) {
      case 'phase-start':
        screen.line(`${cyan('▸')} ${bold(name)}`);
        break;
      case 'phase-retry':
        this.#write(
          `${yellow('↻')} ${name}, attempt ${event.attempt}, after:`,
          event.error,
          yellow,
        );
        break;
      case 'phase-progress': {
        const { done, total } = event;
        const linesAt = (count = 0) => Math.floor((PROGRESS_LINES * count) / total);
        if (linesAt(done) > linesAt(before?.progress?.done))
          screen.note(`  ${name} ${done}/${total}`);
        break;
      }
      case 'channel':
        if (event.message) {
          const from = printable(String(event.message.from)).replace(/\s/g, ' ');
          this.#write(
            `  ${dim(`${name} ·`)} ${cyan(`${from}:`)}`,
            String(event.message.text),
            String,
          );
        } else if (this.#isVerbose || event.status === 'completed' || event.status === 'failed') {
          screen.note(`  ${name} · channel ${event.status}`);
        }
        break;
      case 'phase-end': {
        const since = before?.status === 'working' ? before.startedAt : undefined;
        const took = since === undefined ? '' : dim(` ${seconds(event.time - since)}`);
        if (event.status === 'completed') screen.line(`${green('✓')} ${name}${took}`);
        else if (event.status === 'skipped') screen.note(`- ${name} skipped`);
        else this.#write(`${red('✗')} ${name}:`, event.error ?? '', red);
      }
    }
  }

  /** Puts the phases that are at work on the live line, or clears it. */
  #showWorking(): void {
    const names = [...(this.#state.of(this.runId)?.phases ?? [])]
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
