import { lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { sep } from 'node:path';
import type { BaselineEntry } from '../realm/baseline.js';

/** All that a workspace's baseline holds. Only a file has a `source`, so no link is ever followed. */
export function findBaseline(root: string): { source: string; entry: BaselineEntry }[] {
  const found: ReturnType<typeof findBaseline> = [];
  const folders = [{ path: root, parent: -1 }];
  for (const { path, parent } of folders) {
    for (const name of readdirSync(path)) {
      const source = path + sep + name;
      const status = lstatSync(source);
      // Windows gives a folder no right to be entered.
      const entry = { parent, name, mode: status.isDirectory() ? 0o40755 : status.mode };
      if (status.isDirectory()) folders.push({ path: source, parent: found.length });
      const target = status.isSymbolicLink() ? readlinkSync(source) : undefined;
      if (status.isFile()) found.push({ source, entry: { ...entry, size: status.size } });
      else found.push({ source: '', entry: { ...entry, target } });
    }
  }
  return found;
}
