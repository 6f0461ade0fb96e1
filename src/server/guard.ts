/** Which sites may talk to the server, and what a browser may do with its answers. */
import type { MiddlewareHandler } from 'hono';
import { Refusal } from './refusal.js';

const LOOPBACK = ['localhost', '127.0.0.1', '[::1]'];

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy': "default-src 'none'; sandbox",
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** Keeps a browser from caching an answer, or running anything in it. */
export const addHeaders: MiddlewareHandler = (context, next) => {
  for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
  return next();
};

/** Keeps out other sites' pages, also those whose name has been pointed at this machine. */
export function checkPlace(
  hosts: readonly string[],
  origins: readonly string[],
): MiddlewareHandler {
  const names = new Set([...LOOPBACK, ...hosts]);
  return (context, next) => {
    const host = context.req.header('host') ?? new URL(context.req.url).host;
    const own = URL.parse(`http://${host}`);
    if (!own || own.username || !names.has(own.hostname)) {
      const message = `This server does not answer to the host ${JSON.stringify(host)}. Start it with --allow-host, or \`allowedHosts\`.`;
      throw new Refusal(403, 'wrong-host', message);
    }

    const origin = context.req.header('origin');
    if (origin !== undefined && URL.parse(origin)?.host !== own.host && !origins.includes(origin)) {
      const message = `Pages of ${JSON.stringify(origin)} may not call this server. Start it with --allow-origin, or \`allowedOrigins\`.`;
      throw new Refusal(403, 'wrong-origin', message);
    }
    return next();
  };
}
