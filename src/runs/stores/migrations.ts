/** The store's tables, as the steps that make them. A released one is never changed: add another. */
import * as z from 'zod';
import { tryJson } from '../../core/unknown-values.js';
import { hashOf } from '../../kernel/state/chunks.js';
import { turnEntry } from '../records.js';
import { ChunkTable } from './chunk-table.js';
import type { Database } from './database.js';

/** The one at index N takes format N to N + 1. */
export const MIGRATIONS: readonly (string | ((database: Database) => void))[] = [
  `CREATE TABLE runs (
     key INTEGER PRIMARY KEY AUTOINCREMENT,
     id TEXT NOT NULL UNIQUE,
     status TEXT NOT NULL,
     heading TEXT NOT NULL, -- JSON: its task, agent and conversation
     error TEXT,            -- JSON
     launch TEXT,           -- JSON: how the command line started it
     driver TEXT,
     started_at INTEGER NOT NULL,
     updated_at INTEGER NOT NULL
   );
   -- It has a rowid, as without one each seek would read every large body that it passes.
   CREATE TABLE events (
     run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
     seq INTEGER NOT NULL,
     body TEXT NOT NULL,    -- tagged JSON
     PRIMARY KEY (run, seq)
   );
   -- A part is the run itself or one nested in it, by its id.
   CREATE TABLE checkpoints (
     run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
     part TEXT NOT NULL,
     body TEXT NOT NULL,    -- JSON
     PRIMARY KEY (run, part)
   );
   CREATE TABLE files (
     run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
     part TEXT NOT NULL,
     slot TEXT NOT NULL,    -- 'input', 'handoff', 'result', or a cell's number
     name TEXT NOT NULL,
     hash TEXT NOT NULL,
     PRIMARY KEY (run, part, slot, name)
   );
   CREATE TABLE contents (
     run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
     hash TEXT NOT NULL,    -- SHA-256
     data BLOB NOT NULL,
     PRIMARY KEY (run, hash)
   );
   CREATE TABLE turns (
     key INTEGER PRIMARY KEY AUTOINCREMENT,
     conversation TEXT NOT NULL,
     run_id TEXT NOT NULL,
     entries TEXT NOT NULL, -- JSON
     UNIQUE (conversation, run_id)
   );
   CREATE INDEX turns_by_run ON turns (run_id);`,
  addSavedStates,
];

function addSavedStates(database: Database): void {
  const holders = { links: 'child', files: 'root', states: 'root', loose: 'hash' };
  const nameIn = (table: string) => (table === 'links' ? 'key' : 'hash');
  const isHeld = Object.entries(holders)
    .map(
      ([table, column]) =>
        `EXISTS (SELECT 1 FROM ${table} WHERE ${table}.${column} = chunks.${nameIn(table)})`,
    )
    .join(' OR ');
  const sweep = (name: string, table: string, when: string, column: string) =>
    `CREATE TRIGGER ${name} AFTER ${when} ON ${table} BEGIN
       DELETE FROM chunks WHERE ${nameIn(table)} = old.${column} AND NOT (${isHeld});
     END;`;

  database.exec(
    `CREATE TABLE chunks (
       key INTEGER PRIMARY KEY,
       hash TEXT NOT NULL UNIQUE,      -- SHA-256, behind an L for a list of other chunks
       size INTEGER NOT NULL,
       checksum INTEGER,               -- CRC-32 of data; none once that has been found wrong
       masks TEXT,                     -- JSON: where API keys were overwritten
       data BLOB NOT NULL
     );
     -- By key, as hashes would scatter each step's writes over ever more pages.
     CREATE TABLE links (
       parent INTEGER NOT NULL REFERENCES chunks ON DELETE CASCADE,
       child INTEGER NOT NULL,
       PRIMARY KEY (parent, child)
     ) WITHOUT ROWID;
     CREATE TABLE states (
       key INTEGER PRIMARY KEY,
       run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
       part TEXT NOT NULL,
       kind TEXT NOT NULL,
       cell INTEGER NOT NULL,
       root TEXT,                      -- none for a kernel that is empty
       weight INTEGER NOT NULL
     );
     CREATE INDEX states_by_part ON states (run, part);
     CREATE INDEX states_by_cell ON states (run, part, cell);
     -- The chunks of a save that is under way.
     CREATE TABLE loose (driver TEXT NOT NULL, run_id TEXT NOT NULL, part TEXT NOT NULL, hash TEXT NOT NULL);
     -- The weight that states have gained since the budget was last looked at.
     CREATE TABLE tally (bytes INTEGER NOT NULL);
     INSERT INTO tally VALUES (0);
     CREATE TABLE lists (
       run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
       list TEXT NOT NULL,
       body TEXT NOT NULL              -- JSON
     );
     CREATE INDEX lists_by_name ON lists (run, list);
     CREATE TABLE decisions (
       run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
       id TEXT NOT NULL,
       body TEXT NOT NULL,             -- JSON
       PRIMARY KEY (run, id)
     );
     ALTER TABLE files RENAME COLUMN hash TO root;
     ALTER TABLE turns ADD COLUMN step INTEGER;
     ALTER TABLE runs ADD COLUMN conversation TEXT;
     ALTER TABLE runs ADD COLUMN follows TEXT;
     ALTER TABLE runs ADD COLUMN follows_step INTEGER;
     UPDATE runs SET conversation = heading ->> 'conversation';
     CREATE INDEX runs_by_conversation ON runs (conversation) WHERE conversation IS NOT NULL;
     CREATE INDEX runs_by_follows ON runs (follows) WHERE follows IS NOT NULL;
     CREATE INDEX turns_by_conversation ON turns (conversation);
     ${Object.entries(holders)
       .map(
         ([table, column]) =>
           `CREATE INDEX ${table}_by_chunk ON ${table} (${column});
            ${sweep(`${table}_deleted`, table, 'DELETE', column)}`,
       )
       .join('\n')}
     ${sweep('files_replaced', 'files', 'UPDATE OF root', 'root')}`,
  );
  moveContentsToChunks(database);
  splitOldCheckpoints(database);
}

function moveContentsToChunks(database: Database): void {
  const chunks = new ChunkTable(database);
  const listed = z.object({ run: z.int(), hash: z.string() });
  const whole = z.object({ data: z.instanceof(Uint8Array) });
  for (const { run, hash } of database.all(listed, 'SELECT run, hash FROM contents')) {
    const sql = 'SELECT data FROM contents WHERE run = ? AND hash = ?';
    const data = database.get(whole, sql, run, hash)?.data ?? new Uint8Array();
    // One that has been damaged keeps a name that no chunk has, and is reported when it is read.
    const root = hashOf(data) === hash ? chunks.putFile(data) : `damaged ${hash}`;
    database.run('UPDATE files SET root = ? WHERE run = ? AND root = ?', root, run, hash);
    database.run('DELETE FROM contents WHERE run = ? AND hash = ?', run, hash);
  }
  database.exec('DROP TABLE contents');
}

const oldCheckpoint = z.looseObject({ history: z.array(turnEntry), seed: z.int() });

/**
 * In format 1 an agent's checkpoint held all of its history, earlier turns too. It becomes the run's
 * beginning and one record of its own steps, as src/agent/steps.ts reads them.
 */
export function splitOldCheckpoints(database: Database): void {
  const listed = z.object({ run: z.int(), part: z.string() });
  const found = `SELECT run, part FROM checkpoints
                 WHERE part NOT LIKE 'memo %' AND body LIKE '%"earlierRuns":%'`;
  for (const { run, part } of database.all(listed, found)) {
    const where = 'WHERE run = ? AND part = ?';
    const [row] = database.all(
      z.object({ body: z.string() }),
      `SELECT body FROM checkpoints ${where}`,
      run,
      part,
    );
    const old = oldCheckpoint.safeParse(tryJson(row?.body ?? '')).data;
    if (!old) continue;

    const { task, output, seed, shown, history, steps, cells, takesProse, lastStep, elapsedMs } =
      old;
    const added = history.slice(history.findLastIndex(({ kind }) => kind === 'task'));
    const record = { added, steps, cells, takesProse, lastStep, elapsedMs };
    const beginning = JSON.stringify({ task, output, seed, shown });
    database.run(`UPDATE checkpoints SET body = ? ${where}`, beginning, run, part);
    database.run(
      'INSERT INTO lists VALUES (?, ?, ?)',
      run,
      `steps ${part}`,
      JSON.stringify(record),
    );

    // With no turn before it and no finished cell, it began from its input files alone.
    if (history.length > 1) continue;
    database.run(
      `INSERT INTO states (run, part, kind, cell, weight) SELECT ?1, ?2, 'start', 0, 0 WHERE NOT EXISTS (
         SELECT 1 FROM events WHERE run = ?1 AND body ->> 'type' = 'cell-end' AND body ->> 'runId' = ?2)`,
      run,
      part,
    );
  }
}
