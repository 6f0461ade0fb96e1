import * as z from 'zod';
import type { MarkerVariables } from '../standards/marker.js';
import { normaliseName } from '../standards/requirement.js';
import { parseVersion, type Version } from '../standards/version.js';
import { supportedTags } from '../standards/wheel-name.js';

/** A release of Pyodide: what it can run, and what was built for it. */
export interface Pyodide {
  version: string;
  python: Version;
  /** The wheel tag of its ABI, by PEP 783. */
  platform: string;
  tags: string[];
  markers: MarkerVariables;
  /** By normalised name. */
  builds: Map<string, PyodideBuild>;
}

/** A package in Pyodide's lock file. */
export type PyodideBuild = z.infer<typeof buildSchema>;

const versionSchema = z.string().transform((text, context) => {
  const version = parseVersion(text);
  if (!version) context.addIssue('expected a version');
  return version ?? z.NEVER;
});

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

const manifestSchema = z.object({ version: z.string() });

/** Reads the texts of Pyodide's package.json and pyodide-lock.json. */
export function describePyodide(texts: { manifest: string; lock: string }): Pyodide {
  const { version } = manifestSchema.parse(JSON.parse(texts.manifest));
  const { info, packages } = lockSchema.parse(JSON.parse(texts.lock));
  const { python } = info;
  const platform = `pyemscripten_${info.abi_version}_${info.arch}`;

  const markers = {
    os_name: 'posix',
    sys_platform: 'emscripten',
    platform_system: 'Emscripten',
    platform_machine: info.arch,
    platform_release: info.platform.split('_').slice(1).join('.'),
    platform_version: '#1',
    platform_python_implementation: 'CPython',
    implementation_name: 'cpython',
    implementation_version: python.text,
    python_full_version: python.text,
    python_version: python.release.slice(0, 2).join('.'),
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
