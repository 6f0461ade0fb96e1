/** Tells other processes of changes at once. They also look for themselves, so one may be lost. */
import { randomUUID } from 'node:crypto';
import { Socket } from 'node:net';
import type pg from 'pg';
import type { Database } from './database.js';

const RECONNECT_MS = 1000;

/** One connection, which listens and announces. */
export class Notices {
  readonly #database: Database;
  readonly #onNotice: (topic: string) => void;
  readonly #sender = randomUUID();
  readonly #unsent = new Set<string>();
  #client: pg.Client | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** Settles once the connection has nothing more to do. */
  #busy: Promise<void> | undefined;
  #isClosed = false;

  constructor(database: Database, onNotice: (topic: string) => void) {
    this.#database = database;
    this.#onNotice = onNotice;
    this.#connect();
  }

  /** This process hears it too. */
  announce(topic: string): void {
    this.#onNotice(topic);
    if (!this.#client) return;
    this.#unsent.add(`${this.#sender} ${topic}`);
    this.#busy ??= this.#send(this.#client);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    if (this.#client) hold(this.#client, true);
    await this.#busy;
    await this.#client?.end();
  }

  #connect(): void {
    const client = this.#database.newClient();
    this.#client = client;
    client.on('error', () => void client.end());
    client.on('notification', ({ payload = '' }) => {
      if (!payload.startsWith(this.#sender)) this.#onNotice(payload.slice(this.#sender.length + 1));
    });
    client.on('end', () => {
      this.#client = undefined;
      if (!this.#isClosed) this.#timer = setTimeout(() => this.#connect(), RECONNECT_MS).unref();
    });
    this.#busy = this.#send(client, async () => {
      await client.connect();
      await client.query('LISTEN codewright');
      hold(client, this.#isClosed);
    });
  }

  /** Apart from the commits, which would all wait for one lock if each sent its own. */
  async #send(client: pg.Client, prepare?: () => Promise<void>): Promise<void> {
    try {
      await prepare?.();
      while (this.#unsent.size > 0) {
        const topics = [...this.#unsent];
        this.#unsent.clear();
        await client.query("SELECT pg_notify('codewright', unnest($1::text[]))", [topics]);
      }
    } catch {
      this.#unsent.clear();
      void client.end();
    }
    this.#busy = undefined;
  }
}

/** Has the connection keep Node from exiting, or not. */
function hold({ connection: { stream } }: pg.Client, isHeld: boolean): void {
  if (stream instanceof Socket) stream[isHeld ? 'ref' : 'unref']();
}
