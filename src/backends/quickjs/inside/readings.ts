/** Makes a cell repeatable: its readings of the clock are recorded, and `Math.random` is seeded. */
const MAX_READINGS = 5000;

/** The clock itself, for the timers. */
export const realNow = Date.now;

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
