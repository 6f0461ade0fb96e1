import * as z from 'zod';
import { CodewrightError, importOptional, messageOf } from '../../core/errors.js';
import { optionsObject } from '../../core/options.js';
import { fieldOf } from '../../core/unknown-values.js';
import { storeOption } from '../../runs/store.js';

const text = z.string().min(1).optional();

/** Checks {@link TemporalOptions}. */
export const temporalOptions = optionsObject({
  /** The server's host and port. Default: `TEMPORAL_ADDRESS`, or `127.0.0.1:7233`. */
  address: text,
  /** The namespace on that server. Default: `TEMPORAL_NAMESPACE`, or `default`. */
  namespace: text,
  /** The queue that the workers take tasks from. Default: `codewright-` and the workflow's name. */
  taskQueue: text,
  /** A key for the server, which turns TLS on. Default: `TEMPORAL_API_KEY`. */
  apiKey: text,
  /** Keeps large values out of Temporal's history. A run's clients and workers need the same one. */
  store: storeOption
    .refine((store) => store.storage.values, "this store's RunStorage has no `values`")
    .optional(),
});

/** Where Temporal is, and where large values go. */
export interface TemporalOptions extends z.input<typeof temporalOptions> {}

/** Fills in the defaults, for one workflow. Any store is told to hide the server's key. */
export function serverFor(options: TemporalOptions, workflow: string) {
  const { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY } = process.env;
  const { address = TEMPORAL_ADDRESS || '127.0.0.1:7233', apiKey = TEMPORAL_API_KEY || undefined } =
    options;
  const { namespace = TEMPORAL_NAMESPACE || 'default', taskQueue = `codewright-${workflow}` } =
    options;
  options.store?.storage.hideKeys([apiKey]);
  return { namespace, taskQueue, connection: { address, ...(apiKey && { apiKey, tls: true }) } };
}

/** Loads a part of Temporal's SDK. */
export function importSdk<Module>(load: () => Promise<Module>): Promise<Module> {
  const install = ['client', 'worker', 'workflow', 'activity']
    .map((part) => `@temporalio/${part}`)
    .join(' ');
  return importOptional(load, { install, neededBy: 'The Temporal engine' });
}

/** The error for a server that cannot be used. */
export function unreachable(address: string, cause: unknown): CodewrightError {
  const advice =
    'Start one with `temporal server start-dev`, or check the address and the namespace.';
  const whole = messageOf(fieldOf(cause, 'cause') ?? cause);
  // The SDK's core gives the server's words inside a dump of the whole reply.
  const reason = /Status \{ code: \w+, message: "(.+?)", /.exec(whole)?.[1] ?? whole;
  const message = `Temporal at ${address} cannot be used: ${reason.replace(/\.$/, '')}. ${advice}`;
  return new CodewrightError('engine-failed', message, { cause });
}
