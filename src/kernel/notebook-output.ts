/** What a notebook's cell shows besides text. guest/codewright_guest/notebook/outputs.py sends it. */
import * as z from 'zod';

/** Whether a notebook holds this media type as JSON. It holds any other as text. */
export function isJsonType(mediaType: string): boolean {
  return /^application\/(.*\+)?json$/.test(mediaType);
}

const anyFields = z.record(z.string(), z.unknown());

/** Checks a {@link NotebookOutput}. */
export const notebookOutput = z.discriminatedUnion('kind', [
  /** An `update` takes the place of each earlier display that has its `id`. */
  z.object({
    kind: z.enum(['display', 'update', 'result']),
    data: anyFields.refine((data) =>
      Object.entries(data).every(([type, form]) => typeof form === 'string' || isJsonType(type)),
    ),
    metadata: anyFields,
    id: z.string().optional(),
  }),
  /** With `wait`, the cell's outputs stay until it has another. */
  z.object({ kind: z.literal('clear'), wait: z.boolean() }),
  /** `turn` only keeps stdout and stderr in order. `exit` says that the code has called `sys.exit`. */
  z.object({ kind: z.enum(['turn', 'exit']) }),
]);

/** One message of a notebook's cell. */
export type NotebookOutput = z.infer<typeof notebookOutput>;
