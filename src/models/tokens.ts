import type { Message } from './model.js';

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
