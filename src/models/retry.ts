import { setTimeout as sleep } from 'node:timers/promises';
import { CodewrightError } from '../core/errors.js';
import type { ProgressListener } from '../core/progress.js';
import { diagnose } from './diagnose.js';
import { explainFailure, type ModelIdentity, quoteProvider } from './explain-failure.js';
import { CallFailure } from './stream-parts.js';

const MAX_ATTEMPTS = 5;
const FIRST_BACKOFF_MS = 1000;
const MAX_RETRY_AFTER_MS = 120_000;

interface RetryOptions {
  model: ModelIdentity;
  /** Whether the request holds images, which a refusal may be about. */
  hasImages: boolean;
  signal: AbortSignal;
  onProgress: ProgressListener;
  /** Called as soon as it is known that another attempt will follow. */
  onRetry(): void;
}

/** Makes a call until it succeeds, fails for good, or has had its attempts. */
export async function withRetries<Result>(
  call: () => Promise<Result>,
  options: RetryOptions,
): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (thrown) {
      if (!(thrown instanceof CallFailure)) throw thrown;
      await waitOrGiveUp(thrown, attempt, options);
    }
  }
}

async function waitOrGiveUp(
  failure: CallFailure,
  attempt: number,
  { model, hasImages, signal, onProgress, onRetry }: RetryOptions,
): Promise<void> {
  const { cause } = failure;
  if (cause instanceof CodewrightError) throw cause;

  const diagnosis = diagnose(failure);
  const giveUp = (outcome?: string) =>
    explainFailure(diagnosis, { model, cause, hasImages, outcome });
  if (diagnosis.code !== 'model-unavailable') throw giveUp();
  if (attempt === MAX_ATTEMPTS) throw giveUp(`That was the last of ${MAX_ATTEMPTS} attempts.`);

  const waitMs = diagnosis.retryAfterMs ?? backoffMs(attempt);
  if (waitMs > MAX_RETRY_AFTER_MS) {
    const limit = seconds(MAX_RETRY_AFTER_MS);
    throw giveUp(`It asks for a wait of ${seconds(waitMs)}, and the longest allowed is ${limit}.`);
  }

  onRetry();
  const problem = `${model.name}: ${quoteProvider(diagnosis, model)}`;
  const plan = `Trying again in ${seconds(waitMs)} (attempt ${attempt + 1} of ${MAX_ATTEMPTS}).`;
  onProgress({ type: 'notice', message: `${problem} ${plan}` });

  // `sleep` rejects with an error of its own, where callers expect the signal's reason.
  await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
}

/** Doubles each time. Up to half is taken off at random, so that clients do not retry in step. */
function backoffMs(attempt: number): number {
  return FIRST_BACKOFF_MS * 2 ** (attempt - 1) * (1 - Math.random() / 2);
}

function seconds(durationMs: number): string {
  return `${Math.round(durationMs / 100) / 10} s`;
}
