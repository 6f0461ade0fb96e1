import { Countdown } from '../../core/timing.js';
import type { Surroundings } from '../agents/phase-agents.js';

/**
 * Starts an attempt's time limit. It stands still while the surroundings that it gives wait for a
 * person.
 */
export function startTimeLimit(limitMs: number, around: Surroundings, onExpiry: () => void) {
  const countdown = new Countdown(limitMs, onExpiry);
  let waits = 0;
  countdown.resume();

  function untimed<Given, Result>(ask: ((given: Given) => Result | Promise<Result>) | undefined) {
    if (!ask) return undefined;
    return async (given: Given): Promise<Result> => {
      waits += 1;
      countdown.pause();
      try {
        return await ask(given);
      } finally {
        if (--waits === 0) countdown.resume();
      }
    };
  }

  const surroundings: Surroundings = {
    ...around,
    onBreak: untimed(around.onBreak),
    async caller() {
      const caller = await around.caller();
      return { ...caller, onApproval: untimed(caller.onApproval) };
    },
  };
  return { surroundings, cancel: () => countdown.finish() };
}
