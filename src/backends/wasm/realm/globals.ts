import { type HostCalls, transfer } from './host.js';

/** Defines what Pyodide expects of a browser, and removes what would call into Node. */
export function prepareGlobals(host: HostCalls): void {
  const ignore = () => {};
  Object.assign(globalThis, {
    // In a worker, Emscripten takes its randomness from `crypto`. In a shell it runs a command.
    WorkerGlobalScope: true,
    console: { log: ignore, warn: ignore, error: ignore },
    performance: { now: host.now },
    // The realm's event loop never turns, so no timer could fire.
    setTimeout: ignore,
    clearTimeout: ignore,
    crypto: {
      getRandomValues(view: Uint8Array): void {
        for (let offset = 0; offset < view.length; offset += transfer.length) {
          const size = host.fillRandom(Math.min(transfer.length, view.length - offset));
          view.set(transfer.subarray(0, size), offset);
        }
      },
    },
  });

  // Where V8 can switch stacks Pyodide would, and that needs its loader and an event loop.
  for (const name of ['Suspending', 'Suspender', 'promising'])
    Reflect.deleteProperty(WebAssembly, name);

  // Node implements these, and formats stack traces, in its own realm: an error raised there
  // would be a host object. With no stack trace limit, V8 never asks Node for a trace.
  Reflect.deleteProperty(WebAssembly, 'compileStreaming');
  Reflect.deleteProperty(WebAssembly, 'instantiateStreaming');
  const fixed = { writable: false, configurable: false };
  Object.defineProperties(Error, {
    stackTraceLimit: { ...fixed, value: undefined },
    prepareStackTrace: { ...fixed, value: undefined },
    captureStackTrace: { ...fixed, value: ignore },
  });
  Object.defineProperty(globalThis, 'Error', { ...fixed, value: Error });
}
