/** A request that is sent twice with one `Idempotency-Key` does its work once, on any replica. */
import { createHash } from 'node:crypto';
import { CodewrightError, unless } from '../core/errors.js';
import { wakings } from '../runs/follow.js';
import type { RunStorage } from '../runs/storage.js';
import { encodeEvent } from '../runs/stored-events.js';
import type { Caller } from './callers.js';
import { Refusal } from './refusal.js';

/** A request that may be sent again. */
export interface Repeatable {
  /** Stands for its key and its sender. It is the id of any run that the request begins. */
  id: string;
  /** Stands for its route and its body. */
  fingerprint: string;
}

/** The header's name. */
export const IDEMPOTENCY_KEY = 'Idempotency-Key';

// How long a request waits for its twin. One whose replica has died holds the run for a lease.
const TWIN_MS = 30_000;

/** Undefined for a request with no key. `body` is as it was parsed, so a form's boundary does not count. */
export function repeatableOf(
  key: string | undefined,
  { user }: Caller,
  path: string,
  body: object,
): Repeatable | undefined {
  if (key === undefined) return undefined;
  if (!/^[ -~]{1,255}$/.test(key)) {
    const message = `${IDEMPOTENCY_KEY} must be 1 to 255 ASCII characters, such as a UUID.`;
    throw new Refusal(400, 'invalid-option', message);
  }
  const digest = (value: object) => createHash('sha256').update(encodeEvent(value)).digest('hex');
  const id = digest({ user, key }).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
  return { id, fingerprint: digest({ path, body }) };
}

/** The records that `perform` must add to the run, together with its work. */
export function recordsOf(request: Repeatable | undefined): Record<string, string> {
  return request ? { [`request ${request.id}`]: request.fingerprint } : {};
}

/** Calls `perform`, unless the run has the record of this request. It waits for a twin that has the run. */
export async function once(
  storage: RunStorage,
  runId: string,
  request: Repeatable | undefined,
  perform: () => Promise<void>,
): Promise<void> {
  const wasDone = async () => {
    if (!request) return false;
    const reader = await storage.read(runId).catch(unless('run-not-found'));
    const [seen] = reader?.records(runId, `request ${request.id}`) ?? [];
    if (seen === undefined || seen === request.fingerprint) return seen !== undefined;
    const message = `That ${IDEMPOTENCY_KEY} was used for another request. Make a new one for each.`;
    throw new Refusal(422, 'key-reused', message);
  };

  const deadline = performance.now() + TWIN_MS;
  for await (const _ of wakings(storage, runId, undefined)) {
    if (performance.now() > deadline) break;
    if (await wasDone()) return;
    try {
      return await perform();
    } catch (error) {
      if (await wasDone()) return;
      const isTaken =
        error instanceof CodewrightError && ['run-exists', 'run-busy'].includes(error.code);
      if (!isTaken) throw error;
    }
  }
  const message =
    'An earlier request for that run is still being handled. Send this one again shortly.';
  throw new Refusal(409, 'run-busy', message);
}
