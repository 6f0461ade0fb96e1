/** Who may talk to the server. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Context, MiddlewareHandler } from 'hono';
import { Refusal } from './refusal.js';

const LOOPBACK = ['localhost', '127.0.0.1', '[::1]'];

/** A browser can give a WebSocket no header, so the token may come as this and its base64url. */
const TOKEN_PROTOCOL = 'bearer.';

/** Keeps out other sites' pages, also those whose name has been pointed at this machine. */
export function checkPlace(hosts: string[], origins: string[]): MiddlewareHandler {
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

/** Refuses a request without the token. */
export function checkToken(token: string): MiddlewareHandler {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  const wanted = digest(token);
  return (context, next) => {
    if (timingSafeEqual(digest(tokenOf(context)), wanted)) return next();
    const message = "Send the server's token, in the header `Authorization: Bearer TOKEN`.";
    throw new Refusal(401, 'wrong-token', message);
  };
}

function tokenOf({ req }: Context): string {
  const [, bearer] = /^Bearer +(\S+)$/i.exec(req.header('authorization') ?? '') ?? [];
  if (bearer) return bearer;

  const offered = req.header('sec-websocket-protocol')?.split(',') ?? [];
  const found = offered.map((each) => each.trim()).find((each) => each.startsWith(TOKEN_PROTOCOL));
  return Buffer.from(found?.slice(TOKEN_PROTOCOL.length) ?? '', 'base64url').toString();
}
