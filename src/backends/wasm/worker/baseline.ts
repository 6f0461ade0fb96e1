import { readlinkSync } from 'node:fs';
import { sep } from 'node:path';
import type { BaselineEntry } from '../realm/baseline.js';

/** A workspace's baseline, as the host has listed it. Each folder comes before those in it. */
export interface ListedBaseline {
  path: string;
  folders: string[];
  files: [name: string, mode: number, size: number][];
}

const FOLDER = 0o040755;
const LINK = 0o120000;

/** All that a baseline holds. Only a file has a `source`, so no link is ever followed. */
export function entriesOf({ path, folders, files }: ListedBaseline) {
  const places = new Map(folders.map((name, index) => [name, index]));
  const entryAt = (name: string, mode: number): BaselineEntry => {
    const slash = name.lastIndexOf('/');
    const parent = slash < 0 ? -1 : (places.get(name.slice(0, slash)) ?? -1);
    return { parent, name: name.slice(slash + 1), mode };
  };

  const found = folders.map((name) => ({ source: '', entry: entryAt(name, FOLDER) }));
  for (const [name, mode, size] of files) {
    const source = path + sep + name.replaceAll('/', sep);
    const isLink = mode === LINK;
    const entry = entryAt(name, isLink ? LINK | 0o777 : mode);
    if (isLink) entry.target = readlinkSync(source);
    else entry.size = size;
    found.push({ source: isLink ? '' : source, entry });
  }
  return found;
}
