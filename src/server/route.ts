/**
 * A route is declared once. Its schemas check requests, type its handler, and make the OpenAPI
 * document.
 */
import type { Context, Hono } from 'hono';
import * as z from 'zod';
import { parseOptions } from '../core/options.js';
import { encodeEvent } from '../runs/records.js';
import type { Limits } from './options.js';
import { readBody } from './request-body.js';

interface Declaration<Query, Body, Reply> {
  /** The operation's name in generated clients. */
  id: string;
  method: 'get' | 'post' | 'patch' | 'delete';
  path: string;
  summary: string;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** Set if the body may also come as a form. Its `file` parts then become `files`. */
  form?: z.ZodType;
  /** Called before the body is read, to refuse early. */
  admit?(): void;
  /** Default: 200 with a `reply`, and 204 without. */
  status?: 101 | 202;
  /** A schema of JSON, or another media type. */
  reply?: z.ZodType<Reply> | string;
}

interface Request<Query, Body> {
  context: Context;
  param(name: string): string;
  query: Query;
  body: Body;
}

/** One method on one path. */
export interface Route extends Declaration<unknown, unknown, unknown> {
  respond(context: Context, limits: Limits): Promise<Response>;
}

/** Declares a route. */
export function route<Query = undefined, Body = undefined, Reply = void>(
  declared: Declaration<Query, Body, Reply>,
  handle: (
    request: Request<Query, Body>,
  ) => NoInfer<Reply> | Response | Promise<NoInfer<Reply> | Response>,
): Route {
  async function respond(context: Context, limits: Limits): Promise<Response> {
    declared.admit?.();
    const given =
      declared.body && (await readBody(context.req.raw, limits, Boolean(declared.form)));
    const reply = await handle({
      context,
      param: (name) => context.req.param(name) ?? '',
      query: parse(declared.query, context.req.query(), 'The query'),
      body: parse(declared.body, given, 'The body'),
    });

    // Not `instanceof Response`: a Node adapter may have replaced that class with its own.
    if (declared.status === 101 || typeof declared.reply === 'string') return reply as Response;
    if (!declared.reply) return context.body(null, 204);
    const headers = { 'Content-Type': 'application/json' };
    return context.body(encodeEvent(reply), declared.status ?? 200, headers);
  }
  return { ...declared, respond };
}

/** Adds routes to an app. */
export function mount(app: Hono, routes: readonly Route[], limits: Limits): void {
  for (const each of routes) {
    app.on(each.method, each.path, (context) => each.respond(context, limits));
  }
}

/** A whole number in a query or a path. */
export const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'expected a whole number')
  .transform(Number);

function parse<Parsed>(
  schema: z.ZodType<Parsed> | undefined,
  given: unknown,
  what: string,
): Parsed {
  return parseOptions(schema ?? z.custom<Parsed>(), given, what);
}
