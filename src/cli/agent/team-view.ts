import { printable } from '../../core/text.js';
import type { AgentEvent } from '../../runs/events.js';
import type { Surface } from '../terminal/screen.js';
import { RunView } from './run-view.js';

/**
 * Draws a run and those nested in it. Their lines may interleave, so each bears its agent's name.
 */
export class TeamView {
  readonly #screen: Surface;
  readonly #isVerbose: boolean;
  readonly #views = new Map<string, RunView>();
  readonly #counts = new Map<string, number>();

  constructor(screen: Surface, isVerbose: boolean) {
    this.#screen = screen;
    this.#isVerbose = isVerbose;
  }

  show(event: AgentEvent): void {
    // A decision on resuming comes before the start of the run that it is about.
    if (event.type === 'run-start' && !this.#views.has(event.runId)) {
      const surface = event.parentId === undefined ? this.#screen : this.#marginFor(event.agent);
      this.#views.set(event.runId, new RunView(surface, this.#isVerbose));
    }
    this.#views.get(event.runId)?.show(event);
  }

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
      clearStatus: () => screen.clearStatus(),
    };
  }
}
