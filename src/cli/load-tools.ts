import { Console } from 'node:console';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { messageOf } from '../core/errors.js';
import { packageRoot } from '../core/package-root.js';
import { isRecord } from '../core/values.js';
import type { Tool } from '../tools/tool.js';
import { UsageError } from './exit.js';

/** The tools that the modules export, singly or in arrays. They run on the host, unconfined. */
export async function loadTools(paths: string[] = []): Promise<Tool[]> {
  if (paths.length === 0) return [];
  // stdout is for the result, so what a tool logs goes beside the progress.
  globalThis.console = new Console(process.stderr);

  const tools = new Set<Tool>();
  for (const path of paths) {
    const found = toolsIn(await importModule(path), 3);
    if (found.length === 0) {
      throw new UsageError(`${path} exports no tools. Write: export const add = tool({ … }).`);
    }
    for (const each of found) tools.add(each);
  }
  return [...tools];
}

async function importModule(path: string): Promise<unknown> {
  const file = resolve(path);
  if (!existsSync(file)) throw new UsageError(`--tools: there is no file ${JSON.stringify(path)}.`);

  const { createJiti } = await import('jiti');
  const jiti = createJiti(file, {
    alias: fallbacksFor(file),
    fsCache: false,
    interopDefault: false,
  });
  try {
    return await jiti.import(file);
  } catch (cause) {
    throw new UsageError(`${path} could not be loaded: ${messageOf(cause)}`, { cause });
  }
}

/** So that a lone file works, outside any project that has installed these. */
function fallbacksFor(file: string): Record<string, string> {
  const own = {
    codewright: join(packageRoot, 'dist', 'index.js'),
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
