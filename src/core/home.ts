import { join } from 'node:path';

/** A path in the folder that holds a project's runs, files and tools. */
export function inHome(...names: string[]): string {
  return join(process.env.CODEWRIGHT_HOME || '.codewright', ...names);
}
