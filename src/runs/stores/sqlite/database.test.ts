import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { scratchFolder } from '../../../../test/support/scratch.js';
import { Database } from './database.js';

function open(): Database {
  const database = new Database(join(scratchFolder(), 'test.db'));
  onTestFinished(() => database.close());
  return database;
}

// Before 3.51.3, a checkpoint that met another process's reset of the log could corrupt the file.
test('SQLite has the fix for the WAL-reset race', () => {
  const row = open().get(z.object({ version: z.string() }), 'SELECT sqlite_version() AS version');
  expect(row?.version.localeCompare('3.51.3', 'en', { numeric: true })).toBeGreaterThanOrEqual(0);
});

test('a lone blob, an empty blob and a large integer come back as they went in', () => {
  const database = open();
  database.exec('CREATE TABLE kept (data BLOB, time INTEGER) STRICT');
  database.run('INSERT INTO kept VALUES (?, 0)', Uint8Array.of(0, 1, 2).subarray(1));
  database.run('INSERT INTO kept VALUES (?, ?)', new Uint8Array(), 2 ** 41);

  expect(database.all(z.unknown(), 'SELECT * FROM kept')).toEqual([
    { data: Uint8Array.of(1, 2), time: 0 },
    { data: new Uint8Array(), time: 2 ** 41 },
  ]);
});
