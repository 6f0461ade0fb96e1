import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

/**
 * Writes the licence of each package that has code in these bundles.
 * @param {string} path
 * @param {import('esbuild').Metafile[]} bundles
 */
export function writeLicences(path, bundles) {
  const folders = bundles
    .flatMap(({ outputs }) => Object.values(outputs))
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []);
  const licences = new Set([...new Set(folders)].map(licenceOf));
  writeFileSync(path, [...licences].sort().join(`\n${'-'.repeat(80)}\n\n`));
}

/** @param {string} folder */
function licenceOf(folder) {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => readFileSync(`${folder}/${file}`, 'utf8'));
  if (texts.length === 0) {
    throw new Error(`${name} has no licence file to ship. Put it in "dependencies" instead.`);
  }
  return [`${name} ${version}`, ...texts].join('\n\n');
}
