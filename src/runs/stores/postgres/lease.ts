/** A process's sign of life, by which it holds its runs. */
import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { decisionRow } from '../rows.js';
import type { Database } from './database.js';

const mailRow = z.object({
  id: z.string(),
  is_stopping: z.boolean(),
  decisions: z.array(decisionRow).nullable(),
});

/** What has been left for a run that is driven from here. */
export type Mail = z.infer<typeof mailRow>;

/** Whoever has a lease. */
export interface Holder {
  /** The others have taken this driver for dead, and its runs are no longer its own. */
  onLost(driver: string): void;
  onMail(mail: Mail): void;
}

const BEATS_PER_LEASE = 5;

// After a restart of the server, everybody has a whole lease to come back in. And a process that has
// been cut off itself judges nobody until it has been back for that long, as they may have been too.
const REAP = `DELETE FROM codewright.drivers WHERE id IN (
                SELECT id FROM codewright.drivers
                WHERE greatest(seen_at, pg_postmaster_start_time(), $1::timestamptz) + lease < now()
                FOR UPDATE SKIP LOCKED)`;
const LEAVE = 'DELETE FROM codewright.drivers WHERE id = $1';
const BEAT = 'UPDATE codewright.drivers SET seen_at = now() WHERE id = $1 RETURNING seen_at';
const MAIL = `SELECT * FROM (
                SELECT id, is_stopping,
                       (SELECT json_agg(decisions) FROM codewright.decisions WHERE run = key) AS decisions
                FROM codewright.runs WHERE driver = $1) AS own
              WHERE is_stopping OR decisions IS NOT NULL`;

/**
 * A driver is alive for as long as its row is there, and each removes those that have been silent
 * too long. That is final: a process that comes back gets a new id, and has lost what it held.
 */
export class Lease {
  /** The driver that this process is now. */
  id = '';
  readonly #database: Database;
  readonly #leaseMs: number;
  readonly #holder: Holder;
  #timer: NodeJS.Timeout | undefined;
  #beating: Promise<void> | undefined;
  #seenAt: Date | undefined;
  #backSince: Date | undefined;
  /** By this machine's clock. The other two are by the database's. */
  #renewedAt = 0;
  #isForfeit = false;

  constructor(database: Database, leaseMs: number, holder: Holder) {
    this.#database = database;
    this.#leaseMs = leaseMs;
    this.#holder = holder;
  }

  async begin(): Promise<void> {
    await this.renew();
    const beat = () => this.renew().then(() => this.fetchMail());
    this.#timer = setInterval(() => {
      // The runs meet a failing store at their next commits.
      if (!this.#beating) beat().catch(() => {});
    }, this.#leaseMs / BEATS_PER_LEASE).unref();
  }

  /** The driver that this process is, once it has made sure of that after any silence. */
  async current(): Promise<string> {
    while (this.#isForfeit || Math.abs(Date.now() - this.#renewedAt) > this.#leaseMs / 2) {
      await this.renew();
    }
    return this.id;
  }

  /** For a process that has lost track of what it holds: it gives up all of it, as soon as it can. */
  forfeit(): void {
    this.#isForfeit = true;
  }

  /** Shows that this process is alive, under a new id if it has been taken for dead. */
  renew(): Promise<void> {
    this.#beating ??= this.#beat().finally(() => {
      this.#beating = undefined;
    });
    return this.#beating;
  }

  async fetchMail(): Promise<void> {
    for (const mail of await this.#database.all(mailRow, MAIL, this.id)) this.#holder.onMail(mail);
  }

  /** Lets go of all that it holds, at once if the database can be reached. */
  async end(): Promise<void> {
    clearInterval(this.#timer);
    await this.#beating?.catch(() => {});
    await this.#database.run(LEAVE, this.id).catch(() => {});
  }

  async #beat(): Promise<void> {
    if (this.#isForfeit) await this.#database.run(LEAVE, this.id);
    // The reply may be long on its way, and tells only of this moment.
    const sentAt = Date.now();
    const [row] = await this.#database.all(z.object({ seen_at: z.date() }), BEAT, this.id);
    if (!row) {
      const id = randomUUID();
      this.#holder.onLost(this.id);
      const sql = 'INSERT INTO codewright.drivers VALUES ($1, now(), $2) ON CONFLICT DO NOTHING';
      await this.#database.run(sql, id, `${this.#leaseMs} ms`);
      [this.id, this.#isForfeit] = [id, false];
    } else {
      const silentMs = Number(row.seen_at) - Number(this.#seenAt ?? row.seen_at);
      if (silentMs > this.#leaseMs / 2) this.#backSince = row.seen_at;
      this.#seenAt = row.seen_at;
    }
    this.#renewedAt = sentAt;
    await this.#database.run(REAP, this.#backSince ?? null);
  }
}
