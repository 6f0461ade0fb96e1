/**
 * All of this package that a bundler ever takes in. The rest cannot be bundled, as it starts
 * processes from its own files and has a native addon, so it is loaded from `node_modules`.
 */

const ADVICE = `Codewright cannot be bundled, and loads itself from node_modules, but it is not there.
For Next.js with \`output: 'standalone'\`, set \`serverExternalPackages: ['codewright']\` in next.config.
For any other bundle, run \`npm install codewright\` in the bundle's folder, or one above it.`;

/** Loads an entry point, such as `codewright/ui`, as Node would from the bundle or the current folder. */
export function loadInstalled(entry: string): unknown {
  // A bundler would follow an import of this, and rewrite its calls.
  const { createRequire } = process.getBuiltinModule('node:module');
  // A CommonJS bundle has only the second, and a bundler may fix either as it was in the build.
  const here = [import.meta.url, typeof __filename === 'string' ? __filename : undefined];

  for (const place of [...here, `${process.cwd()}/`]) {
    let path: string;
    try {
      path = createRequire(place ?? '').resolve(entry);
    } catch {
      continue;
    }
    return createRequire(path)(path);
  }
  throw new Error(ADVICE);
}
