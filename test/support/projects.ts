import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from '../../src/core/paths.js';
import { scratchFolder } from './scratch.js';

/**
 * A scratch folder with Codewright and Zod installed. Node loads an `.mjs` file there by itself,
 * where a lone file or TypeScript waits for the command to load a compiler.
 */
export function projectFolder(): string {
  const folder = scratchFolder();
  const modules = join(folder, 'node_modules');
  mkdirSync(modules);
  symlinkSync(packageRoot, join(modules, 'codewright'), 'junction');
  symlinkSync(join(packageRoot, 'node_modules', 'zod'), join(modules, 'zod'), 'junction');
  return folder;
}
