import { createTwoFilesPatch } from 'diff';
import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import type { ToolSummary, ToolVersion } from '../../toolsmith/registry/catalogue.js';
import { type Registry, toolMetadata } from '../../toolsmith/registry/registry.js';
import { type VersionRecord, versionRecord } from '../../toolsmith/registry/version.js';
import { Refusal } from '../refusal.js';
import { type Route, route, wholeNumber } from '../route.js';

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
export function toolRoutes(given: Registry | undefined): Route[] {
  const path = '/v1/tools/:name';
  const registry = () => {
    if (given) return given;
    throw new Refusal(404, 'tool-not-found', 'This server was started with no tool registry.');
  };
  return [
    route(
      {
        id: 'listTools',
        method: 'get',
        path: '/v1/tools',
        summary: 'List or search the saved tools',
        query: optionsObject({ search: z.string().optional() }),
        reply: z.object({ tools: z.array(toolSummary) }),
      },
      async ({ query: { search } }) => ({
        tools: (await (search ? given?.search(search, { limit: MAX_FOUND }) : given?.list())) ?? [],
      }),
    ),
    route(
      {
        id: 'getTool',
        method: 'get',
        path,
        summary: "A tool's versions, oldest first, with their tests",
        reply: z.object({ versions: z.array(toolVersion) }),
      },
      async ({ param }) => ({ versions: await registry().versions(param('name')) }),
    ),
    route(
      {
        id: 'getToolSource',
        method: 'get',
        path: `${path}/source`,
        summary: 'The code of a version, by default the active one',
        query: optionsObject({ version: wholeNumber.optional() }),
        reply: z.object({ source: z.string() }),
      },
      async ({ param, query }) => ({ source: await registry().source(param('name'), query) }),
    ),
    route(
      {
        id: 'getToolDiff',
        method: 'get',
        path: `${path}/diff`,
        summary: 'A unified diff between two versions',
        query: optionsObject({ from: wholeNumber, to: wholeNumber }),
        reply: z.object({ diff: z.string() }),
      },
      async ({ param, query: { from, to } }) => {
        const sourceOf = (version: number) => registry().source(param('name'), { version });
        const [older, newer] = await Promise.all([sourceOf(from), sourceOf(to)]);
        return { diff: createTwoFilesPatch(`v${from}`, `v${to}`, older, newer) };
      },
    ),
    route(
      {
        id: 'rollBackTool',
        method: 'post',
        path: `${path}/rollback`,
        summary: 'Make a version the active one',
        body: optionsObject({ version: z.int().min(1) }),
      },
      ({ param, body }) => registry().rollback(param('name'), body.version),
    ),
    route(
      {
        id: 'updateTool',
        method: 'patch',
        path,
        summary: 'Change how a tool is described and found',
        body: toolMetadata,
      },
      ({ param, body }) => registry().update(param('name'), body),
    ),
    route(
      { id: 'deleteTool', method: 'delete', path, summary: "Delete all of a tool's versions" },
      ({ param }) => registry().delete(param('name')),
    ),
  ];
}
