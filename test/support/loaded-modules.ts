import { readFileSync } from 'node:fs';
import { start } from './processes.js';

const asModule = (source: string) => `data:text/javascript,${encodeURIComponent(source)}`;
const HOOKS = `import { writeSync } from 'node:fs';
  export const load = (url, context, next) => (writeSync(2, url + '\\n'), next(url, context));`;
const PRELOAD = `(await import('node:module')).register(${JSON.stringify(asModule(HOOKS))});`;

/** The files that Node loads for these arguments, and the sources that were bundled into them. */
export async function modulesLoadedBy(args: string[]): Promise<string> {
  const { stderr } = await start(['--import', asModule(PRELOAD), ...args]).finished;
  const files = stderr.match(/^file:.*/gm) ?? [];
  // esbuild puts a comment with its path above each source.
  const sourcesIn = (url: string) =>
    readFileSync(new URL(url), 'utf8').match(/(?<=^\/\/ )(?:src|node_modules)\/.*/gm) ?? [];
  const existing = files.filter((url) => !url.includes('[eval'));
  return existing
    .flatMap((url) => [url.replace(/.*\/(?=dist|node_modules)/, ''), ...sourcesIn(url)])
    .join('\n');
}
