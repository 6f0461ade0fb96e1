/**
 * Everything in this folder runs inside the bare realm, beside Pyodide and so within a guest's
 * reach. It imports nothing from outside the folder.
 */

/** Where the realm's bytes go. */
export const Target = { channel: 0, stdout: 1, stderr: 2, image: 3 } as const;

/** The realm's only way out. Numbers cross as arguments, and bytes through one shared buffer. */
export interface HostCalls {
  /** Puts up to `size` bytes from the channel in the buffer, and says how many. Never blocks. */
  read(size: number): number;
  write(target: number, size: number): number;
  /** Blocks for the time given (below 0: no limit) or until input comes. 1: input. -1: a stop. */
  wait(timeoutMs: number, forInput: number): number;
  /** Puts bytes of a mounted file in the buffer, and says how many. -1: it cannot be read. */
  readMounted(index: number, position: number, size: number): number;
  fillRandom(size: number): number;
  now(): number;
  isStopWanted(): number;
  /** While this is 1, a stop waits. */
  shield(on: number): number;
}

/** The buffer that {@link HostCalls} fill and drain. */
export const transfer = new Uint8Array(256 * 1024);

/** Hands bytes to the host, a buffer's worth at a time. */
export function send(host: HostCalls, target: number, bytes: Uint8Array): void {
  for (let done = 0; done < bytes.length; done += transfer.length) {
    const part = bytes.subarray(done, done + transfer.length);
    transfer.set(part);
    host.write(target, part.length);
  }
}

/** Hides the host's functions in closures, and lets nothing but numbers through them. */
export function seal(calls: HostCalls): HostCalls {
  const sealed =
    (call: (first: number, second: number, third: number) => number) =>
    (first = 0, second = 0, third = 0): number => {
      try {
        return +call(+first, +second, +third);
      } catch {
        // What the host throws, such as a stack overflow, is an object of the host's realm.
        throw new RangeError('a host call failed');
      }
    };

  return {
    read: sealed(calls.read),
    write: sealed(calls.write),
    wait: sealed(calls.wait),
    readMounted: sealed(calls.readMounted),
    fillRandom: sealed(calls.fillRandom),
    now: sealed(calls.now),
    isStopWanted: sealed(calls.isStopWanted),
    shield: sealed(calls.shield),
  };
}
