import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { BUILT_COMMAND } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

/** What a reader would install for the snippets. */
const INSTALLED = [
  '.bin/esbuild',
  '.bin/jiti',
  '.bin/mcp-server-filesystem',
  '@ai-sdk/openai-compatible',
  '@hono/node-server',
  '@opentelemetry/sdk-trace-node',
  '@types/node',
  'ai',
  'hono',
  'zod',
];

/** A reader's project, with the built package installed. It is removed when the test ends. */
export function newProject(): string {
  const project = scratchFolder();
  const links = {
    codewright: resolve('.'),
    '.bin/codewright': BUILT_COMMAND,
    ...Object.fromEntries(INSTALLED.map((name) => [name, resolve('node_modules', name)])),
  };
  for (const [name, target] of Object.entries(links)) {
    const path = join(project, 'node_modules', name);
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(target, path);
  }
  writeFileSync(join(project, 'package.json'), '{}');
  return project;
}
