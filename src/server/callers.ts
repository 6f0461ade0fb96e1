/** Who sends a request: the holder of the server's token, or one of its users. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { MiddlewareHandler } from 'hono';
import * as z from 'zod';
import { identifier } from '../core/options.js';
import { conversationOf } from '../runs/users.js';
import { Refusal } from './refusal.js';

/** What `authenticate` gives for a request. All of it becomes the `context` of that user's runs. */
export interface Identity {
  user: string;
  /** May change the saved tools and the workspace, which all users share. */
  admin?: boolean;
  [field: string]: unknown;
}

/** Gives nothing to refuse the request. The request has no body. */
export type Authenticate = (
  request: Request,
) => Identity | null | undefined | Promise<Identity | null | undefined>;

/** A browser can give a WebSocket no header, so a token may come as this and its base64url. */
const TOKEN_PROTOCOL = 'bearer.';

const identity = z.looseObject({ user: identifier, admin: z.boolean().optional() });

/** With no identity, it has the server's token, and sees all. */
export class Caller {
  readonly identity: Identity | undefined;

  constructor(identity?: Identity) {
    this.identity = identity;
  }

  get user(): string | undefined {
    return this.identity?.user;
  }

  get isAdmin(): boolean {
    return !this.identity || this.identity.admin === true;
  }

  owns({ user }: { user?: string }): boolean {
    return this.user === undefined || user === this.user;
  }

  /** The name in the store of a conversation that it names. */
  stored<Name extends string | undefined>(conversation: Name): Name | string {
    return conversation === undefined ? conversation : conversationOf(this.user, conversation);
  }

  /** The reverse of {@link stored}. */
  shown(conversation: string): string {
    return conversation.slice(this.stored('').length);
  }

  /** Throws unless it may do this, which all users would feel. */
  checkIsAdmin(action: string): void {
    if (this.isAdmin) return;
    throw new Refusal(403, 'admin-required', `Only an admin may ${action}.`);
  }
}

// Not a variable of the context, whose names belong to the app that mounts this one.
const callers = new WeakMap<Request, Caller>();

/** For a request that {@link identify} has let in. */
export function callerOf({ raw }: { raw: Request }): Caller {
  const caller = callers.get(raw);
  if (caller) return caller;
  throw new Error('a route that has no guard has asked for its caller');
}

/** Whether a request has been let in by the server's token. */
export function isOperator({ raw }: { raw: Request }): boolean {
  return callers.has(raw) && userOf({ raw }) === undefined;
}

/** Undefined for a request that has no user, or was not let in. */
export function userOf({ raw }: { raw: Request }): string | undefined {
  return callers.get(raw)?.user;
}

/** Refuses a request that has neither the token nor a user. */
export function identify(token: string, authenticate: Authenticate | undefined): MiddlewareHandler {
  const digest = (text: string) => createHash('sha256').update(text).digest();
  const wanted = digest(token);

  async function identityOf({ url, method, headers: sent }: Request, bearer: string) {
    const headers = new Headers(sent);
    if (bearer && !headers.has('authorization')) headers.set('authorization', `Bearer ${bearer}`);
    const found = await authenticate?.(new Request(url, { method, headers }));
    if (found) {
      if (identity.safeParse(found).success) return found;
      throw new Error('`authenticate` must give { user: string, admin?: boolean }, or null.');
    }
    const message = authenticate
      ? 'Sign in first: this server does not know who sent the request.'
      : "Send the server's token, in the header `Authorization: Bearer TOKEN`.";
    throw new Refusal(401, 'wrong-token', message);
  }

  return async (context, next) => {
    const { raw } = context.req;
    const bearer = bearerOf(raw);
    const hasToken = timingSafeEqual(digest(bearer), wanted);
    callers.set(raw, new Caller(hasToken ? undefined : await identityOf(raw, bearer)));
    return next();
  };
}

/** The token that a request carries, or an empty one. */
export function bearerOf({ headers }: Request): string {
  const [, bearer] = /^Bearer +(\S+)$/i.exec(headers.get('authorization') ?? '') ?? [];
  if (bearer) return bearer;

  const offered = headers.get('sec-websocket-protocol')?.split(',') ?? [];
  const found = offered.map((each) => each.trim()).find((each) => each.startsWith(TOKEN_PROTOCOL));
  const token = Buffer.from(found?.slice(TOKEN_PROTOCOL.length) ?? '', 'base64url').toString();
  return /^[!-~]+$/.test(token) ? token : '';
}
