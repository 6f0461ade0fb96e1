/** What a release of Pyodide can run, and fetching the packages that were built for it. */

import { existsSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { valid } from '@renovatebot/pep440';
import * as z from 'zod';
import {
  downloadFile,
  type Patience,
  RefusalError,
  sha256OfFile,
  TransientError,
} from '../../../core/download.js';
import { normaliseName } from '../../../core/package-name.js';
import type { Job } from '../../../core/progress.js';
import { authorised, MAX_DOWNLOAD_BYTES, supportedTags } from '../package-index.js';

/** A release of Pyodide: what it can run, and what was built for it. */
export type Pyodide = ReturnType<typeof describePyodide>;

/** A package in Pyodide's lock file. */
export type PyodideBuild = z.infer<typeof buildSchema>;

const versionSchema = z.string().refine((text) => valid(text), 'expected a version');

const buildSchema = z.object({
  version: versionSchema,
  file_name: z.string().regex(/^\w[\w.+!-]*$/),
  sha256: z.hash('sha256'),
  install_dir: z.string(),
  depends: z.array(z.string().transform(normaliseName)),
});

const lockSchema = z.object({
  info: z.object({
    abi_version: z.string(),
    arch: z.string(),
    platform: z.string(),
    python: versionSchema,
  }),
  packages: z.record(z.string(), buildSchema),
});

// Brief, since the index may be able to stand in.
const PATIENCE: Patience = { stallMs: 30_000, retryDelaysMs: [500] };

/** Reads the texts of Pyodide's package.json and pyodide-lock.json. */
export function describePyodide(texts: { manifest: string; lock: string }) {
  const { version } = z.object({ version: z.string() }).parse(JSON.parse(texts.manifest));
  const { info, packages } = lockSchema.parse(JSON.parse(texts.lock));
  const { python } = info;
  // The wheel tag of its ABI, by PEP 783.
  const platform = `pyemscripten_${info.abi_version}_${info.arch}`;

  // The value of each variable that an environment marker may name.
  const markers = {
    os_name: 'posix',
    sys_platform: 'emscripten',
    platform_system: 'Emscripten',
    platform_machine: info.arch,
    platform_release: info.platform.split('_').slice(1).join('.'),
    platform_version: '#1',
    platform_python_implementation: 'CPython',
    implementation_name: 'cpython',
    implementation_version: python,
    python_full_version: python,
    python_version: python.split('.').slice(0, 2).join('.'),
  };
  return {
    version,
    python,
    platform,
    tags: supportedTags(python, [platform]),
    markers: new Map(Object.entries(markers)),
    builds: new Map(Object.entries(packages).map(([name, build]) => [normaliseName(name), build])),
  };
}

/**
 * Returns a function that puts a build at `target`, or else says why it is not to be had. A wrong
 * checksum is thrown. Builds come from Pyodide's CDN, or from `CODEWRIGHT_PYODIDE_PACKAGES`.
 */
export function buildFetcher({ version }: Pyodide, job: Job) {
  const location =
    process.env.CODEWRIGHT_PYODIDE_PACKAGES || `https://cdn.jsdelivr.net/pyodide/v${version}/full/`;
  // Once the server has proved out of reach, it is not waited for again.
  let outage: string | undefined;

  return async (build: PyodideBuild, target: string): Promise<string | undefined> => {
    if (!/^https?:/i.test(location)) return copyBuild(location, build, target, job);
    if (outage) return outage;

    const { file_name: name, sha256 } = build;
    const address = `${location.replace(/\/+$/, '')}/${name}`;
    if (!URL.canParse(address)) throw new Error('CODEWRIGHT_PYODIDE_PACKAGES is not a valid URL.');

    const file = { name, sha256, size: { atMost: MAX_DOWNLOAD_BYTES }, patience: PATIENCE };
    try {
      await downloadFile({ ...file, ...authorised(new URL(address)) }, target, job);
      return undefined;
    } catch (error) {
      if (error instanceof TransientError) outage = error.message;
      else if (!(error instanceof RefusalError)) throw error;
      return error.message;
    }
  };
}

async function copyBuild(location: string, build: PyodideBuild, target: string, { signal }: Job) {
  const folder = location.startsWith('file:') ? fileURLToPath(location) : resolve(location);
  if (!existsSync(folder)) {
    throw new Error(`CODEWRIGHT_PYODIDE_PACKAGES is ${location}, which does not exist.`);
  }

  const path = join(folder, build.file_name);
  if (!existsSync(path)) return `${folder} has no ${build.file_name}.`;

  await mkdir(dirname(target), { recursive: true });
  // The copy is what gets checked, so that the file can't change afterwards.
  await copyFile(path, target);
  if ((await sha256OfFile(target, signal)) === build.sha256) return undefined;
  throw new Error(
    `${path} has the wrong SHA-256 checksum. Use the files of this very release of Pyodide.`,
  );
}
