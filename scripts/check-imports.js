/** Checks that imports point down the layers, make no circle, and never leave the wasm realm. */
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import ts from 'typescript';

/** Top to bottom. A folder may import from itself and from the rows below it. */
const LAYERS = [
  ['cli'],
  ['web'],
  ['server'],
  ['config'],
  ['mcp', 'ui'],
  ['workflow', 'eval'],
  ['toolsmith'],
  ['agent'],
  ['runs'],
  ['models', 'code'],
  ['backends'],
  ['kernel'],
  ['tools'],
  ['core'],
];
const REALM = 'backends/wasm/realm/';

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

/**
 * @param {Map<string, string[]>} imports The files that each file imports, types included.
 * @returns {string[][]} Paths that lead from a file back to itself.
 */
function circlesIn(imports) {
  /** @type {string[][]} */
  const circles = [];
  const finished = new Set();

  /** @param {string} file @param {string[]} path */
  function visit(file, path) {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file]);
    if (path.includes(file) || finished.has(file)) return;
    for (const target of imports.get(file) ?? []) visit(target, [...path, file]);
    finished.add(file);
  }

  for (const file of imports.keys()) visit(file, []);
  return circles;
}

/** @param {string} problem */
function report(problem) {
  console.error(problem);
  process.exitCode = 1;
}

/** @param {string} path */
const moduleOf = (path) => path.replace(/\.(js|tsx?)$/, '');

const root = process.argv[2] ?? 'src';
/** @type {Map<string, string[]>} */
const imports = new Map();
for (const name of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
  const file = name.replaceAll('\\', '/');
  if (!/\.tsx?$/.test(file) || file.endsWith('.test.ts')) continue;

  // The scanner passes over `export * as name from`.
  const source = readFileSync(`${root}/${file}`, 'utf8');
  const { importedFiles } = ts.preProcessFile(
    source.replace(/export (type )?\* as/g, 'import * as'),
  );
  for (const { fileName } of importedFiles) {
    const problem = problemWith(file, fileName);
    if (problem) report(`${root}/${file} imports ${fileName}: ${problem}`);
  }
  const targets = importedFiles
    .filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName }) => moduleOf(posix.join(posix.dirname(file), fileName)));
  imports.set(moduleOf(file), [...new Set(targets)]);
}

for (const circle of circlesIn(imports)) report(`A circle of imports: ${circle.join(' > ')}`);
