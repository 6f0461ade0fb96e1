/** Checks that a database is a store, and brings it to the newest format. */
import * as z from 'zod';
import { CodewrightError } from '../../../core/errors.js';
import { type Database, failedAs } from './database.js';
import { MIGRATIONS } from './migrations.js';

// "CwSt", in the place where SQLite lets a program mark its files.
const APPLICATION_ID = 0x43775374;
// Checking reads the whole file. In a larger one, damage is reported when it is reached.
const MAX_CHECKED_BYTES = 32 * 2 ** 20;
const MAX_IDLE_LOG_BYTES = 8 * 2 ** 20;

const header = z.object({ id: z.int(), version: z.int(), bytes: z.int(), tables: z.int() });

/** Brings a database to the newest format. One that is refused has not been written to. */
export function prepareFormat(database: Database, migrations = MIGRATIONS): void {
  const { version, bytes } = readHeader(database, migrations.length);
  if (bytes <= MAX_CHECKED_BYTES) checkIntegrity(database);

  database.exec('PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON');
  if (!database.isScratch) {
    database.exec('PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON');
    // Or the log would stay as large as the largest upload.
    database.exec(`PRAGMA journal_size_limit = ${MAX_IDLE_LOG_BYTES}`);
    useWriteAheadLog(database);
  }
  if (version === migrations.length) return;

  database.transaction(() => {
    // Read again under the lock, as another process may have done this meanwhile.
    const from = readHeader(database, migrations.length).version;
    for (const migration of migrations.slice(from)) {
      if (typeof migration === 'string') database.exec(migration);
      else migration(database);
    }
    database.exec(`PRAGMA application_id = ${APPLICATION_ID}`);
    database.exec(`PRAGMA user_version = ${migrations.length}`);
  });
}

function readHeader(database: Database, newest: number): z.infer<typeof header> {
  const [found] = database.all(
    header,
    `SELECT application_id AS id, user_version AS version, page_count * page_size AS bytes,
            (SELECT count(*) FROM sqlite_schema) AS tables
     FROM pragma_application_id, pragma_user_version, pragma_page_count, pragma_page_size`,
  );
  const isNew = found?.id === 0 && found.tables === 0 && found.version === 0;
  if (!found || (!isNew && found.id !== APPLICATION_ID)) {
    const message = `${database.path} is some other program's database. Name a new file for the store.`;
    throw new CodewrightError('store-failed', message);
  }
  if (found.version > newest) {
    const message = `The store ${database.path} has format ${found.version}, and this Codewright knows up to ${newest}. Upgrade Codewright. The file is unchanged.`;
    throw new CodewrightError('store-failed', message);
  }
  return found;
}

function checkIntegrity(database: Database): void {
  const [row] = database.all(z.object({ quick_check: z.string() }), 'PRAGMA quick_check(1)');
  if (row?.quick_check === 'ok') return;
  throw database.damaged(row?.quick_check.split('\n').at(-1) ?? 'it fails its check');
}

/** SQLite does not wait its turn for this switch, and processes may meet on a new file. */
function useWriteAheadLog(database: Database): void {
  for (let triesLeft = 200; ; triesLeft -= 1) {
    try {
      database.exec('PRAGMA journal_mode = WAL');
      return;
    } catch (error) {
      const isBusy = error instanceof Error && failedAs('busy', error.cause);
      if (!isBusy || triesLeft === 0) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}
