import { suggest } from '../core/options.js';
import { isRecord } from '../core/values.js';
import type { Tool } from '../tools/tool.js';
import type { Config, ToolModule } from './config.js';
import { importModule } from './import-module.js';
import { invalidConfig, type Path } from './mistakes/mistakes.js';
import { blaming } from './mistakes/origins.js';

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
    throw invalidConfig(`${path} exports no tools. Write: export const add = tool({ … }).`);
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
