/** Loads a user's TypeScript and JavaScript files: tools, and workflows. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { CodewrightError, messageOf } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { packageRoot } from '../core/paths.js';
import { isRecord } from '../core/values.js';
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

/** The tools that a module exports, singly or in arrays. It runs on the host, unconfined. */
export async function loadToolModule(given: ToolModule): Promise<Tool[]> {
  const { module: path, only } = typeof given === 'string' ? { module: given } : given;
  const tools = [...new Set(toolsIn(await importModule(path, 'tools'), 3))];
  if (tools.length === 0) {
    const message = `${path} exports no tools. Write: export const add = tool({ … }).`;
    throw new CodewrightError('invalid-file', message);
  }
  if (!only) return tools;

  const names = tools.map(({ name }) => name);
  const missing = only.find((name) => !names.includes(name));
  if (missing !== undefined) {
    throw invalidConfig(`${path} has no tool "${missing}". ${suggest(missing, names)}`);
  }
  return tools.filter(({ name }) => only.includes(name));
}

function toolsIn(exported: unknown, depth: number): Tool[] {
  if (isTool(exported)) return [exported];
  if (depth === 0 || typeof exported !== 'object' || exported === null) return [];
  const isContainer =
    Array.isArray(exported) || [null, Object.prototype].includes(Object.getPrototypeOf(exported));
  return isContainer ? Object.values(exported).flatMap((each) => toolsIn(each, depth - 1)) : [];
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
