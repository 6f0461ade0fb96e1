import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseMetadata } from './standards/metadata.js';

/** A site-packages folder, and the distributions in it that were asked for. */
export interface Installed {
  folder: string;
  /** `modules` holds the public top-level names that can be imported. */
  packages: { name: string; version: string; modules: string[] }[];
}

const PUBLIC_IDENTIFIER = /^\p{ID_Start}\p{ID_Continue}*$/u;

// Wheels ship these by mistake, beside the package that they belong to.
const STRAY_MODULES = new Set(['test', 'tests', 'docs', 'examples', 'benchmarks', 'bin', 'setup']);

/** Lists the distributions in a site-packages folder, by name. Unreadable ones are left out. */
export async function readInstalled(folder: string): Promise<Installed['packages']> {
  const entries = await readdir(folder).catch(() => []);
  const packages: Installed['packages'] = [];

  for (const entry of entries.filter((name) => /\.(dist|egg)-info$/.test(name))) {
    const read = (file: string) => readFile(join(folder, entry, file), 'utf8').catch(() => '');
    const [metadata, record] = await Promise.all([
      read(entry.endsWith('.egg-info') ? 'PKG-INFO' : 'METADATA'),
      read('RECORD'),
    ]);
    const { name, version } = parseMetadata(metadata);
    if (!name || !version) continue;

    // System packages may have no RECORD, and that of an editable install lists no modules.
    let modules = publicNames(record.split('\n').map(moduleOfRow), name);
    if (modules.length === 0)
      modules = publicNames((await read('top_level.txt')).split(/\s+/), name);
    packages.push({ name, version, modules });
  }
  return packages.sort((a, b) => a.name.localeCompare(b.name, 'en'));
}

/** The top-level name under which a RECORD row's file is imported, or '' if it is no module. */
function moduleOfRow(row: string): string {
  const [, quoted, plain = ''] = /^(?:"([^"]*)"|([^,]*))/.exec(row) ?? [];
  const path = (quoted ?? plain).trim().replace(/^[^/]+\.data\/(?:pure|plat)lib\//, '');
  const [top = '', ...below] = path.split(/[/\\]/);
  const file = /^([^.]+)\.(?:py|(?:[\w-]+\.)?(?:so|pyd))$/.exec(below.at(-1) ?? top);
  if (!file) return '';
  return below.length > 0 ? top : (file[1] ?? '');
}

function publicNames(names: string[], distribution: string): string[] {
  const isStray = (name: string) => STRAY_MODULES.has(name) && name !== distribution.toLowerCase();
  return [...new Set(names)]
    .filter((name) => PUBLIC_IDENTIFIER.test(name) && !isStray(name))
    .sort();
}
