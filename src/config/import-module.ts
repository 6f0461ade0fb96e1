import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { messageOf } from '../core/errors.js';
import { packageRoot } from '../core/paths.js';
import { invalidConfig } from './mistakes/mistakes.js';

/**
 * Runs a user's TS or JS file, and gives its exports. `what` is what an error says it was to give.
 */
export async function importModule(path: string, what: string): Promise<unknown> {
  const file = resolve(path);
  if (!existsSync(file)) {
    throw invalidConfig(`Cannot load ${what}: there is no file ${JSON.stringify(path)}.`);
  }

  const { createJiti } = await import('jiti');
  const jiti = createJiti(file, {
    alias: fallbacksFor(file),
    fsCache: false,
    interopDefault: false,
  });
  try {
    return await jiti.import(file);
  } catch (cause) {
    throw invalidConfig(`${path} could not be loaded: ${messageOf(cause)}`, { cause });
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
