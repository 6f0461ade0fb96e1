/**
 * Builds dist/: declarations by tsc, and code by esbuild. The code is bundled because Node spends
 * over half a millisecond on each module, which came to a fifth of the time to a first result.
 */
import { spawnSync } from 'node:child_process';
import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { buildConsole } from './build-console.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
rmSync('dist', { recursive: true, force: true });

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
if (spawnSync(process.execPath, [tsc], { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/** @type {import('esbuild').BuildOptions} */
const common = {
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  // Zod is a hundred modules, so the parts of it that are used are taken in.
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => name !== 'zod'),
  outdir: 'dist',
};

// The worker may read this folder of dist/ and no other.
const wasm = 'src/sandbox/backends/wasm';
await build({
  ...common,
  entryPoints: {
    'wasm/worker': `${wasm}/worker/main.ts`,
    'wasm/watchdog': `${wasm}/worker/watchdog.ts`,
    'wasm/realm': `${wasm}/realm/entry.ts`,
  },
});

const script = 'src/sandbox/script';
await build({ ...common, entryPoints: { 'script/worker': `${script}/worker/main.ts` } });
// This one runs inside QuickJS.
await build({
  ...common,
  entryPoints: { 'script/inside': `${script}/inside/entry.ts` },
  format: 'iife',
  platform: 'neutral',
  inject: [`${script}/inside/buffer.ts`],
});

// Temporal's worker bundles this again, for its own sandbox.
await build({
  ...common,
  entryPoints: { 'temporal/workflow': 'src/workflow/temporal/generic-workflow.ts' },
});

await buildConsole();

copyFileSync('node_modules/zod/LICENSE', 'dist/LICENSE-zod');
await build({
  ...common,
  entryPoints: [
    'src/index.ts',
    'src/server.ts',
    'src/mcp.ts',
    'src/testing.ts',
    'src/temporal.ts',
    'src/cli/main.ts',
  ],
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
});
