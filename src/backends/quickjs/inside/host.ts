/** The only ways out of QuickJS. The worker checks what they are given, as a cell can tamper. */
export interface Host {
  print(stream: 'stdout' | 'stderr', text: string): void;
  /** `input` is an encoded value, as JSON. */
  callTool(id: number, name: string, input: string, readings: string): void;
  /** Also makes the engine interrupt whatever runs, which no `catch` can stop. */
  answer(value: string): void;
  /** Writes `data`, or reads if there is none. One at a time. */
  transferFile(id: number, name: string, data?: Uint8Array): void;
  /** Takes a method, its values, the locales and the options, as JSON. */
  localise(request: string): string;
  isPending(promise: Promise<unknown>): boolean;
}

declare global {
  /** Set by the worker for as long as this code takes to load. */
  var $host: Host;
}

/** The worker's functions. */
export const host: Host = globalThis.$host;
Reflect.deleteProperty(globalThis, '$host');
