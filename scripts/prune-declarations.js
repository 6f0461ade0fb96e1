import { readdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';

/**
 * Removes the declarations that no entry point reaches, and the folders that this empties.
 * @param {string} folder Holds only declarations, with the entry points at its top.
 */
export function pruneDeclarations(folder) {
  const paths = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) =>
    join(folder, name),
  );
  const reached = new Set(paths.filter((path) => dirname(path) === folder && isDeclaration(path)));
  for (const path of reached) {
    const imports = readFileSync(path, 'utf8').matchAll(/(?:from |import[ (])['"](\..+?)\.js['"]/g);
    for (const [, target] of imports) reached.add(join(dirname(path), `${target}.d.ts`));
  }

  // In this order a folder comes after all that it holds.
  for (const path of paths.sort().reverse()) {
    if (reached.has(path)) continue;
    if (isDeclaration(path)) rmSync(path);
    else if (readdirSync(path).length === 0) rmdirSync(path);
  }
}

/** @param {string} path */
const isDeclaration = (path) => path.endsWith('.d.ts');
