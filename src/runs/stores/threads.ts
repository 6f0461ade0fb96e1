/** The query with which both stores list threads. */
import * as z from 'zod';
import type { RunSummary, ThreadFilter } from '../storage.js';

/** Where the stores' SQL differs. */
interface Dialect {
  table: string;
  /** What a parameter's number follows. */
  mark: string;
  /** A run's status, in which one whose process has died is `interrupted`. */
  status: string;
  /** Whether `turn`'s task or title has this JSON text in it, in any case. */
  mentions(text: string, bind: (value: string) => string): string;
}

const MAX_WORDS = 10;

const storedAs = (status: string) =>
  status === 'interrupted' ? [status, 'queued', 'running'] : [status];

/** A row of {@link threadsQuery}. */
export const threadRow = z.object({ first: z.int(), last: z.int() });

/** Puts runs in the place of their keys. A thread that has been deleted meanwhile is left out. */
export function threadsOf(rows: z.infer<typeof threadRow>[], runs: Map<number, RunSummary>) {
  return rows.flatMap((keys) => {
    const [first, last] = [runs.get(keys.first), runs.get(keys.last)];
    return first && last ? [{ first, last }] : [];
  });
}

/** It gives the keys of each thread's first and last run. `values` are those that the dialect has bound. */
export function threadsQuery(
  { limit, user, search = '', statuses, kind }: ThreadFilter,
  { table, mark, status, mentions }: Dialect,
  values: (string | number)[] = [],
): { sql: string; values: (string | number)[] } {
  const bind = (value: string | number) => mark + values.push(value);

  // The `||` keeps SQLite from seeking each thread's turns among all that user's runs.
  const isOwn = user ? "AND turn.owner || '' = run.owner" : '';
  const isTurn = `turn.conversation = run.conversation ${isOwn}`;
  const words = search.split(/\s+/).filter(Boolean).slice(0, MAX_WORDS);
  const conditions = [
    user && `owner = ${bind(user)}`,
    // For the index, which would not help with the status that most runs have.
    statuses?.includes('answered') === false &&
      `status IN (${statuses.flatMap(storedAs).map(bind).join()})`,
    statuses && `${status} IN (${statuses.map(bind).join()})`,
    // Within a text, these quotes would be escaped.
    kind && `heading ${kind === 'workflow' ? '' : 'NOT'} LIKE '%"workflow":%'`,
    `NOT EXISTS (SELECT 1 FROM ${table} AS turn WHERE ${isTurn} AND turn.key > run.key)`,
    // With EXISTS, SQLite misses a thread whose words are in different turns.
    ...words.map(
      (word) => `0 < (SELECT count(*) FROM ${table} AS turn WHERE (turn.key = run.key OR ${isTurn})
                 AND ${mentions(JSON.stringify(word).slice(1, -1), bind)})`,
    ),
  ];
  const sql = `SELECT key AS last,
                 coalesce((SELECT min(turn.key) FROM ${table} AS turn WHERE ${isTurn}), key) AS first
               FROM ${table} AS run WHERE ${conditions.filter(Boolean).join(' AND ')}
               ORDER BY key DESC LIMIT ${bind(limit)}`;
  return { sql, values };
}
