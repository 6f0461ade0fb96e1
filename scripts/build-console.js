import { build } from 'esbuild';
import { writeLicences } from './write-licences.js';

/** Bundles the web console into dist/web, beside the licences of the packages that it takes in. */
export async function buildConsole() {
  const web = 'src/web';
  const { metafile } = await build({
    entryPoints: [`${web}/app.tsx`, `${web}/icon.svg`, { in: `${web}/styles/all.css`, out: 'app' }],
    tsconfig: `${web}/tsconfig.json`,
    loader: { '.svg': 'copy' },
    bundle: true,
    minify: true,
    metafile: true,
    format: 'esm',
    outdir: 'dist/web',
  });
  writeLicences('dist/web/LICENSES', [metafile]);
}
