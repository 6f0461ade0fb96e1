import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { packageRoot } from '../../core/paths.js';
import type { RealmSources } from './worker/load-realm.js';

/** What a worker is made from. */
export interface WasmSources extends RealmSources {
  pythonVersion: string;
  /** The worker's own. The C library reads it once, so an image is for one zone. */
  timeZone: string;
  /** Changes whenever an image made from other sources would differ. */
  imageKey: string;
}

const pyodideLock = z.object({ info: z.object({ python: z.string() }) });

/** Finds Pyodide, the runner and the worker in this installation. */
export function findSources(timeZone = 'UTC'): WasmSources {
  const manifest = createRequire(import.meta.url).resolve('pyodide/package.json');
  const pyodideFolder = dirname(realpathSync(manifest));
  const lock = readFileSync(join(pyodideFolder, 'pyodide-lock.json'), 'utf8');
  const pythonVersion = pyodideLock.parse(JSON.parse(lock)).info.python;

  const guest = join(packageRoot, 'guest');
  const runner = new Map(
    ['', 'network/', 'notebook/', 'state/', 'toolsmith/'].flatMap((part) =>
      sourcesIn(join(guest, 'codewright_guest'), part),
    ),
  );
  const codeFolder = join(packageRoot, 'dist', 'wasm');
  const realm = join(codeFolder, 'realm.js');
  const timeZones = join(guest, 'data', 'tzdata.zip');

  // V8's version decides which functions Pyodide adds to its table, and the heap points into that.
  const hash = createHash('sha256').update(`${process.versions.v8} ${process.arch} ${timeZone}`);
  for (const path of [manifest, timeZones, realm, ...runner.values()]) {
    hash.update(readFileSync(path));
  }

  const [major, minor] = pythonVersion.split('.');
  const files = Object.fromEntries([
    [`/lib/python${major}${minor}.zip`, join(pyodideFolder, 'python_stdlib.zip')],
    ['/lib/codewright/data/tzdata.zip', timeZones],
    ...[...runner].map(([name, path]) => [`/lib/codewright/codewright_guest/${name}`, path]),
  ]);
  const imageKey = `${pythonVersion}-${hash.digest('hex').slice(0, 16)}`;
  return { pyodideFolder, files, pythonVersion, timeZone, codeFolder, imageKey };
}

/** The Python files directly in one part of the guest, by their names within the whole. */
function sourcesIn(guest: string, part: string): [string, string][] {
  const names = readdirSync(join(guest, part)).filter((name) => name.endsWith('.py'));
  return names.sort().map((name) => [part + name, join(guest, part, name)]);
}
