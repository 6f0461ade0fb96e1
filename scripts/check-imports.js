/** Checks that imports point down the layers, and that the realm's code stays in its folder. */
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import ts from 'typescript';

/** Top to bottom. A folder may import from itself and from the rows below it. */
const LAYERS = [
  ['cli'],
  ['server'],
  ['config'],
  ['mcp'],
  ['workflow', 'eval'],
  ['toolsmith'],
  ['agent'],
  ['runs'],
  ['models', 'code'],
  ['sandbox'],
  ['tools'],
  ['core'],
];
const REALM = 'sandbox/backends/wasm/realm/';

/** @param {string} folder */
const layerOf = (folder) => LAYERS.findIndex((row) => row.includes(folder));

/**
 * @param {string} file A path inside src/.
 * @param {string} specifier
 * @returns {string | undefined} What is wrong with the import.
 */
function problemWith(file, specifier) {
  const isRelative = specifier.startsWith('.');
  const target = posix.join(posix.dirname(file), specifier);
  if (file.startsWith(REALM) && !(isRelative && target.startsWith(REALM))) {
    return 'the realm may import nothing from outside its folder';
  }
  // Files directly in src/ are the package's entry points, above every layer.
  if (!isRelative || !file.includes('/')) return undefined;

  const [from = '', to = ''] = [file, target].map((path) => path.split('/')[0]);
  if (layerOf(from) < 0) return `add ${from}/ to the layers in scripts/check-imports.js`;
  return from === to || layerOf(to) > layerOf(from) ? undefined : `${from}/ may not import ${to}`;
}

const root = process.argv[2] ?? 'src';
for (const name of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
  const file = name.replaceAll('\\', '/');
  if (!/\.tsx?$/.test(file) || file.endsWith('.test.ts')) continue;

  const { importedFiles } = ts.preProcessFile(readFileSync(`${root}/${file}`, 'utf8'));
  for (const { fileName } of importedFiles) {
    const problem = problemWith(file, fileName);
    if (!problem) continue;
    console.error(`${root}/${file} imports ${fileName}: ${problem}`);
    process.exitCode = 1;
  }
}
