/**
 * Middleware that checks a request or sends a reply by a schema. `hono-openapi` makes the OpenAPI
 * document from the same schemas, so the two cannot differ.
 */
import type { Env, Hono, MiddlewareHandler } from 'hono';
import { describeRoute, openAPIRouteHandler, resolver, validator } from 'hono-openapi';
import * as z from 'zod';
import { parseOptions } from '../core/options.js';
import { packageVersion } from '../core/paths.js';
import { encodeEvent } from '../runs/stored-events.js';
import type { Limits } from './options.js';
import { errorBody } from './refusal.js';
import { readBody } from './request-body.js';

/** A whole number in a query or a header. */
export const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/, 'expected a whole number')
  .transform(Number);

/** Serves the document of an app's routes. */
export function openApiDocument(app: Hono): MiddlewareHandler {
  return openAPIRouteHandler(app, {
    // A request that fails its check is refused like any other.
    defaultValidationErrorResponse: false,
    documentation: {
      info: {
        title: 'Codewright',
        description: 'Runs, tools and workflows.',
        version: packageVersion(),
      },
      // From this document's own address, so that it holds wherever the API is mounted.
      servers: [{ url: '..' }],
      security: [{ token: [] }],
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
  });
}

/** Puts a route in the document. `operationId` is its name in generated clients. */
export function operation(operationId: string, summary: string): MiddlewareHandler {
  const refusal = { description: 'A refusal or a failure', content: jsonContent(errorBody) };
  return describeRoute({ operationId, summary, responses: { default: refusal } });
}

/** Checks the query, for `req.valid('query')`. */
export function query<Schema extends z.ZodType>(schema: Schema) {
  return validator('query', schema, ({ success, data }) => {
    // Throws, in the words that every other wrong option gets.
    if (!success) parseOptions(schema, data, 'The query');
  });
}

/** Checks the body, for `req.valid('json')`. With a `form`, it may also come as one. */
export function body<Body extends object>(
  schema: z.ZodType<Body>,
  limits: Limits,
  form?: z.ZodType,
): MiddlewareHandler<Env, string, { out: { json: Body } }> {
  const check: MiddlewareHandler = async ({ req }, next) => {
    const given = await readBody(req.raw, limits, form !== undefined);
    req.addValidatedData('json', parseOptions(schema, given, 'The body'));
    return next();
  };
  const asForm = form && { 'multipart/form-data': { schema: describeSchema(form) } };
  const content = { ...jsonContent(schema), ...asForm };
  return Object.assign(check, describeRoute({ requestBody: { content } }));
}

type Replying<Reply> = MiddlewareHandler<{ Variables: { reply(value: Reply): Response } }>;

/** Gives the handler `context.var.reply`, which sends a value as JSON in the value encoding. */
export function replies<Reply>(schema: z.ZodType<Reply>, status: 200 | 202 = 200): Replying<Reply> {
  const provide: Replying<Reply> = (context, next) => {
    const headers = { 'Content-Type': 'application/json' };
    context.set('reply', (value) => context.body(encodeEvent(value), status, headers));
    return next();
  };
  const success = { description: 'Success', content: jsonContent(schema) };
  return Object.assign(provide, describeRoute({ responses: { [status]: success } }));
}

/** Describes an answer that is no JSON. */
export function answers(status: 101 | 200 | 204, mediaType?: string): MiddlewareHandler {
  const content = mediaType === undefined ? undefined : { [mediaType]: {} };
  return describeRoute({ responses: { [status]: { description: 'Success', content } } });
}

function jsonContent(schema: z.ZodType) {
  return { 'application/json': { schema: describeSchema(schema) } };
}

/** As input, or the document would promise that no reply ever gains a field. */
function describeSchema(schema: z.ZodType) {
  return resolver(schema, { options: { io: 'input' } });
}
