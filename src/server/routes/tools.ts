import { createTwoFilesPatch } from 'diff';
import type { Context } from 'hono';
import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { toolMetadata, toolSummary, toolVersion } from '../../toolsmith/registry/catalogue.js';
import type { Registry } from '../../toolsmith/registry/registry.js';
import { callerOf } from '../callers.js';
import { type AddRoute, wholeNumber } from '../openapi.js';
import { Refusal } from '../refusal.js';

const MAX_FOUND = 50;

const listedTool = toolSummary.meta({ id: 'Tool' });
// Its cases are in the value encoding, which the schema of a case knows nothing of.
const listedVersion = toolVersion
  .extend({ tests: z.array(z.unknown()) })
  .meta({ id: 'ToolVersion' });

/** Reading and managing the registry. Tools are added by runs, which test them. */
export function addToolRoutes(route: AddRoute, given: Registry | undefined): void {
  const registry = () => {
    if (given) return given;
    throw new Refusal(404, 'tool-not-found', 'This server was started with no tool registry.');
  };

  const admit = ({ req }: Context) => callerOf(req).checkIsAdmin('change the saved tools');

  route('GET', '/tools', {
    operationId: 'listTools',
    summary: 'List or search the saved tools',
    query: optionsObject({ search: z.string().optional() }),
    reply: z.object({ tools: z.array(listedTool) }),
    async handle({ req }) {
      const { search } = req.valid('query');
      const found = search ? given?.search(search, { limit: MAX_FOUND }) : given?.list();
      return { tools: (await found) ?? [] };
    },
  });

  route('GET', '/tools/:name', {
    operationId: 'getTool',
    summary: "A tool's versions, oldest first, with their tests",
    reply: z.object({ versions: z.array(listedVersion) }),
    handle: async ({ req }) => ({ versions: await registry().versions(req.param('name')) }),
  });

  route('GET', '/tools/:name/source', {
    operationId: 'getToolSource',
    summary: 'The code of a version, by default the active one',
    query: optionsObject({ version: wholeNumber.optional() }),
    reply: z.object({ source: z.string() }),
    async handle({ req }) {
      return { source: await registry().source(req.param('name'), req.valid('query')) };
    },
  });

  route('GET', '/tools/:name/diff', {
    operationId: 'getToolDiff',
    summary: 'A unified diff between two versions',
    query: optionsObject({ from: wholeNumber, to: wholeNumber }),
    reply: z.object({ diff: z.string() }),
    async handle({ req }) {
      const { from, to } = req.valid('query');
      const older = await registry().source(req.param('name'), { version: from });
      const newer = await registry().source(req.param('name'), { version: to });
      return { diff: createTwoFilesPatch(`v${from}`, `v${to}`, older, newer) };
    },
  });

  route('POST', '/tools/:name/rollback', {
    operationId: 'rollBackTool',
    summary: 'Make a version the active one',
    admit,
    body: optionsObject({ version: z.int().min(1) }),
    handle: ({ req }) => registry().rollback(req.param('name'), req.valid('json').version),
  });

  route('PATCH', '/tools/:name', {
    operationId: 'updateTool',
    summary: 'Change how a tool is described and found',
    admit,
    body: toolMetadata,
    handle: ({ req }) => registry().update(req.param('name'), req.valid('json')),
  });

  route('DELETE', '/tools/:name', {
    operationId: 'deleteTool',
    summary: "Delete all of a tool's versions",
    admit,
    handle: ({ req }) => registry().delete(req.param('name')),
  });
}
