import { createTwoFilesPatch } from 'diff';
import { Hono } from 'hono';
import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import type { ToolSummary, ToolVersion } from '../../toolsmith/registry/catalogue.js';
import { type Registry, toolMetadata } from '../../toolsmith/registry/registry.js';
import { type VersionRecord, versionRecord } from '../../toolsmith/registry/version.js';
import { answers, body, operation, query, replies, wholeNumber } from '../openapi.js';
import type { Limits } from '../options.js';
import { Refusal } from '../refusal.js';

const MAX_FOUND = 50;

const toolSummary = z
  .object({
    name: z.string(),
    version: z.int(),
    kind: z.enum(['generated', 'predefined']),
    signature: z.string(),
    description: z.string(),
    tags: z.array(z.string()),
    uses: z.array(z.string()),
    edited: z.boolean(),
    problem: z.string().optional(),
  } satisfies Record<keyof ToolSummary, z.ZodType>)
  .meta({ id: 'Tool' });

const toolVersion = versionRecord
  .extend({
    version: z.int(),
    active: z.boolean(),
    edited: z.boolean(),
    // They are in the value encoding, which the schema of a case knows nothing of.
    tests: z.array(z.unknown()),
    usage: z.object({ calls: z.int(), failures: z.int(), totalMs: z.number() }),
  } satisfies Record<Exclude<keyof ToolVersion, keyof VersionRecord> | 'tests', z.ZodType>)
  .meta({ id: 'ToolVersion' });

/** Reading and managing the registry. Tools are added by runs, which test them. */
export function toolRoutes(given: Registry | undefined, limits: Limits): Hono {
  const app = new Hono();
  const registry = () => {
    if (given) return given;
    throw new Refusal(404, 'tool-not-found', 'This server was started with no tool registry.');
  };

  app.get(
    '/tools',
    operation('listTools', 'List or search the saved tools'),
    query(optionsObject({ search: z.string().optional() })),
    replies(z.object({ tools: z.array(toolSummary) })),
    async (context) => {
      if (!given) return context.var.reply({ tools: [] });
      const { search } = context.req.valid('query');
      return context.var.reply({
        tools: await (search ? given.search(search, { limit: MAX_FOUND }) : given.list()),
      });
    },
  );

  app.get(
    '/tools/:name',
    operation('getTool', "A tool's versions, oldest first, with their tests"),
    replies(z.object({ versions: z.array(toolVersion) })),
    async (context) =>
      context.var.reply({ versions: await registry().versions(context.req.param('name')) }),
  );

  app.get(
    '/tools/:name/source',
    operation('getToolSource', 'The code of a version, by default the active one'),
    query(optionsObject({ version: wholeNumber.optional() })),
    replies(z.object({ source: z.string() })),
    async (context) =>
      context.var.reply({
        source: await registry().source(context.req.param('name'), context.req.valid('query')),
      }),
  );

  app.get(
    '/tools/:name/diff',
    operation('getToolDiff', 'A unified diff between two versions'),
    query(optionsObject({ from: wholeNumber, to: wholeNumber })),
    replies(z.object({ diff: z.string() })),
    async (context) => {
      const { from, to } = context.req.valid('query');
      const sourceOf = (version: number) =>
        registry().source(context.req.param('name'), { version });
      const [older, newer] = await Promise.all([sourceOf(from), sourceOf(to)]);
      return context.var.reply({ diff: createTwoFilesPatch(`v${from}`, `v${to}`, older, newer) });
    },
  );

  app.post(
    '/tools/:name/rollback',
    operation('rollBackTool', 'Make a version the active one'),
    body(optionsObject({ version: z.int().min(1) }), limits),
    answers(204),
    async (context) => {
      await registry().rollback(context.req.param('name'), context.req.valid('json').version);
      return context.body(null, 204);
    },
  );

  app.patch(
    '/tools/:name',
    operation('updateTool', 'Change how a tool is described and found'),
    body(toolMetadata, limits),
    answers(204),
    async (context) => {
      await registry().update(context.req.param('name'), context.req.valid('json'));
      return context.body(null, 204);
    },
  );

  app.delete(
    '/tools/:name',
    operation('deleteTool', "Delete all of a tool's versions"),
    answers(204),
    async (context) => {
      await registry().delete(context.req.param('name'));
      return context.body(null, 204);
    },
  );
  return app;
}
