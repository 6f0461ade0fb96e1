/** A large value as both stores keep it: without API keys, and named by its hash. */
import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { Secrets } from '../secrets.js';

/** Checks a {@link ValueRow}. */
export const valueRow = z.object({ name: z.string(), body: z.string() });

type ValueRow = z.infer<typeof valueRow>;

const nameOf = (body: string) => createHash('sha256').update(body).digest('base64url');

/** The row that keeps this JSON. */
export function rowOfValue(json: string, secrets: Secrets): ValueRow {
  const body = secrets.hide(json);
  return { name: nameOf(body), body };
}

/** A row's JSON, unless it is damaged. With `secrets`, its keys are put back. */
export function valueIn(row: ValueRow | undefined, secrets?: Secrets): string | undefined {
  if (!row || nameOf(row.body) !== row.name) return undefined;
  return secrets ? secrets.reveal(row.body) : row.body;
}
