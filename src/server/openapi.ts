/**
 * Declaring a route. Its schemas check the request and type the reply, and `hono-openapi` makes the
 * OpenAPI document from the same ones, so the two cannot differ.
 */
import type { Context, Env, Handler, Hono, MiddlewareHandler } from 'hono';
import { describeRoute, openAPIRouteHandler, resolver, validator } from 'hono-openapi';
import * as z from 'zod';
import { parseOptions } from '../core/options.js';
import { packageVersion } from '../core/paths.js';
import { encodeEvent } from '../runs/stored-events.js';
import { IDEMPOTENCY_KEY } from './idempotency.js';
import type { Limits } from './options.js';
import { errorBody } from './refusal.js';
import { readBody } from './request-body.js';

/** A whole number in a query or a header. */
export const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'expected a whole number')
  .transform(Number);

const KEY_PARAMETER = {
  in: 'header',
  name: IDEMPOTENCY_KEY,
  description:
    'Sending the request again with the same key gives the same run, and starts nothing.',
  schema: { type: 'string', minLength: 1, maxLength: 255 },
} as const;

type Checked<Query, Body> = { out: { query: Query; json: Body } };

interface Route<Path extends string, Query, Body, Reply> {
  /** Its name in generated clients. */
  operationId: string;
  summary: string;
  /** It needs no token, and has no caller. */
  isOpen?: true;
  /** Throws to refuse a request before its body is read. */
  admit?(context: Context): void;
  /** It takes an `Idempotency-Key`. */
  startsWork?: true;
  /** For `req.valid('query')`. */
  query?: z.ZodType<Query>;
  /** For `req.valid('json')`. */
  body?: z.ZodType<Body>;
  /** The body may also come as this form. */
  form?: z.ZodType;
  /** What `handle` gives, which is sent as JSON in the value encoding. */
  reply?: z.ZodType<Reply>;
  /** That of a `Response` which `handle` makes itself. */
  mediaType?: string;
  /** Default: 200, or 204 if it has neither `reply` nor `mediaType`. */
  status?: 101 | 202;
  handle(
    context: Context<Env, Path, Checked<Query, Body>>,
  ): NoInfer<Reply> | Promise<NoInfer<Reply>>;
}

/** Adds a route under `/v1`. */
export type AddRoute = <Path extends string, Query, Body extends object, Reply>(
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE',
  path: Path,
  route: Route<Path, Query, Body, Reply>,
) => void;

/** Gives the function that adds routes to an app. */
export function routerFor(app: Hono, limits: Limits): AddRoute {
  return <Path extends string, Query, Body extends object, Reply>(
    method: string,
    path: Path,
    route: Route<Path, Query, Body, Reply>,
  ) => {
    const { query, body, form, reply, mediaType, status = reply || mediaType ? 200 : 204 } = route;
    const handler: Handler<Env, Path, Checked<Query, Body>> = async (context) => {
      route.admit?.(context);
      if (body) {
        const given = await readBody(context.req.raw, limits, form !== undefined);
        context.req.addValidatedData('json', parseOptions(body, given, 'The body'));
      }

      const result = await route.handle(context);
      if (status === 204) return context.body(null, status);
      if (!reply || status === 101) return result;
      return context.body(encodeEvent(result), status, { 'Content-Type': 'application/json' });
    };

    const sent = reply ? jsonContent(reply) : mediaType ? { [mediaType]: {} } : undefined;
    const asForm = form && { 'multipart/form-data': { schema: describeSchema(form) } };
    const description = describeRoute({
      operationId: route.operationId,
      summary: route.summary,
      ...(route.isOpen && { security: [] }),
      ...(route.startsWork && { parameters: [KEY_PARAMETER] }),
      ...(body && { requestBody: { content: { ...jsonContent(body), ...asForm } } }),
      responses: {
        [status]: { description: 'Success', content: sent },
        default: { description: 'A refusal or a failure', content: jsonContent(errorBody) },
      },
    });
    app.on(method, [`/v1${path}`], description, ...(query ? [checkQuery(query)] : []), handler);
  };
}

/** Serves the document of an app's routes. */
export function openApiDocument(app: Hono): MiddlewareHandler {
  const version = packageVersion();
  return openAPIRouteHandler(app, {
    // A request that fails its check is refused like any other.
    defaultValidationErrorResponse: false,
    documentation: {
      info: { title: 'Codewright', description: 'Runs, tools and workflows.', version },
      // From this document's own address, so that it holds wherever the API is mounted.
      servers: [{ url: '..' }],
      security: [{ token: [] }],
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
  });
}

function checkQuery(schema: z.ZodType): MiddlewareHandler {
  return validator('query', schema, ({ success, data }) => {
    // Throws, in the words that every other wrong option gets.
    if (!success) parseOptions(schema, data, 'The query');
  });
}

function jsonContent(schema: z.ZodType) {
  return { 'application/json': { schema: describeSchema(schema) } };
}

/** As input, or the document would promise that no reply ever gains a field. */
function describeSchema(schema: z.ZodType) {
  return resolver(schema, { options: { io: 'input' } });
}
