/**
 * Builds dist/: declarations by tsc, and code by esbuild. The code is bundled because Node spends
 * over half a millisecond on each module, which came to a fifth of the time to a first result.
 *
 * Packages stay imports, so that users get their fixes, but for the three that
 * docs/architecture.md gives reasons for: zod, sucrase and @renovatebot/pep440.
 */
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { describeDeclarations } from './describe-declarations.js';
import { pruneDeclarations } from './prune-declarations.js';
import { isBuildStale } from './staleness.js';
import { writeLicences } from './write-licences.js';
import { writeStandIns } from './write-stand-ins.js';
import { writeTracedFiles } from './write-traced-files.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
// npm runs `prepare` twice when it installs from git.
if (process.argv.includes('--if-stale') && !isBuildStale()) process.exit(0);

rmSync('dist', { recursive: true, force: true });
mkdirSync('dist');

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
if (spawnSync(process.execPath, [tsc], { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
pruneDeclarations('dist');
describeDeclarations('dist');

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const external = Object.keys({ ...dependencies, ...peerDependencies }).filter(
  (name) => name !== 'zod',
);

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
    external,
    outdir: 'dist',
    ...options,
    metafile: true,
  });
  bundles.push(metafile);
  return metafile;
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
await bundle({ entryPoints: { 'script/worker': `${script}/worker/main.ts` } });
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

// The console runs in browsers, so it takes in all its packages, and has their licences beside it.
const web = 'src/web';
const { metafile: webBundle } = await build({
  entryPoints: [
    `${web}/app.tsx`,
    `${web}/icon.svg`,
    { in: `${web}/results/frame.html`, out: 'frame' },
    { in: `${web}/styles/all.css`, out: 'app' },
  ],
  tsconfig: `${web}/tsconfig.json`,
  loader: { '.svg': 'copy', '.html': 'copy' },
  bundle: true,
  minify: true,
  metafile: true,
  format: 'esm',
  outdir: 'dist/web',
});
writeLicences('dist/web/LICENSES', [webBundle]);

const entryPoints = await bundle({
  entryPoints: [
    'src/index.ts',
    'src/server.ts',
    'src/mcp.ts',
    'src/ui.ts',
    'src/testing.ts',
    'src/temporal.ts',
    'src/cli/main.ts',
    // Not exported. The tests run the built command through it, with no process of its own.
    'src/cli/command.ts',
  ],
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
});

await bundle({ entryPoints: { 'stand-ins/installed-copy': 'src/core/installed-copy.ts' } });
writeStandIns(entryPoints);
writeTracedFiles();

writeLicences('dist/LICENSES', bundles);
