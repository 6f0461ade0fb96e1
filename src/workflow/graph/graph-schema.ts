import * as z from 'zod';
import type { Graph } from './graph.js';

/** Checks a {@link Graph} that a store or a Temporal server has kept. */
export const graphSchema: z.ZodType<Graph> = z.object({
  name: z.string(),
  concurrency: z.int(),
  nodes: z.array(
    z.object({
      name: z.string(),
      after: z.array(z.int()),
      uses: z.array(z.string()),
      hasWhen: z.boolean(),
      isFanOut: z.boolean(),
      retries: z.int(),
      concurrency: z.int().optional(),
      graph: z.lazy(() => graphSchema).optional(),
    }),
  ),
});
