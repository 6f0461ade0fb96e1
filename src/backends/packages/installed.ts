/** What goes into a site-packages folder, and reading what is installed there. */

import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { normaliseName } from '../../core/package-name.js';
import type { Job } from '../../core/progress.js';
import type { Requirement } from './requirements.js';

/** What an installer is to do. Both folders are empty at first, and only `site` is kept. */
export interface InstallTask extends Job {
  requirements: readonly Requirement[];
  /** If one of these is installed, it must have this version. */
  versions: Record<string, string>;
  site: string;
  scratch: string;
}

/** Versions by name, as requirements. */
export function pinsOf(versions: Record<string, string>): string[] {
  return Object.entries(versions).map(([name, version]) => `${name}==${version}`);
}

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

/** The names of the distributions in a site-packages folder, by their folders alone. */
export async function namesIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder).catch(() => []);
  return entries
    .flatMap((entry) => /^([^-]+)-.*\.dist-info$/.exec(entry)?.[1] ?? [])
    .map(normaliseName);
}

const COMMAND = /^(?!python3?\s*=|pip[\d.]*\s*=)(\w[\w.-]*)\s*=\s*([\w.]+)\s*:\s*([\w.]+)/gm;

/** The commands of the distributions in a site-packages folder, and the function behind each. */
export async function readCommands(folder: string) {
  const entries = (await readdir(folder).catch(() => [])).filter((name) => name.endsWith('-info'));
  const texts = await Promise.all(
    entries.map((entry) =>
      readFile(join(folder, entry, 'entry_points.txt'), 'utf8').catch(() => ''),
    ),
  );
  return texts
    .flatMap((text) =>
      text.split(/^(?=\[)/m).filter((part) => part.startsWith('[console_scripts]')),
    )
    .flatMap((section) => [...section.matchAll(COMMAND)])
    .map(([, name = '', module = '', attribute = '']) => ({ name, module, attribute }));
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

/** The fields of a distribution's METADATA file that installing needs. */
export type Metadata = ReturnType<typeof parseMetadata>;

/** Reads core metadata: email-style headers, up to the blank line where the description starts. */
export function parseMetadata(text: string) {
  const [head = ''] = text.split(/\r?\n\r?\n/, 1);
  const lines = head.replace(/\r?\n[ \t]/g, ' ').split(/\r?\n/);
  const field = (name: string) =>
    lines
      .filter((line) => line.toLowerCase().startsWith(`${name}:`))
      .map((line) => line.slice(name.length + 1).trim());

  return {
    name: field('name')[0],
    version: field('version')[0],
    requiresPython: field('requires-python')[0],
    requiresDist: field('requires-dist'),
  };
}
