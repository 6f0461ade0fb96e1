import { realNow } from './readings.js';

interface Timer {
  dueAt: number;
  everyMs: number | undefined;
  fire(): void;
}

const timers = new Map<number, Timer>();
let lastId = 0;
// Timers that are set in one turn count from one instant, so their order depends on no clock.
let turnBeganAt = 0;

function starter(repeats: boolean) {
  return (callback: unknown, delay?: unknown, ...values: unknown[]): number => {
    if (typeof callback !== 'function') throw new TypeError('a timer needs a function to call');
    const delayMs = Math.max(1, Number(delay) || 0);
    turnBeganAt ||= realNow();
    timers.set(++lastId, {
      dueAt: turnBeganAt + delayMs,
      everyMs: repeats ? delayMs : undefined,
      fire: () => callback(...values),
    });
    return lastId;
  };
}

function clear(id: unknown): void {
  timers.delete(Number(id));
}

function earliest(): [number, Timer] | undefined {
  let first: [number, Timer] | undefined;
  for (const entry of timers) if (!first || entry[1].dueAt < first[1].dueAt) first = entry;
  return first;
}

/** The timer functions that cells see. */
export const timerGlobals = {
  setTimeout: starter(false),
  setInterval: starter(true),
  clearTimeout: clear,
  clearInterval: clear,
};

/** Ends a turn. Gives the time until the next timer, if there is one. */
export function msUntilTimer(): number | undefined {
  turnBeganAt = 0;
  const next = earliest();
  return next && Math.max(0, next[1].dueAt - realNow());
}

/** Runs the next timer. */
export function fireTimer(): void {
  const [id, timer] = earliest() ?? [];
  if (!timer) return;
  if (timer.everyMs === undefined) clear(id);
  else timer.dueAt = realNow() + timer.everyMs;
  timer.fire();
}

/** Forgets the timers of a cell that ended early. */
export function dropTimers(): void {
  timers.clear();
  turnBeganAt = 0;
}
