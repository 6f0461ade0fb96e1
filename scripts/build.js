/**
 * Builds dist/: declarations by tsc, and code by esbuild. The code is bundled because Node spends
 * over half a millisecond on each module, which came to a fifth of the time to a first result.
 *
 * Packages in `dependencies` and `peerDependencies` stay imports. Of any other, the bundle takes in
 * the parts that are used, which spares users most of its size.
 */
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { buildConsole } from './build-console.js';
import { pruneDeclarations } from './prune-declarations.js';
import { isBuildStale } from './staleness.js';
import { writeLicences } from './write-licences.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
// npm runs `prepare` twice when it installs from git.
if (process.argv.includes('--if-stale') && !isBuildStale()) process.exit(0);

rmSync('dist', { recursive: true, force: true });
mkdirSync('dist');

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
if (spawnSync(process.execPath, [tsc], { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
pruneDeclarations('dist');

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/**
 * Zod is a hundred modules, so only the parts of it that are used are taken in. esbuild can tell
 * which those are from `import * as z`, but not from the `import { z }` that the AI SDK writes.
 * @type {import('esbuild').Plugin}
 */
const usedPartsOfZod = {
  name: 'used-parts-of-zod',
  setup(bundler) {
    bundler.onLoad({ filter: /@ai-sdk[\\/].*\.mjs$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace(
        /^import \{ z(?: as (\w+))? \} from "zod\/v4"/gm,
        (_, name = 'z') => `import * as ${name} from "zod/v4"`,
      ),
    }));
  },
};

/** CommonJS code that is taken in still calls `require` for Node's own modules. */
const banner = {
  js: `import { createRequire as createBundleRequire } from 'node:module';
const require = (name) => createBundleRequire(import.meta.url)(name);`,
};

/** @type {import('esbuild').Metafile[]} */
const bundles = [];

/** @param {import('esbuild').BuildOptions} options */
async function bundle(options) {
  const { metafile } = await build({
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    mainFields: ['module', 'main'],
    external: Object.keys({ ...dependencies, ...peerDependencies }).filter(
      (name) => name !== 'zod',
    ),
    plugins: [usedPartsOfZod],
    outdir: 'dist',
    ...options,
    metafile: true,
  });
  bundles.push(metafile);
}

// The worker may read this folder of dist/ and no other.
const wasm = 'src/backends/wasm';
await bundle({
  entryPoints: {
    'wasm/worker': `${wasm}/worker/main.ts`,
    'wasm/watchdog': `${wasm}/worker/watchdog.ts`,
    'wasm/realm': `${wasm}/realm/entry.ts`,
  },
});

const script = 'src/backends/quickjs';
await bundle({ banner, entryPoints: { 'script/worker': `${script}/worker/main.ts` } });
// This one runs inside QuickJS.
await bundle({
  entryPoints: { 'script/inside': `${script}/inside/entry.ts` },
  format: 'iife',
  platform: 'neutral',
  inject: [`${script}/inside/buffer.ts`],
});

// Temporal's worker bundles this again, for its own sandbox.
await bundle({
  entryPoints: { 'temporal/workflow': 'src/workflow/temporal/generic-workflow.ts' },
});

await buildConsole();

await bundle({
  entryPoints: [
    'src/index.ts',
    'src/server.ts',
    'src/mcp.ts',
    'src/testing.ts',
    'src/temporal.ts',
    'src/cli/main.ts',
    // Not exported. The tests run the built command through it, with no process of its own.
    'src/cli/command.ts',
  ],
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  banner,
});

writeLicences('dist/LICENSES', bundles);
