import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';

/**
 * Writes the module that bundlers get for each entry point, by its `module` condition, which Node
 * does not read. It has the same exports, and takes them from the installed package as it runs.
 * @param {import('esbuild').Metafile} bundle That of the entry points.
 */
export function writeStandIns({ outputs }) {
  /** @type {{ name: string, exports: Record<string, { module?: string, default?: string }> }} */
  const { name, exports } = JSON.parse(readFileSync('package.json', 'utf8'));

  for (const [subpath, { module: standIn, default: real }] of Object.entries(exports)) {
    if (!real) continue;
    if (!standIn) throw new Error(`Give "${subpath}" a "module" condition in package.json.`);

    const names = outputs[posix.normalize(real)]?.exports ?? [];
    const code = `import { loadInstalled } from './installed-copy.js';

export const { ${names.join(', ')} } = loadInstalled('${posix.join(name, subpath)}');
`;
    mkdirSync(posix.dirname(standIn), { recursive: true });
    writeFileSync(standIn, code);
  }
}
