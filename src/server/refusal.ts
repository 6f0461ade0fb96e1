/** How a request is turned down. */
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import * as z from 'zod';
import { CodewrightError, ERRORS } from '../core/errors.js';
import { InputError } from '../workflow/workflow-input.js';

const MAX_ISSUES = 100;

/** The body of every response that is no success. */
export const errorBody = z
  .object({
    error: z.object({
      code: z.string(),
      message: z.string(),
      issues: z
        .array(z.object({ path: z.array(z.string()), message: z.string() }))
        .optional()
        .describe("What is wrong with each part of a workflow's input."),
    }),
  })
  .meta({ id: 'Error' });

/** A request that will not be served. */
export class Refusal extends Error {
  readonly status: ContentfulStatusCode;
  readonly code: string;

  constructor(status: ContentfulStatusCode, code: string, message: string, cause?: unknown) {
    super(message, { cause });
    this.status = status;
    this.code = code;
  }

  get body(): z.infer<typeof errorBody> {
    const { code, message, cause } = this;
    if (!(cause instanceof InputError)) return { error: { code, message } };
    const issues = cause.issues
      .slice(0, MAX_ISSUES)
      .map((issue) => ({ path: issue.path.map(String), message: issue.message }));
    return { error: { code, message, issues } };
  }

  get headers(): Record<string, string> {
    if (this.status === 401) return { 'WWW-Authenticate': 'Bearer' };
    return this.status === 429 || this.status === 503 ? { 'Retry-After': '1' } : {};
  }
}

/**
 * What a client is told of anything thrown. Only our own messages are passed on, and to the
 * public none of a failure, which may name the server's hosts and paths.
 */
export function refusalOf(thrown: unknown, { isPublic }: { isPublic: boolean }): Refusal {
  if (thrown instanceof Refusal) return thrown;
  if (thrown instanceof CodewrightError && !(isPublic && ERRORS[thrown.code].httpStatus === 500)) {
    return new Refusal(ERRORS[thrown.code].httpStatus, thrown.code, thrown.message, thrown);
  }
  return new Refusal(500, 'server-failed', 'The server failed. Its log has the cause.');
}
