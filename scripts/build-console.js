import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

/** Bundles the web console into dist/web, beside the licences of the packages that it takes in. */
export async function buildConsole() {
  const web = 'src/server/web';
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

  const taken = Object.keys(metafile.inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  const licences = [...new Set(taken)].map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    const name = folder.replace(/^.*node_modules\//, '');
    return `${name}\n\n${readFileSync(`${folder}/${file}`, 'utf8')}`;
  });
  writeFileSync('dist/web/LICENSES', licences.join('\n\n'));
}
