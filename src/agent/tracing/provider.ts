/** The user's OpenTelemetry provider, if there is one. Without one, the API is never loaded. */
import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { after } from '../../core/timing.js';
import { callIfThere } from '../../core/unknown-values.js';

/** The module `@opentelemetry/api`. */
export type Api = typeof OpenTelemetry;

// Where every 1.x copy of the API keeps what has been registered.
const REGISTERED = Symbol.for('opentelemetry.js.api.1');
const SHUTDOWN_MS = 5000;

let api: Api | undefined;

/** The API, if a tracer provider is registered now. */
export function activeApi(): Api | undefined {
  if (!Reflect.get(globalThis, REGISTERED)?.trace) return undefined;
  // Not `import()`, so that a traced run begins in the same tick as any other.
  api ??= harmless(() => createRequire(import.meta.url)('@opentelemetry/api'));
  return api;
}

/** Undefined if `work` throws, which goes to OpenTelemetry's own log and never to the run. */
export function harmless<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    complain(error);
    return undefined;
  }
}

/** Sends the spans that the provider still holds, before the process exits. It never rejects. */
export function shutDownTracing(): Promise<void> {
  const registered = activeApi()?.trace.getTracerProvider();
  if (!registered) return Promise.resolve();

  const shutDown = async () => {
    // These methods are the SDK's, so the API's types lack them.
    const provider = await callIfThere(registered, 'getDelegate');
    await callIfThere(provider, 'forceFlush').catch(complain);
    // Only this waits for a batch that was on its way already.
    await callIfThere(provider, 'shutdown');
  };
  return new Promise((resolve) => {
    const timer = after(SHUTDOWN_MS, resolve);
    shutDown().catch(complain).then(timer.cancel).then(resolve);
  });
}

function complain(error: unknown): void {
  try {
    api?.diag.error('codewright: tracing failed', error);
  } catch {
    // The logger is the user's too.
  }
}
