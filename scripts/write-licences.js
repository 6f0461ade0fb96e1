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
  const packages = [...new Set(folders)].map(describePackage);
  const licences = new Set(packages.map((each) => licenceOf(each, packages)));
  writeFileSync(path, [...licences].sort().join(`\n${'-'.repeat(80)}\n\n`));
}

/** @param {string} folder */
function describePackage(folder) {
  const manifest = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return {
    title: `${manifest.name} ${manifest.version}`,
    origin: manifest.repository?.url && `${manifest.license} ${manifest.repository.url}`,
    texts: files.map((file) => readFileSync(`${folder}/${file}`, 'utf8')),
  };
}

/**
 * A package with no licence file has that of another from the same repository, on the same terms.
 * @param {ReturnType<typeof describePackage>} own
 * @param {ReturnType<typeof describePackage>[]} all
 */
function licenceOf(own, all) {
  const siblings = all.filter(({ origin }) => origin && origin === own.origin);
  const source = [own, ...siblings].find(({ texts }) => texts.length > 0);
  if (!source) {
    throw new Error(`${own.title} has no licence file to ship. Put it in "dependencies" instead.`);
  }
  return [own.title, ...source.texts].join('\n\n');
}
