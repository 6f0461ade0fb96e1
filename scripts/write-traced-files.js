import { appendFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';

/** What the package opens by a path that it works out, and so no tracer can see. */
const OPENED = [
  /^guest\/(.*\.py|data\/.*)$/,
  /^dist\/(wasm|script|web|temporal)\/.*(?<!\.d\.ts)$/,
  /^node_modules\/pyodide\/(pyodide\.asm\.\w+|pyodide-lock\.json|python_stdlib\.zip)$/,
  /^node_modules\/quickjs-wasi\/.*\.(wasm|so)$/,
  /^node_modules\/@photostructure\/sqlite\/prebuilds\//,
];
const FOLDERS = ['guest', 'dist'];
const PACKAGES = ['pyodide', 'quickjs-wasi', '@photostructure/sqlite'];

/**
 * Next.js and Vercel deploy only the files that they can trace from an app's imports. This names
 * the rest, in a module that the main entry point leads to and never loads.
 */
export function writeTracedFiles() {
  const urls = [...FOLDERS, ...PACKAGES.map((name) => `node_modules/${name}`)]
    .flatMap((folder) =>
      readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) =>
        posix.join(folder, name.replaceAll('\\', '/')),
      ),
    )
    .filter((path) => OPENED.some((pattern) => pattern.test(path)) && statSync(path).isFile())
    // Once it is installed, by npm or by pnpm, its dependencies lie beside it.
    .map((path) => posix.relative('dist', path.replace(/^node_modules/, '..')))
    .map((path) => (path.startsWith('.') ? path : `./${path}`))
    .sort();

  const lines = [
    "import { readFileSync } from 'node:fs';",
    "import './script/worker.js';",
    // Nothing else imports it, and only an import has pnpm's link to it copied.
    "import 'pyodide/package.json';",
    ...urls.map((url) => `readFileSync(new URL('${url}', import.meta.url));`),
  ];
  writeFileSync('dist/traced-files.js', `${lines.join('\n')}\n`);
  appendFileSync(
    'dist/index.js',
    "// Never called. Tracers of files follow it.\nconst forTracers = () => import('./traced-files.js');\n",
  );
}
