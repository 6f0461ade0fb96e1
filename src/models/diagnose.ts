/** Telling from a provider's error what went wrong, and whether to try again. */
import * as z from 'zod';
import { messageOf, systemCodeOf } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';

/** One call to a provider failed. Its `cause` is what the provider threw or streamed. */
export class CallFailure extends Error {
  /** The provider had accepted the request, or went silent: neither is a refusal. */
  readonly interrupted: boolean;

  constructor(cause: unknown, { interrupted }: { interrupted: boolean }) {
    super('A call to a model failed.', { cause });
    this.interrupted = interrupted;
  }
}

/** What a failed call means. Only `model-unavailable` is worth another attempt. */
export type Diagnosis = ReturnType<typeof diagnose>;

const lenient = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

/** The fields of the AI SDK's `APICallError`, and of the errors that servers put in a stream. */
const errorSchema = z
  .object({
    statusCode: lenient(z.number()),
    responseHeaders: lenient(z.record(z.string(), z.string())),
    responseBody: lenient(z.string()),
    isRetryable: lenient(z.boolean()),
    code: lenient(z.union([z.string(), z.number()])),
    type: lenient(z.string()),
  })
  .catch({});

const CONTEXT_OVERFLOW = [
  /context_length_exceeded|maximum context length|exceeds? the context window/i, // OpenAI
  /prompt is too long|exceed context limit/i, // Anthropic
  /request too large for/i, // OpenAI and Groq: more than a whole minute's allowance
  /maximum model length|context length is only/i, // vLLM
  /(?:greater|longer) than the (?:model's )?context length/i, // LM Studio, SGLang
  /context length of only|n_keep.{0,20}>= n_ctx/i, // LM Studio
  /exceeds the maximum allowed (?:input )?length/i, // SGLang
  /reduce the length of the messages/i, // Groq
  /exceeded model token limit/i, // Kimi
  /range of input length should be/i, // Qwen
  /context window exceeds limit/i, // MiniMax
  /prompt exceeds max length/i, // Z.ai
  /exceed_context_size|context size has been exceeded/i, // llama.cpp
  /input token count.{0,40}exceeds/i, // Gemini
  /exceed.{0,40}context (?:length|size|window)|maximum prompt length|input is too long/i,
];
const SPENT_QUOTA = /insufficient[_ ](?:quota|credits|balance)|credit balance|billing_hard_limit/i;
const BAD_KEY = /invalid[_ ]api[_ ]key|api key not valid|api_key_invalid|authentication_error/i;
const IMAGE_REFUSAL = [
  /\bimages?\b|image_url|multi-?modal|\svision\s|content[ _-](?:type|part)/i,
  // A server that knows only text objects to a list of parts, and never names the image in it.
  /content.{0,80}(?:be a (?:valid )?string|(?:expected|of type) (?:a )?string)/i,
];
// Narrow, as a model whose server is taken to refuse tools is never offered them again.
const TOOL_REFUSAL = [
  /(?:not|n't|endpoints found that) support (?:tool|function)/i,
  /\b(?:tools?|tool[ _](?:use|calls?|calling|choice)|function calling)\W{0,2} (?:is |are )?(?:not (?:\w+ )?(?:supported|enabled|allowed)|unsupported)/i,
  /requires --(?:jinja|enable-auto-tool-choice)/,
  /(?:unknown|unrecogni[sz]ed|unsupported|unexpected|extra)[\w\s]{0,40}\W{1,4}(?:tools|tool_choice)\b(?![[.])/i,
];
const ECHO_REFUSAL =
  /signature|encrypted.content|\bthinking\b.{0,40}\bblock|reasoning_(?:content|details)/i;
const MALFORMED_CALL = /tool_use_failed|(?:parse|parsing) (?:the )?tool call/i;
const FILTERED =
  /content_filter|content_policy|invalid_prompt|data_inspection_failed|input was flagged/i;
const NETWORK_FAULT = /^(?:ECONN|ETIMEDOUT|EPIPE|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|UND_ERR_)/;

/** Works out what went wrong, from whichever of the usual fields the provider filled in. */
export function diagnose({ cause, interrupted }: CallFailure) {
  const error = errorSchema.parse(cause);
  const status = [error.statusCode, Number(error.code)].find(
    (code = 0) => code >= 400 && code < 600,
  );
  // How long the provider asked to be left alone.
  const retryAfterMs = retryAfterOf(error.responseHeaders ?? {}, error.responseBody ?? '');
  const message = wordsOf(cause, error.responseBody);
  const evidence = [message, error.code, error.type, error.responseBody].join(' ');

  const isMalformed = MALFORMED_CALL.test(evidence);
  const blamesTools = TOOL_REFUSAL.some((words) => words.test(evidence));

  function codeOf() {
    // First, as its body quotes the model, who may have written any of the words below.
    if (isMalformed) return 'model-failed';
    if (status === 402 || SPENT_QUOTA.test(evidence)) return 'model-quota';
    // Gemini words a passing rate limit as OpenAI words a spent quota.
    const passing = retryAfterMs !== undefined || evidence.includes('RESOURCE_EXHAUSTED');
    if (!passing && evidence.includes('exceeded your current quota')) return 'model-quota';

    if (FILTERED.test(evidence)) return 'model-refused';
    if (status === 401 || status === 403 || BAD_KEY.test(evidence)) return 'model-auth';
    if (status === 413 || CONTEXT_OVERFLOW.some((words) => words.test(evidence))) {
      return 'model-context';
    }

    // llama-server refuses both with the status of a passing fault.
    if (blamesTools || /image input is not supported/.test(evidence)) return 'model-failed';

    const transient = status
      ? [408, 409, 429].includes(status) || status >= 500
      : error.type !== 'invalid_request_error' &&
        (interrupted || error.isRetryable || isNetworkFault(cause));
    return transient ? 'model-unavailable' : 'model-failed';
  }

  const code = codeOf();
  const isRefusal = code === 'model-failed' && status !== undefined && !isMalformed;
  /** The parts of the request that a refusal's words point at. */
  const blames = {
    tools: isRefusal && blamesTools,
    images: isRefusal && (status === 415 || IMAGE_REFUSAL.some((words) => words.test(evidence))),
    echo: isRefusal && ECHO_REFUSAL.test(evidence),
  };
  return { code, message, status, retryAfterMs, isMalformed, blames } as const;
}

function isNetworkFault(thrown: unknown): boolean {
  const underlying = thrown instanceof Error ? thrown.cause : undefined;
  return [thrown, underlying].some((each) => NETWORK_FAULT.test(systemCodeOf(each) ?? ''));
}

/** A provider that cannot parse an error's body reports only the status, so the body is added. */
function wordsOf(thrown: unknown, body = ''): string {
  const message = messageOf(thrown);
  const parsed = fieldOf(thrown, 'data');
  const underlying = thrown instanceof Error && thrown.cause ? messageOf(thrown.cause) : '';
  const detail = parsed ? '' : body.trim() || underlying;
  return message.includes(detail) ? message : `${message}: ${detail}`;
}

function retryAfterOf(headers: Record<string, string>, body: string): number | undefined {
  const header = (name: string) =>
    Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1] ?? '';
  const numberIn = (text: string) => (/^\d+(?:\.\d+)?$/.test(text) ? Number(text) : Number.NaN);

  const retryAfter = header('retry-after');
  // A date is measured by the server's own clock, if it shows it, since ours may differ.
  const now = Date.parse(header('date')) || Date.now();
  return [
    numberIn(header('retry-after-ms')),
    numberIn(retryAfter) * 1000,
    Math.max(0, Date.parse(retryAfter) - now),
    // Gemini says it in the body.
    numberIn(/"retryDelay":\s*"([\d.]+)s"/.exec(body)?.[1] ?? '') * 1000,
  ].find((waitMs) => !Number.isNaN(waitMs));
}
