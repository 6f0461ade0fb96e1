/** How a request is turned down. */
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import * as z from 'zod';
import { CodewrightError, type ErrorCode } from '../core/errors.js';

/** The body of every response that is no success. */
export const errorBody = z
  .object({ error: z.object({ code: z.string(), message: z.string() }) })
  .meta({ id: 'Error' });

/** A request that will not be served. */
export class Refusal extends Error {
  readonly status: ContentfulStatusCode;
  readonly code: string;

  constructor(status: ContentfulStatusCode, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }

  get body(): z.infer<typeof errorBody> {
    return { error: { code: this.code, message: this.message } };
  }

  get headers(): Record<string, string> {
    if (this.status === 401) return { 'WWW-Authenticate': 'Bearer' };
    return this.status === 429 || this.status === 503 ? { 'Retry-After': '1' } : {};
  }
}

const STATUSES: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  'invalid-option': 400,
  'invalid-config': 400,
  'invalid-file': 400,
  'invalid-workflow': 400,
  'invalid-input': 400,
  'backend-unsupported': 400,
  'mount-failed': 400,
  'store-required': 400,
  'run-exists': 409,
  'run-mismatch': 400,
  'step-not-found': 400,
  'approval-not-found': 400,
  'tool-protected': 400,
  'listen-failed': 400,
  'invalid-tool': 400,
  'invalid-value': 400,
  'file-error': 400,
  'run-not-found': 404,
  'tool-not-found': 404,
  'run-busy': 409,
  'tool-edited': 409,
  'workflow-changed': 409,
  'state-gone': 410,
  'limit-exceeded': 413,
  closed: 503,
};

/** What a client is told of anything thrown. Only our own messages are passed on. */
export function refusalOf(thrown: unknown): Refusal {
  if (thrown instanceof Refusal) return thrown;
  if (thrown instanceof CodewrightError) {
    return new Refusal(STATUSES[thrown.code] ?? 500, thrown.code, thrown.message);
  }
  return new Refusal(500, 'server-failed', 'The server failed. Its log has the cause.');
}
