/** Loads a user's TypeScript and JavaScript files: tools, and workflows. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { CodewrightError, messageOf } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { packageRoot } from '../core/paths.js';
import { isRecord } from '../core/values.js';
import { isAiSdkSchema } from '../tools/ai-sdk-schema.js';
import { type AiSdkTool, fromAiSdk, isAiSdkTool } from '../tools/ai-sdk-tools.js';
import { isStandardSchema } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import type { Config, ToolModule } from './config.js';
import { blaming, invalidConfig, type Path } from './mistakes.js';

/** The `tools` of the agent or toolsmith at `place`. A failure is placed at its module's line. */
export async function loadToolModules(
  config: Config,
  place: Path,
  modules: readonly ToolModule[] = [],
): Promise<Tool[]> {
  const tools: Tool[] = [];
  for (const [index, module] of modules.entries()) {
    const path = [...place, 'tools', index];
    tools.push(...(await blaming(config, [path], () => loadToolModule(module))));
  }
  return tools;
}

/** A tool that a module exports. An AI SDK tool is named by its export or its key, if it has one. */
type Found = { name: string | undefined; tool: Tool | AiSdkTool };

/** The tools that a module exports, singly, in arrays or in sets. It runs on the host, unconfined. */
export async function loadToolModule(given: ToolModule): Promise<Tool[]> {
  const { module: path, only } = typeof given === 'string' ? { module: given } : given;
  const found = toolsIn(await importModule(path, 'tools'), undefined, 3);
  if (found.length === 0) {
    const message = `${path} exports no tools. Write: export const add = tool({ … }).`;
    throw new CodewrightError('invalid-file', message);
  }

  const named = found.flatMap(({ name, tool }) => (name === undefined ? [] : { name, tool }));
  if (!only && found.some(({ tool }) => !named.some((each) => each.tool === tool))) {
    const message = `${path} exports an AI SDK tool with no name. Write: export const add = tool({ … }), or export default { add }.`;
    throw new CodewrightError('invalid-file', message);
  }
  const names = [...new Set(named.map(({ name }) => name))];
  const missing = only?.find((name) => !names.includes(name));
  if (missing !== undefined) {
    throw invalidConfig(`${path} has no tool "${missing}". ${suggest(missing, names)}`);
  }

  const tools = named
    .filter(({ name }) => only?.includes(name) ?? true)
    .map(({ name, tool }) => (isAiSdkTool(tool) ? fromAiSdk(name, tool) : tool));
  return [...new Set(tools)];
}

function toolsIn(exported: unknown, key: string | undefined, depth: number): Found[] {
  if (isTool(exported)) return [{ name: exported.name, tool: exported }];
  if (isAiSdkTool(exported) && isMeantAsTool(exported)) return [{ name: key, tool: exported }];
  if (depth === 0 || typeof exported !== 'object' || exported === null) return [];

  if (Array.isArray(exported))
    return exported.flatMap((each) => toolsIn(each, undefined, depth - 1));
  if (![null, Object.prototype].includes(Object.getPrototypeOf(exported))) return [];
  return Object.entries(exported).flatMap(([name, each]) =>
    toolsIn(each, name === 'default' ? undefined : name, depth - 1),
  );
}

/** One that lacks `execute` is to be refused. A listing, whose schema is plain JSON, is no tool. */
function isMeantAsTool({ execute, inputSchema: schema }: AiSdkTool): boolean {
  return (
    [execute, schema].some((each) => typeof each === 'function') ||
    isStandardSchema(schema) ||
    isAiSdkSchema(schema)
  );
}

/** The rest of its shape is checked when it is used. */
function isTool(value: unknown): value is Tool {
  return isRecord(value) && 'name' in value && typeof value.execute === 'function';
}

/**
 * Runs a user's TS or JS file, and gives its exports. `what` is what an error says it was to give.
 */
export async function importModule(path: string, what: string): Promise<unknown> {
  const file = resolve(path);
  if (!existsSync(file)) {
    const message = `Cannot load ${what}: there is no file ${JSON.stringify(path)}.`;
    throw new CodewrightError('file-error', message);
  }

  const { createJiti } = await import('jiti');
  const options = { alias: fallbacksFor(file), fsCache: false, interopDefault: false };
  try {
    return await createJiti(file, options).import(file);
  } catch (cause) {
    const message = `${path} could not be loaded: ${messageOf(cause)}`;
    throw new CodewrightError('invalid-file', message, { cause });
  }
}

/** So that a lone file works, outside any project that has installed these. */
function fallbacksFor(file: string): Record<string, string> {
  const own = {
    codewright: join(packageRoot, 'dist', 'index.js'),
    'codewright/server': join(packageRoot, 'dist', 'server.js'),
    'codewright/testing': join(packageRoot, 'dist', 'testing.js'),
    'codewright/temporal': join(packageRoot, 'dist', 'temporal.js'),
    'codewright/mcp': join(packageRoot, 'dist', 'mcp.js'),
    'codewright/ui': join(packageRoot, 'dist', 'ui.js'),
    zod: dirname(createRequire(import.meta.url).resolve('zod/package.json')),
  };
  const isMissing = ([name]: [string, string]) => {
    try {
      return !createRequire(file).resolve(name);
    } catch {
      return true;
    }
  };
  return Object.fromEntries(Object.entries(own).filter(isMissing));
}
