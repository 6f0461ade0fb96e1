/** The store's tables, as the steps that make them. A released one is never changed: add another. */
import * as z from 'zod';
import { CodewrightError } from '../../../core/errors.js';
import type { Database, Queries } from './database.js';

// Bodies are JSON in `text`, since `jsonb` refuses a NUL and reorders keys.
const MIGRATIONS = [
  `CREATE TABLE codewright.format (version integer NOT NULL);
   INSERT INTO codewright.format VALUES (0);
   -- The open stores. All that a process holds goes with its row, once it has been silent too long.
   CREATE TABLE codewright.drivers (
     id text PRIMARY KEY,
     seen_at timestamptz NOT NULL,
     lease interval NOT NULL
   );
   CREATE TABLE codewright.runs (
     key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
     id text COLLATE "C" NOT NULL UNIQUE,
     status text NOT NULL,
     heading text NOT NULL,
     error text NOT NULL DEFAULT 'null',
     launch text NOT NULL,
     driver text REFERENCES codewright.drivers ON DELETE SET NULL,
     last_commit text,                 -- tells a driver whether a commit that got no reply was made
     is_stopping boolean NOT NULL DEFAULT false,
     started_at bigint NOT NULL,
     updated_at bigint NOT NULL,
     conversation text,
     owner text,
     follows text,
     follows_step integer,
     shown_seq bigint NOT NULL DEFAULT 0
   );
   CREATE INDEX ON codewright.runs (driver) WHERE driver IS NOT NULL;
   CREATE INDEX ON codewright.runs (conversation, key) WHERE conversation IS NOT NULL;
   CREATE INDEX ON codewright.runs (owner, key) WHERE owner IS NOT NULL;
   CREATE INDEX ON codewright.runs (follows) WHERE follows IS NOT NULL;
   -- A new run is here before it is in runs.
   CREATE TABLE codewright.line (
     ticket bigint GENERATED ALWAYS AS IDENTITY,
     run_id text COLLATE "C" PRIMARY KEY,
     driver text NOT NULL REFERENCES codewright.drivers ON DELETE CASCADE,
     conversation text,
     owner text
   );
   CREATE TABLE codewright.events (
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     seq bigint NOT NULL,
     body text NOT NULL,
     PRIMARY KEY (run, seq)
   );
   CREATE TABLE codewright.records (
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     key bigint GENERATED ALWAYS AS IDENTITY,
     name text NOT NULL,               -- JSON: its part and its name
     body text NOT NULL,
     PRIMARY KEY (run, key)
   );
   CREATE TABLE codewright.decisions (
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     id text NOT NULL,
     body text NOT NULL,
     PRIMARY KEY (run, id)
   );
   CREATE TABLE codewright.chunks (
     hash text COLLATE "C" PRIMARY KEY, -- SHA-256
     checksum bigint,                  -- CRC-32 of data; none once that has been found wrong
     masks text NOT NULL,              -- JSON: where API keys were overwritten
     data bytea NOT NULL
   );
   -- Compressing each chunk would cost the server more than all its other work.
   ALTER TABLE codewright.chunks ALTER data SET STORAGE EXTERNAL;
   -- A chunk is kept for as long as some run uses it.
   CREATE TABLE codewright.uses (
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     hash text COLLATE "C" NOT NULL REFERENCES codewright.chunks,
     PRIMARY KEY (run, hash)
   );
   CREATE INDEX ON codewright.uses (hash);
   CREATE TABLE codewright.files (
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     key bigint GENERATED ALWAYS AS IDENTITY,
     part text NOT NULL,
     slot text NOT NULL,
     name text NOT NULL,
     chunks text[] NOT NULL,
     PRIMARY KEY (run, key)
   );
   CREATE TABLE codewright.states (
     key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
     run bigint NOT NULL REFERENCES codewright.runs ON DELETE CASCADE,
     part text NOT NULL,
     kind text NOT NULL,
     cell integer NOT NULL,
     head text,                        -- its first chunk; none for a kernel that is empty
     chunks text[],
     bytes bigint NOT NULL,
     weight bigint NOT NULL
   );
   CREATE INDEX ON codewright.states (run, part, cell);
   CREATE INDEX ON codewright.states (head);
   CREATE TABLE codewright.turns (
     key bigint GENERATED ALWAYS AS IDENTITY,
     conversation text NOT NULL,
     run_id text COLLATE "C" NOT NULL,
     entries text NOT NULL,
     step integer,
     PRIMARY KEY (conversation, run_id)
   );
   CREATE INDEX ON codewright.turns (run_id);
   CREATE TABLE codewright.spending (
     owner text NOT NULL,
     minute integer NOT NULL,
     tokens bigint NOT NULL,
     PRIMARY KEY (owner, minute)
   );
   -- One for each run on Temporal. It has no ended_at while that is open.
   CREATE TABLE codewright.value_sets (id text PRIMARY KEY, run_id text NOT NULL, ended_at bigint);
   CREATE INDEX ON codewright.value_sets (run_id);
   CREATE INDEX ON codewright.value_sets (ended_at);
   CREATE TABLE codewright.large_values (
     value_set text NOT NULL REFERENCES codewright.value_sets ON DELETE CASCADE,
     name text COLLATE "C" NOT NULL,   -- SHA-256 of body
     body text NOT NULL,
     PRIMARY KEY (value_set, name)
   );`,
  'ALTER TABLE codewright.runs ADD COLUMN title text',
  'CREATE INDEX ON codewright.runs (status, key)',
];

/** Brings a database to the newest format. One that has it needs no right but to use its tables. */
export async function prepareSchema(database: Database): Promise<void> {
  if ((await versionOf(database, database.name)) === MIGRATIONS.length) return;
  await database.longTransaction(async (queries) => {
    // Replicas often start together.
    await queries.run("SELECT pg_advisory_xact_lock(hashtext('codewright.format'))");
    const version = await versionOf(queries, database.name);
    // `IF NOT EXISTS` would need the right to make one, though an admin has made it already.
    const hasSchema = await queries.run("SELECT FROM pg_namespace WHERE nspname = 'codewright'");
    if (!hasSchema) await queries.run('CREATE SCHEMA codewright');
    for (const migration of MIGRATIONS.slice(version)) await queries.run(migration);
    await queries.run('UPDATE codewright.format SET version = $1', MIGRATIONS.length);
  });
}

async function versionOf(queries: Queries, name: string): Promise<number> {
  const sql = "SELECT FROM pg_tables WHERE schemaname = 'codewright' AND tablename = 'format'";
  if (!(await queries.run(sql))) return 0;
  const [row] = await queries.all(z.object({ version: z.int() }), 'TABLE codewright.format');
  const version = row?.version ?? 0;
  if (version <= MIGRATIONS.length) return version;
  const message = `The store ${name} has format ${version}, and this Codewright knows up to ${MIGRATIONS.length}. Upgrade Codewright. The database is unchanged.`;
  throw new CodewrightError('store-failed', message);
}
