/** The proxy behind a kernel's own loopback, for programs such as curl. Its supervisor relays to it. */
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, type Socket } from 'node:net';
import { Duplex, pipeline } from 'node:stream';
import * as z from 'zod';
import { messageOf } from '../../core/errors.js';
import type { Tool } from '../../tools/tool.js';
import { DOOR_TOOLS, type KernelProxy, type ProxyOwner } from '../doors.js';
import {
  type Destination,
  destinationOf,
  formatDestination,
  type NetworkOptions,
} from './options.js';
import { failIfCut, reasonOf } from './requests.js';
import { asksApproval, type Route, routeTo } from './routes.js';
import { MAX_SILENCE_MS, MAX_TRANSFER_BYTES, Transfers } from './transfers.js';

const MAX_TUNNELS = 64;

const tunnelInput = z.object({
  host: z.string(),
  port: z.int(),
  scheme: z.enum(['http', 'https']),
});

/** The tunnels of one sandbox's kernels. Opening one is a tool call, so that it is recorded. */
export function openTunnels(network: NetworkOptions) {
  const sockets = new Transfers<Socket>();

  const tool: Tool<z.infer<typeof tunnelInput>> = {
    name: DOOR_TOOLS.tunnel,
    description: 'Opens a connection to a listed host, for a program that code has started.',
    input: tunnelInput,

    async execute({ scheme, ...destination }, { signal }) {
      const route = await routeTo(network, destination, scheme);
      if (await asksApproval(network, destination)) {
        throw new Error(
          `${route.host} needs approval for each request, which a program's own connection cannot ask for. Use urllib or requests in Python`,
        );
      }
      const socket = await dial(route, signal).catch((error: unknown) => {
        throw new Error(`${formatDestination(route)} could not be reached: ${reasonOf(error)}`);
      });
      // It is the cell that keeps Node from exiting.
      socket.unref().on('error', () => {});
      socket.setTimeout(MAX_SILENCE_MS, () => socket.destroy());
      return sockets.add(socket);
    },
  };

  const proxyFor = (owner: ProxyOwner) =>
    serveKernel(owner, async (destination, scheme) => {
      const socket = sockets.get(
        String(await owner.call(DOOR_TOOLS.tunnel, { ...destination, scheme })),
      );
      if (!socket) throw new Error('the connection has closed');
      return socket;
    });
  return { tool, proxyFor, close: () => sockets.close() };
}

async function dial(route: Route, signal: AbortSignal): Promise<Socket> {
  const { host, port, lookup, proxy } = route;
  if (!proxy) {
    const socket = connect({ host, port, lookup, noDelay: true });
    await once(socket, 'connect', { signal }).catch((error: unknown) => {
      socket.destroy();
      throw error;
    });
    return socket;
  }

  const path = formatDestination(route);
  const user = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`));
  const login = proxy.username && { 'proxy-authorization': `Basic ${user.toString('base64')}` };
  const options = {
    method: 'CONNECT',
    path,
    headers: { host: path, ...login },
    agent: false,
    signal,
  };
  const asking = (proxy.protocol === 'https:' ? https : http).request(proxy.origin, options);
  const [reply, socket, early] = await once(asking.end(), 'connect');
  if (reply.statusCode === 200) {
    socket.unshift(early);
    return socket;
  }
  socket.destroy();
  throw new Error(`the proxy answered ${reply.statusCode}`);
}

type Open = (destination: Destination, scheme: 'http' | 'https') => Promise<Socket>;

/** Node's own server parses what the programs send, though it listens nowhere. */
function serveKernel({ send }: ProxyOwner, open: Open): KernelProxy {
  const ends = new Map<number, GuestEnd>();

  const server = http.createServer(async (request, response) => {
    try {
      const url = new URL(request.url ?? '');
      if (url.protocol !== 'http:') throw new Error('use CONNECT for anything but http://');
      const socket = await open(destinationOf(url), 'http');
      const { 'proxy-connection': _, ...given } = request.headers;
      const headers = { ...given, host: url.host, connection: 'close' };
      const options = { method: request.method, headers, createConnection: () => socket };
      const onward = http.request(url, options);
      onward.once('response', (reply) => failIfCut(onward, reply));
      response.once('close', () => socket.destroy());
      pipeline(request, onward, () => {});
      const [reply] = await once(onward, 'response');
      response.writeHead(reply.statusCode, reply.rawHeaders);
      pipeline(reply, response, () => {});
    } catch (error) {
      if (response.headersSent) response.destroy();
      else response.writeHead(403, statusLineOf(error)).end(`${messageOf(error)}\n`);
    }
  });

  server.on('connect', async ({ url }, guest, early) => {
    guest.on('error', () => {});
    try {
      const socket = await open(destinationOf(new URL(`https://${url}`)), 'https');
      // It may have hung up meanwhile, and will not say so again.
      if (guest.destroyed) return void socket.destroy();
      guest.write('HTTP/1.1 200 Connected\r\n\r\n');
      socket.write(early);
      // Not as a pipeline, which would drop what is queued for the guest once the server has closed.
      guest.pipe(socket).pipe(guest);
      guest.once('close', () => socket.destroy());
      socket.once('close', () => socket.readableEnded || guest.destroy());
    } catch (error) {
      guest.end(`HTTP/1.1 403 ${statusLineOf(error)}\r\nconnection: close\r\n\r\n`);
    }
  });

  return {
    hear({ id, event }, payload) {
      if (event === 'open') {
        if (ends.has(id) || ends.size >= MAX_TUNNELS)
          return send({ type: 'tunnel', id, event: 'close' });
        const end = new GuestEnd((own, ...data) =>
          send({ type: 'tunnel', id, event: own }, ...data),
        );
        ends.set(
          id,
          end.once('close', () => ends.delete(id)),
        );
        server.emit('connection', end);
      } else ends.get(id)?.hear(event, payload);
    },
    close() {
      for (const end of ends.values()) end.destroy();
    },
  };
}

function statusLineOf(error: unknown): string {
  return messageOf(error)
    .replace(/[^ -~]/g, '?')
    .slice(0, 1000);
}

type Event = 'data' | 'ack' | 'close' | 'reset';

/** A program's connection. Each side sends no more data until the other has acknowledged the last. */
class GuestEnd extends Duplex {
  readonly #send: (event: Event, ...data: Uint8Array[]) => void;
  #onAck: (() => void) | undefined;
  #owesAck = false;
  #isWhole = false;
  #bytes = 0;

  constructor(send: (event: Event, ...data: Uint8Array[]) => void) {
    super({ writableHighWaterMark: 1024 * 1024 });
    this.#send = send;
  }

  hear(event: Event, payload: Buffer): void {
    if (event === 'ack') {
      const done = this.#onAck;
      this.#onAck = undefined;
      done?.();
    } else if (event === 'close' || this.#owesAck || this.#isOver(payload.length)) {
      this.destroy();
    } else if (this.push(Buffer.from(payload))) this.#send('ack');
    else this.#owesAck = true;
  }

  override _read(): void {
    if (this.#owesAck) this.#send('ack');
    this.#owesAck = false;
  }

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error) => void): void {
    const data = Buffer.concat(chunks.map(({ chunk }) => chunk));
    this.#onAck = done;
    if (this.#isOver(data.length)) this.destroy();
    else this.#send('data', data);
  }

  /** A proxy has no use for half a connection. */
  override _final(done: () => void): void {
    this.#isWhole = true;
    done();
    this.destroy();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    // Or a reply that has no length would seem whole when it had been cut short.
    this.#send(this.#isWhole ? 'close' : 'reset');
    done(error);
  }

  #isOver(more: number): boolean {
    this.#bytes += more;
    return this.#bytes > MAX_TRANSFER_BYTES;
  }
}
