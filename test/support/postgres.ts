import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { NO_POSTGRES, POSTGRES } from './postgres-setting.js';

export async function query(url: string, sql: string, ...values: unknown[]) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql, values).finally(() => client.end())).rows;
}

/** The URL of an empty database, which is dropped when the test ends. */
export async function scratchDatabase(): Promise<string> {
  const server = POSTGRES;
  if (!server) throw new Error(NO_POSTGRES);
  const name = `codewright_${randomUUID().replaceAll('-', '')}`;
  await query(server, `CREATE DATABASE ${name}`);
  onTestFinished(async () => void (await query(server, `DROP DATABASE ${name} WITH (FORCE)`)));
  return Object.assign(new URL(server), { pathname: name }).href;
}

/** A way to a database that a test can cut. */
export async function wireTo(url: string) {
  const { hostname, port } = new URL(url);
  const sockets = new Set<Socket>();
  const wire = {
    url: '',
    isCut: false,
    /** Set to lose the reply to the next commit that follows such a statement. */
    losesReplyAfter: undefined as RegExp | undefined,
    /** Set to hold back the reply to such a commit, and all else, until `held` has been let go. */
    stallsAfter: undefined as RegExp | undefined,
    held: undefined as (() => void)[] | undefined,
    cut() {
      wire.isCut = true;
      for (const socket of sockets) socket.destroy();
    },
  };

  const server = createServer((client) => {
    if (wire.isCut) return void client.destroy();
    const upstream = connect(Number(port), hostname);
    let [isMarked, isDeaf] = [false, false];
    let mustStall = false;
    const pass = (write: () => void) => (wire.held ? wire.held.push(write) : write());
    client.on('data', (data) => {
      isMarked ||= wire.losesReplyAfter?.test(data.toString()) ?? false;
      isDeaf = isMarked && data.includes('COMMIT\0');
      if (isDeaf) wire.losesReplyAfter = undefined;
      pass(() => upstream.write(data));
      mustStall ||= wire.stallsAfter?.test(data.toString()) ?? false;
      if (!mustStall || !data.includes('COMMIT\0')) return;
      [wire.held, wire.stallsAfter, mustStall] = [[], undefined, false];
    });
    upstream.on('data', (data) => (isDeaf ? client.destroy() : pass(() => client.write(data))));
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => {}).on('close', () => [client.destroy(), upstream.destroy()]);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    wire.cut();
    server.close();
  });
  const own = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  wire.url = Object.assign(new URL(url), { host: own }).href;
  return wire;
}
