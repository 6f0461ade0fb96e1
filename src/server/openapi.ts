import * as z from 'zod';
import { errorBody } from './refusal.js';
import type { Route } from './route.js';

const PARAMETER = /:(\w+)(?:\{.*?\})?/g;

/** The OpenAPI 3.1 document of these routes. */
export function openApiOf(routes: readonly Route[], version: string): object {
  const schemas: Record<string, unknown> = {};

  function jsonSchemaOf(schema: z.ZodType) {
    // Wrapped, so that a schema with an id is a reference even at the top.
    const made = z.toJSONSchema(z.array(schema), { io: 'input', unrepresentable: 'any' });
    const text = JSON.stringify(made).replaceAll('"#/$defs/', '"#/components/schemas/');
    const { items, $defs } = JSON.parse(text);
    Object.assign(schemas, $defs);
    return items;
  }
  const json = (schema: z.ZodType) => ({ 'application/json': { schema: jsonSchemaOf(schema) } });

  function operationOf({ id, path, summary, query, body, form, status, reply }: Route) {
    const inPath = [...path.matchAll(PARAMETER)].map(([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    }));
    const { properties = {}, required = [] } = query ? jsonSchemaOf(query) : {};
    const inQuery = Object.entries(properties).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      schema,
    }));
    const asForm = form && { 'multipart/form-data': { schema: jsonSchemaOf(form) } };
    const content = typeof reply === 'string' ? { [reply]: {} } : reply && json(reply);
    return {
      operationId: id,
      summary,
      parameters: [...inPath, ...inQuery],
      requestBody: body && { content: { ...json(body), ...asForm } },
      responses: {
        [status ?? (reply ? 200 : 204)]: { description: 'Success', content },
        default: { description: 'A refusal or a failure', content: json(errorBody) },
      },
    };
  }

  const paths: Record<string, object> = {};
  for (const each of routes) {
    const path = each.path.replace(PARAMETER, '{$1}');
    paths[path] = { ...paths[path], [each.method]: operationOf(each) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Codewright', version },
    // From this document's own address, so that it holds wherever the API is mounted.
    servers: [{ url: '..' }],
    security: [{ token: [] }],
    paths,
    components: { schemas, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  };
}
