import type { ProgressListener } from '../core/progress.js';

/** A picture for a model to look at. */
export interface MessageImage {
  data: Uint8Array;
  /** Such as `image/png`. */
  mediaType: string;
}

/** One message of a prompt. */
export interface Message {
  role: 'system' | 'user' | 'assistant';
  content: string;
  /** Shown after the text. They are sent only with a user's message. */
  images?: MessageImage[];
}

/** Tokens spent. They are estimated when a model does not report them. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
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
}

/** One call to a model. */
export interface ModelRequest {
  messages: readonly Message[];
  signal: AbortSignal;
  /** Receives the reply as it is written. Reasoning is left out. */
  onText(text: string): void;
  /** A failed attempt is being made again, so the text received so far is void. */
  onRetry?(): void;
}

/** What a model wrote. */
export interface Reply {
  text: string;
  /** `length`: the token limit cut it. `filtered`: the provider withheld some or all of it. */
  finish: 'complete' | 'length' | 'filtered';
  usage: Usage;
}

/** What the agent needs of a model, wherever it runs. */
export interface Model {
  readonly name: string;
  /** Where it is served, if that is known. */
  readonly baseUrl?: string;
  /** A small model copies worked examples better than it follows rules, so it gets more of them. */
  readonly small: boolean;
  /**
   * Rejects with the signal's reason when aborted, and otherwise with a `CodewrightError`:
   * its code is `model-context` when the messages are too long for the model.
   */
  reply(request: ModelRequest): Promise<Reply>;
  /** Frees what the model holds. Closing twice is fine. */
  close(): Promise<void>;
}

/** What every kind of model is given when it is opened. */
export interface ModelContext {
  onProgress: ProgressListener;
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
  return messages.reduce(
    (sum, { content, images = [] }) => sum + estimateTokens(content) + images.length * IMAGE_TOKENS,
    0,
  );
}
