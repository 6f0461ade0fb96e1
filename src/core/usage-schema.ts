import * as z from 'zod';

/** Describes the tokens that a model's replies took. */
export const usageSchema = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  totalTokens: z.number(),
});
