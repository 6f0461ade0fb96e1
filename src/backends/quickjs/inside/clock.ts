/** A cell's clock, timers and `Math.random`, made so that it can be run again to the same effect. */
const MAX_READINGS = 5000;

/** The clock itself, for the timers. */
const realNow = Date.now;

let room = 0;
let earlier: number[] = [];
let unsent: number[] = [];

function recorded(read: () => number): () => number {
  return () => {
    if (room === 0) return read();
    room -= 1;
    const old = earlier.shift();
    if (old !== undefined) return old;
    const value = read();
    unsent.push(value);
    return value;
  };
}

/** Records if `texts` is there. That holds what the cell's first run read. */
export function beginReadings(texts: string[] | null): void {
  room = texts ? MAX_READINGS : 0;
  earlier = (texts ?? []).flatMap((text) => JSON.parse(text));
  unsent = [];
}

/** The readings since the last call, as text. Empty if there are none. */
export function takeReadings(): string {
  return unsent.length > 0 ? JSON.stringify(unsent.splice(0)) : '';
}

/** Makes `Date` and `performance` read through the recording. */
export function installReadings(): void {
  Date.now = recorded(realNow);
  const clock = new Proxy(Date, {
    construct: (real, given, kind) =>
      Reflect.construct(real, given.length > 0 ? given : [Date.now()], kind),
  });
  Object.defineProperty(Date.prototype, 'constructor', { value: clock });
  Reflect.set(globalThis, 'Date', clock);

  const { timeOrigin } = performance;
  const now = recorded(performance.now.bind(performance));
  Reflect.set(globalThis, 'performance', { timeOrigin, now });
}

/** A `Math.random` that gives the same numbers for the same seed. The generator is SFC32. */
export function seededRandom(seed: number): () => number {
  let a = 0;
  let b = seed | 0;
  let c = (seed / 2 ** 32) | 0;
  let count = 1;

  function next(): number {
    const result = (a + b + count) | 0;
    count = (count + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result;
  }

  // Until it has been stirred, seeds that are close give numbers that are close.
  for (let round = 0; round < 15; round += 1) next();
  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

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
