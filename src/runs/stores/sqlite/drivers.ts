import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync, type DatabaseSyncInstance } from '@photostructure/sqlite';
import { CodewrightError, messageOf } from '../../../core/errors.js';
import { type Database, failedAs, IN_MEMORY } from './database.js';

const LOCK = 'PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE';
// A newer file may be one that its process is about to lock.
const ABANDONED_MS = 60_000;

/**
 * Tells whether whoever drives a run is still there. Each open store locks an empty file, and the
 * system lets go of that the moment the process dies, so there is no lease to wait out.
 */
export class Drivers {
  readonly #id = randomUUID();
  readonly #folder: string | undefined;
  #lock: DatabaseSyncInstance | undefined;

  constructor({ path, isScratch }: Database) {
    this.#folder = path === IN_MEMORY || isScratch ? undefined : `${path}-locks`;
  }

  /** This store's own id, which is alive from now until `close`. */
  self(): string {
    const folder = this.#folder;
    if (!folder || this.#lock) return this.#id;
    try {
      mkdirSync(folder, { recursive: true });
      const lock = new DatabaseSync(join(folder, this.#id));
      lock.exec(LOCK);
      this.#lock = lock;
    } catch (cause) {
      const message = `The store cannot keep its locks in ${folder}: ${messageOf(cause)}. Put it in a folder that you can write to.`;
      throw new CodewrightError('store-failed', message, { cause });
    }

    for (const id of readdirSync(folder)) {
      const madeAt = statSync(join(folder, id), { throwIfNoEntry: false })?.mtimeMs ?? 0;
      const isLeftOver = Date.now() - madeAt > ABANDONED_MS && !this.isAlive(id);
      if (isLeftOver) rmSync(join(folder, id), { force: true });
    }
    return this.#id;
  }

  isAlive(id: string | null): boolean {
    if (id === this.#id) return true;
    const path = id && this.#folder && join(this.#folder, id);
    if (!path || !existsSync(path)) return false;

    // Only read, so that two who ask at once do not take each other for the driver.
    const probe = new DatabaseSync(path);
    try {
      probe.exec('SELECT 1 FROM sqlite_schema');
      return false;
    } catch (error) {
      return failedAs('busy', error);
    } finally {
      probe.close();
    }
  }

  close(): void {
    if (!this.#lock || !this.#folder) return;
    this.#lock.close();
    this.#lock = undefined;
    rmSync(join(this.#folder, this.#id), { force: true });
  }
}
