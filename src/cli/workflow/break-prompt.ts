import { printable } from '../../core/text.js';
import { abortable } from '../../core/timing.js';
import type { BreakHandler } from '../../workflow/engine.js';
import type { Screen } from '../terminal/screen.js';

/** Asks at each of a workflow's breaks. Once stdin has ended, the run goes on by itself. */
export function breakPrompt(screen: Screen, signal: AbortSignal): BreakHandler {
  const { bold, yellow, dim } = screen.colors;

  return async ({ phase, iteration }) => {
    const next = printable(iteration ? `iteration ${iteration} of ${phase}` : phase);
    const choices = dim('[Enter goes on, q quits, or type a message for the agents]');
    const question = `${yellow('?')} Next is ${bold(next)}. ${choices} `;
    const answer = await abortable(screen.ask([question]), signal);
    return /^q(uit)?$/i.test(answer) ? { quit: true } : { message: answer || undefined };
  };
}
