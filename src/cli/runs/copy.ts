import { existsSync } from 'node:fs';
import { isPostgresUrl, openStorage } from '../../runs/store.js';
import { copyStore } from '../../runs/stores/postgres/copy.js';
import { PostgresStorage } from '../../runs/stores/postgres/storage.js';
import { SqliteStorage } from '../../runs/stores/sqlite/storage.js';
import { UsageError } from '../exit.js';
import type { AgentFlags } from '../flags.js';
import type { Session } from '../session.js';
import { loadHome } from '../settings.js';
import { printJson, say } from '../terminal/print-result.js';
import { placeOf } from './command-store.js';

/** `codewright runs copy` */
export async function copyRuns(session: Session, url: string, flags: AgentFlags): Promise<void> {
  await loadHome(flags);
  const path = placeOf(flags);
  if (isPostgresUrl(path) || !existsSync(path)) {
    throw new UsageError('There is no SQLite store to copy. Name its file with --store.');
  }
  const target = isPostgresUrl(url) ? session.own(await openStorage(url)) : undefined;
  if (!(target instanceof PostgresStorage)) {
    throw new UsageError('Give a URL to copy to, such as postgres://user@host/database.');
  }

  const copied = await copyStore(session.own(new SqliteStorage(path)), target);
  if (flags.json) return printJson(copied);
  say(`Copied ${copied.runs} run(s) and ${copied.conversations} conversation(s).`);
  if (copied.skipped > 0) say(`${copied.skipped} run(s) were there already, and are unchanged.`);
  for (const name of copied.clashes) {
    say(
      `The database has another conversation ${JSON.stringify(name)}. Only the runs of this one were copied.`,
    );
  }
  for (const id of copied.damaged) say(`A damaged file or state of ${id} was left out.`);
}
