/** Making a model call again while that may help, and saying what to do when it won't. */
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { CodewrightError } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { CallFailure, type Diagnosis, diagnose } from './diagnose.js';
import type { FullReply, ModelContext, ModelRequest } from './model.js';

const MAX_ATTEMPTS = 5;
const FIRST_BACKOFF_MS = 1000;
const MAX_RETRY_AFTER_MS = 120_000;

/** What to do when a model refuses. Asking again would only be refused again. */
export const REFUSAL_ADVICE = 'Reword the task, or name another model.';

const MAX_QUOTED_CHARS = 600;

/** Anything shorter is a placeholder such as `none`, and hiding it would garble the message. */
const MIN_SECRET_CHARS = 8;

/** What an error needs to know of the model that failed. */
export interface ModelIdentity {
  name: string;
  /** Where it is served. */
  baseUrl?: string;
  /** Its key and its headers' values, which are kept out of every message. */
  secrets?: (string | undefined)[];
  /** Where the key comes from, such as `OPENAI_API_KEY`. */
  keySource?: string;
}

/** One call, as `withRetries` makes it. */
interface Attempts {
  call(onText: (text: string) => void): Promise<FullReply>;
  /** Leaves out of later calls what a refusal blames, and says what. Undefined if that is nothing. */
  giveWay(blames: Diagnosis['blames']): string | undefined;
}

/** Makes a call until it succeeds, fails for good, or has had its attempts. */
export async function withRetries(
  model: ModelIdentity,
  request: ModelRequest,
  { onProgress }: ModelContext,
  { call, giveWay }: Attempts,
): Promise<FullReply> {
  const { signal } = request;

  for (let attempt = 1; ; attempt++) {
    let hasGivenText = false;
    try {
      return await call((text) => {
        hasGivenText = true;
        request.onText?.(text);
      });
    } catch (failure) {
      if (!(failure instanceof CallFailure)) throw failure;
      if (failure.cause instanceof CodewrightError) throw failure.cause;

      const diagnosis = diagnose(failure);
      const quote = quoteProvider(diagnosis, model);
      const giveUp = (why = '') => {
        const advice = adviceFor(diagnosis, model);
        const message = [`${model.name} failed: ${quote}`, why, advice].filter(Boolean).join(' ');
        const cause = showsKey(failure.cause, model) ? new Error(quote) : failure.cause;
        return new CodewrightError(diagnosis.code, message, { cause });
      };
      const leftOut = giveWay(diagnosis.blames);
      if (leftOut) {
        onProgress({
          type: 'notice',
          message: `${model.name}: ${quote} Going on without ${leftOut}.`,
        });
        continue;
      }
      if (diagnosis.code !== 'model-unavailable') throw giveUp();
      if (attempt >= MAX_ATTEMPTS) throw giveUp(`That was the last of ${MAX_ATTEMPTS} attempts.`);

      const waitMs = diagnosis.retryAfterMs ?? backoffMs(attempt);
      const wait = seconds(waitMs);
      if (waitMs > MAX_RETRY_AFTER_MS) {
        const limit = seconds(MAX_RETRY_AFTER_MS);
        throw giveUp(`It asks for a wait of ${wait}, and the longest allowed is ${limit}.`);
      }

      if (hasGivenText) request.onRetry?.();
      const plan = `Trying again in ${wait} (attempt ${attempt + 1} of ${MAX_ATTEMPTS}).`;
      onProgress({ type: 'notice', message: `${model.name}: ${quote} ${plan}` });

      // `sleep` rejects with an error of its own, where callers expect the signal's reason.
      await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }
}

/** Doubles each time. Up to half is taken off at random, so that clients do not retry in step. */
function backoffMs(attempt: number): number {
  return FIRST_BACKOFF_MS * 2 ** (attempt - 1) * (1 - Math.random() / 2);
}

function seconds(durationMs: number): string {
  return `${Math.round(durationMs / 100) / 10} s`;
}

/** The provider's words as one short sentence, safe to show. */
function quoteProvider({ message, status }: Diagnosis, model: ModelIdentity): string {
  const words = hideKey(message, model).replace(/\s+/g, ' ').trim().replace(/\.$/, '');
  const shown = truncate(words, MAX_QUOTED_CHARS);
  return status ? `${shown} (HTTP ${status}).` : `${shown}.`;
}

/** Servers echo keys, and a logged error prints its cause in full. */
function showsKey(cause: unknown, model: ModelIdentity): boolean {
  const logged = inspect(cause, { depth: 8, maxStringLength: null });
  return hideKey(logged, model) !== logged;
}

function adviceFor({ code, status }: Diagnosis, { baseUrl, keySource }: ModelIdentity): string {
  const server = baseUrl ? `the server at ${baseUrl}` : 'the provider';
  switch (code) {
    case 'model-auth':
      return `Check ${keySource ?? 'the API key'}, and that the key may use this model.`;
    case 'model-quota':
      return 'Add credit or raise the limit with the provider, or name another model.';
    case 'model-context':
      return 'Shorten the task or the instructions, or name a model with a larger context.';
    case 'model-refused':
      return REFUSAL_ADVICE;
    case 'model-unavailable':
      return status === 429
        ? 'Try again later, or name another model.'
        : `Check that ${server} is up and streams its replies to a finish_reason, or name another model.`;
    case 'model-failed':
      return status ? `Check the model's name and settings against what ${server} offers.` : '';
  }
}

function hideKey(text: string, { secrets = [] }: ModelIdentity): string {
  return secrets
    .map((secret = '') => secret.replace(/^Bearer /, ''))
    .filter(({ length }) => length >= MIN_SECRET_CHARS)
    .reduce((kept, secret) => kept.replaceAll(secret, '[API key]'), text);
}
