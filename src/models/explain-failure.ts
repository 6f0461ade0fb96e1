import { inspect } from 'node:util';
import { CodewrightError } from '../core/errors.js';
import { truncate } from '../core/text.js';
import type { Diagnosis } from './diagnose.js';

/** What an error needs to know of the model that failed. */
export interface ModelIdentity {
  name: string;
  /** Where it is served. */
  baseUrl?: string;
  /** Kept out of every message. */
  apiKey?: string;
  /** Where the key comes from, such as `OPENAI_API_KEY`. */
  keySource?: string;
}

interface FailedCall {
  model: ModelIdentity;
  cause: unknown;
  hasImages: boolean;
  outcome?: string;
}

const IMAGE_ADVICE = 'The model may not take images: turn off the `images` option (`--images`).';

const MAX_QUOTED_CHARS = 600;

/** Anything shorter is a placeholder such as `none`, and hiding it would garble the message. */
const MIN_SECRET_CHARS = 8;

/** The provider's words as one short sentence, safe to show. */
export function quoteProvider({ message, status }: Diagnosis, model: ModelIdentity): string {
  const words = hideKey(message, model).replace(/\s+/g, ' ').trim().replace(/\.$/, '');
  const shown = truncate(words, MAX_QUOTED_CHARS);
  return status ? `${shown} (HTTP ${status}).` : `${shown}.`;
}

/** The error for a call that will not be made again. `outcome` says why, if it could have been. */
export function explainFailure(
  diagnosis: Diagnosis,
  { model, cause, hasImages, outcome }: FailedCall,
): CodewrightError {
  const quote = quoteProvider(diagnosis, model);
  const advice = hasImages && diagnosis.blamesImages ? IMAGE_ADVICE : adviceFor(diagnosis, model);
  const sentences = [`${model.name} failed: ${quote}`, outcome, advice];

  // Servers echo keys, and a logged error prints its cause in full.
  const logged = inspect(cause, { depth: 8, maxStringLength: null });
  const safeCause = hideKey(logged, model) === logged ? cause : new Error(quote);
  const message = sentences.filter(Boolean).join(' ');
  return new CodewrightError(diagnosis.code, message, { cause: safeCause });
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
    case 'model-unavailable':
      return status === 429
        ? 'Try again later, or name another model.'
        : `Check that ${server} is up and streams its replies to a finish_reason, or name another model.`;
    case 'model-failed':
      return status ? `Check the model's name and settings against what ${server} offers.` : '';
  }
}

function hideKey(text: string, { apiKey = '' }: ModelIdentity): string {
  return apiKey.length < MIN_SECRET_CHARS ? text : text.replaceAll(apiKey, '[API key]');
}
