/** The store's tables, as the steps that make them. A released one is never changed: add another. */
import * as z from 'zod';
import { tryJson } from '../../../core/unknown-values.js';
import { hashOf } from '../../../kernel/state/chunks.js';
import { turnEntry } from '../../memory.js';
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
  addRecords,
  `ALTER TABLE runs ADD COLUMN owner TEXT;
   ALTER TABLE runs ADD COLUMN is_stopping INTEGER NOT NULL DEFAULT 0;
   CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
   CREATE INDEX runs_by_driver ON runs (driver) WHERE driver IS NOT NULL;
   -- A new run is here before it is in runs.
   CREATE TABLE line (
     ticket INTEGER PRIMARY KEY,
     run_id TEXT NOT NULL UNIQUE,
     driver TEXT NOT NULL,
     conversation TEXT,
     owner TEXT
   );
   CREATE TABLE spending (
     owner TEXT NOT NULL,
     minute INTEGER NOT NULL,
     tokens INTEGER NOT NULL,
     PRIMARY KEY (owner, minute)
   ) WITHOUT ROWID;
   -- One for each run on Temporal. It has no ended_at while that is open.
   CREATE TABLE value_sets (id TEXT PRIMARY KEY, run_id TEXT NOT NULL, ended_at INTEGER);
   CREATE INDEX value_sets_by_run ON value_sets (run_id);
   CREATE TABLE large_values (
     value_set TEXT NOT NULL REFERENCES value_sets ON DELETE CASCADE,
     name TEXT NOT NULL, -- SHA-256 of body
     body TEXT NOT NULL, -- JSON
     PRIMARY KEY (value_set, name)
   );`,
  'ALTER TABLE runs ADD COLUMN title TEXT /* JSON */',
  'CREATE INDEX runs_by_status ON runs (status)',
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

/** Moves `checkpoints` and `lists`, whose names held the part's id in several ways, to one table. */
function addRecords(database: Database): void {
  database.exec(
    `CREATE TABLE records (
       run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
       part TEXT NOT NULL,
       name TEXT NOT NULL,
       body TEXT NOT NULL -- JSON
     );
     CREATE INDEX records_by_name ON records (run, part, name);
     ALTER TABLE runs ADD COLUMN shown_seq INTEGER NOT NULL DEFAULT 0;
     UPDATE runs SET shown_seq = CAST(body AS INTEGER)
       FROM checkpoints WHERE run = key AND part = '#reserved-seq' AND id != part;
     DELETE FROM checkpoints WHERE part = '#reserved-seq' AND json_type(body) = 'integer';`,
  );
  const text = z.string();
  const insert = 'INSERT INTO records VALUES (?, ?, ?, ?)';
  const row = z.object({ run: z.int(), id: text, name: text, body: text });

  /** One at a time, as a store may be larger than memory. */
  function* rowsOf(table: string, name: string) {
    const keys = `SELECT rowid AS key FROM ${table} ORDER BY rowid`;
    const sql = `SELECT run, id, ${name} AS name, body FROM ${table} JOIN runs ON runs.key = run
                 WHERE ${table}.rowid = ?`;
    for (const { key } of database.all(z.object({ key: z.int() }), keys)) {
      yield* database.all(row, sql, key);
    }
  }

  for (const { run, id, name, body } of rowsOf('checkpoints', 'part')) {
    const { part, records, beganEmpty } = readCheckpoint(id, name, body);
    for (const record of records) database.run(insert, run, part, ...record);
    const sql = `INSERT INTO states (run, part, kind, cell, weight) SELECT ?1, ?2, 'start', 0, 0 WHERE NOT EXISTS (
      SELECT 1 FROM events WHERE run = ?1 AND body ->> 'type' = 'cell-end' AND body ->> 'runId' = ?2)`;
    if (beganEmpty) database.run(sql, run, part);
  }
  for (const { run, name: whole, body } of rowsOf('lists', 'list')) {
    const [, name = whole, part = ''] = /^(steps|cell \d+) (.*)$/s.exec(whole) ?? [];
    database.run(insert, run, part, name, body);
  }
  database.exec('DROP TABLE checkpoints; DROP TABLE lists');
}

const RENAMED: Record<string, string> = {
  '#context': 'context',
  '#enrolment': 'queued',
  '#beginning': 'workflow',
};
const boxed = z.object({ value: z.unknown() });
const wholeHistory = z.looseObject({ history: z.array(turnEntry), earlierRuns: z.unknown() });

/**
 * The records that a checkpoint of format 1 or 2 becomes, as names and JSON. `beganEmpty` says that
 * an agent had no turn and no step before, so its kernel began with its input files alone.
 */
export function readCheckpoint(
  runId: string,
  name: string,
  body: string,
): { part: string; records: [name: string, body: string][]; beganEmpty?: boolean } {
  const isMemo = name.startsWith('memo ');
  if (name !== runId && (isMemo || Object.hasOwn(RENAMED, name))) {
    const box = isMemo || name === '#context' ? boxed.safeParse(tryJson(body)).data : undefined;
    const renamed = RENAMED[name] ?? name.replace(/^memo ask \d+ /, 'ask ').replace(/^memo /, '');
    return { part: runId, records: [[renamed, box ? JSON.stringify(box.value) : body]] };
  }

  // In format 1 an agent's checkpoint held all of its history, earlier turns too.
  const old = wholeHistory.safeParse(tryJson(body)).data;
  if (!old) return { part: name, records: [['beginning', body]] };
  const { task, output, seed, shown, history, steps, cells, takesProse, lastStep, elapsedMs } = old;
  const added = history.slice(history.findLastIndex(({ kind }) => kind === 'task'));
  return {
    part: name,
    records: [
      ['beginning', JSON.stringify({ task, output, seed, shown })],
      ['steps', JSON.stringify({ added, steps, cells, takesProse, lastStep, elapsedMs })],
    ],
    beganEmpty: history.length <= 1,
  };
}
