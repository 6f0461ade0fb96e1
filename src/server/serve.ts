import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { createAdaptorServer } from '@hono/node-server';
import { CodewrightError, messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { after } from '../core/timing.js';
import { createApi } from './api.js';
import { type ServeOptions, serveOptions } from './options.js';

/** A server that listens. */
export interface Server {
  url: string;
  token: string;
  /** Drains, and stops listening. Unfinished runs can be resumed. Closing twice is fine. */
  close(): Promise<void>;
}

/** How long clients get to read what is left, once the runs have drained. */
const FAREWELL_MS = 1000;

/** Serves the HTTP API and the console. */
export async function serve(options: ServeOptions): Promise<Server> {
  const { port, host, allowedHosts, ...settings } = parseOptions(serveOptions, options, 'serve');
  const name = ['0.0.0.0', '::'].includes(host) ? 'localhost' : isIPv6(host) ? `[${host}]` : host;
  const api = createApi({ ...settings, allowedHosts: [name, ...allowedHosts] });
  const { app, token, nodeOptions } = api;

  const server = createAdaptorServer({
    fetch: app.fetch,
    ...nodeOptions,
    overrideGlobalObjects: false,
  });
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    const message = `Cannot listen on ${host}, port ${port}: ${messageOf(cause)}. Choose another port, or 0 for any.`;
    throw new CodewrightError('listen-failed', message, { cause });
  });

  async function shutDown(): Promise<void> {
    await api.close();
    const deadline = after(FAREWELL_MS, () => {
      if ('closeAllConnections' in server) server.closeAllConnections();
      for (const socket of nodeOptions.websocket.server.clients) socket.terminate();
    });
    await new Promise((resolve) => server.close(resolve));
    deadline.cancel();
  }
  const address = server.address();
  const boundPort = typeof address === 'object' && address ? address.port : port;
  let closed: Promise<void> | undefined;
  return { url: `http://${name}:${boundPort}`, token, close: () => (closed ??= shutDown()) };
}
