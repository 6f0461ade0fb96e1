/**
 * Roughly how many tokens a text takes, without a tokenizer. It counts bytes rather than
 * characters, because scripts other than Latin take several times more tokens a character.
 */
export function estimateTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / 3.5);
}
