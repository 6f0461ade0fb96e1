import type { ProgressListener } from '../core/progress.js';

/** A picture for a model to look at. */
export interface MessageImage {
  data: Uint8Array;
  /** Such as `image/png`. */
  mediaType: string;
}

/** How a model has code run: by a native call to one function, or by writing it in its text. */
export type Calling = 'tool' | 'text';

/** A model's native call to a function. */
export interface NativeCall {
  id: string;
  name: string;
  /** Its arguments as the model wrote them, which should be JSON. */
  input: string;
}

/** The function that a model is offered. */
export interface NativeTool {
  name: string;
  description: string;
  inputSchema: Record<string, unknown>;
}

/** What a provider has attached to something, by the provider's name. */
export type ProviderData = Record<string, Record<string, unknown>>;

/** Each provider's fields in `base`, and over them those in `over`. */
export function mergeData(base?: ProviderData, over?: ProviderData): ProviderData | undefined {
  if (!base || !over) return base ?? over;
  const merged = Object.entries(over).map(([name, fields]) => [name, { ...base[name], ...fields }]);
  return { ...base, ...Object.fromEntries(merged) };
}

/** A reply as its provider wants it back, with its reasoning and signatures. */
export interface Echo {
  /** No other model can use it. */
  model: string;
  /** Those of the type `call` stand for the reply's calls, in order. */
  parts: { type: 'text' | 'reasoning' | 'call'; text: string; data?: ProviderData }[];
  data?: ProviderData;
}

/** One message of a prompt. */
export interface Message {
  role: 'system' | 'user' | 'assistant' | 'tool';
  content: string;
  /** Shown after the text. They are sent only with a user's message. */
  images?: MessageImage[];
  /** An assistant's. A `tool` message for each follows it, in the same order. */
  calls?: NativeCall[];
  echo?: Echo;
}

/** Tokens spent. They are estimated when a model does not report them. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  /** Those of `inputTokens` that were read from the provider's cache, if any were. */
  cachedInputTokens?: number;
  /** Those of `inputTokens` that were written to it, if the provider counts them. */
  cacheWriteTokens?: number;
  /** Those of `outputTokens` that went on reasoning, if the provider counts them. */
  reasoningTokens?: number;
}

/** Nothing spent yet. */
export function noUsage(): Usage {
  return { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
}

/** Adds `spent` to `total`. */
export function addUsage(total: Usage, spent: Usage): void {
  total.inputTokens += spent.inputTokens;
  total.outputTokens += spent.outputTokens;
  total.totalTokens += spent.totalTokens;
  for (const detail of ['cachedInputTokens', 'cacheWriteTokens', 'reasoningTokens'] as const) {
    if (spent[detail]) total[detail] = (total[detail] ?? 0) + spent[detail];
  }
}

/** One call to a model. */
export interface ModelRequest {
  messages: readonly Message[];
  tool?: NativeTool | undefined;
  /** Words are wanted, and not code. Only a model that is held to a format needs telling. */
  wantsProse?: boolean;
  signal: AbortSignal;
  /** Receives the reply as it is written. Reasoning is left out. */
  onText?(text: string): void;
  /** A failed attempt is being made again, so the text received so far is void. */
  onRetry?(): void;
}

/** What a model wrote. */
export interface Reply {
  text: string;
  /** What it said on the way to `text`, where the provider tells the two apart. */
  commentary?: string;
  /** Its native calls, if it made any. */
  calls?: NativeCall[];
  /** Set if it was offered `run_code`, so that code in its text is not for running. */
  calling?: 'tool';
  /**
   * `length`: the token limit cut it. `filtered`: the model refused, or the provider withheld some
   * of it. `malformed`: the provider could not read a call in it.
   */
  finish: 'complete' | 'length' | 'filtered' | 'malformed';
  usage: Usage;
}

/** A reply, with what only its provider needs. */
export interface FullReply extends Reply {
  echo?: Echo | undefined;
}

/** What is known of a model. More may be learnt as it is used. */
export interface Traits {
  /** The way that suits it, if the user names none. */
  calling: Calling;
  /** Its server has refused a request for offering a function. */
  refusesTools?: boolean;
  /** If this is not known, images are tried. */
  takesImages?: boolean;
  contextTokens?: number | undefined;
}

/** What the agent needs of a model, wherever it runs. */
export interface Model {
  readonly name: string;
  /** Where it is served, if that is known. */
  readonly baseUrl?: string;
  /** A small model copies worked examples better than it follows rules, so it gets more of them. */
  readonly small: boolean;
  readonly traits: Traits;
  /** Asks its server for its traits. A failure is left for `reply` to meet. */
  learnTraits?(signal: AbortSignal): Promise<void>;
  /**
   * Rejects with the signal's reason when aborted, and otherwise with a `CodewrightError`:
   * its code is `model-context` when the messages are too long for the model.
   */
  reply(request: ModelRequest): Promise<FullReply>;
  /** Frees what the model holds. Closing twice is fine. */
  close(): Promise<void>;
}

/** What every kind of model is given when it is opened. */
export interface ModelContext {
  onProgress: ProgressListener;
  providerOptions?: ProviderData | undefined;
  headers?: Record<string, string> | undefined;
}

/** What an image counts as, whatever its size. Providers charge by rules of their own. */
export const IMAGE_TOKENS = 1000;

/**
 * Roughly how many tokens a text takes, without a tokenizer. It counts bytes rather than
 * characters, because scripts other than Latin take several times more tokens a character.
 */
export function estimateTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / 3.5);
}

/** Roughly how many tokens a prompt takes, with its images. */
export function estimatePromptTokens(messages: readonly Message[]): number {
  return messages.reduce((sum, { content, images = [], calls = [] }) => {
    const text = content + calls.map(({ input }) => input).join('');
    return sum + estimateTokens(text) + images.length * IMAGE_TOKENS;
  }, 0);
}
