import { availableParallelism } from 'node:os';
import * as z from 'zod';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import { progressPrinter } from '../core/progress-printer.js';
import { CAPABILITIES, type Capability } from './capabilities.js';
import { type Mount, resolveMounts } from './mounts.js';

/** What each kernel may use. */
export interface Limits {
  /** A cell's own time, not counting waits for tools. Default: 60,000. */
  timeoutMs: number;
  /** The memory of its processes together. Default: 512. */
  memoryMb: number;
  /** The working folder and `/tmp` together. Default: 256. */
  diskMb: number;
  /** The cores' worth of CPU that its processes share. Default: half the machine's, at least 1. */
  cpus: number;
  /** Its processes and threads together. Default: 128. */
  processes: number;
  /** One tool call, not counting the wait for approval. Default: 120,000. */
  toolTimeoutMs: number;
  /** Tool calls in one cell. Default: 10,000. */
  toolCalls: number;
}

/** Guard rails that keep a model on course. They are no security boundary: the sandbox is. */
export interface Policy {
  /** The languages that cells may be written in. */
  languages?: readonly string[];
  /** The modules that a cell's own code may import. `math` admits `math.*` too. */
  imports?: readonly string[];
  /** `restricted` takes `eval`, `exec`, `compile`, `open`, `input` and the like from cells. */
  builtins?: 'all' | 'restricted';
}

/** What `backend` may be. */
export const BACKEND_NAMES = ['auto', 'wasm', 'native', 'local'] as const;

/** The options of `createSandbox`. */
export interface SandboxOptions {
  /** Default: `auto`, which is `native` where that works and otherwise `wasm`, and never `local`. */
  backend?: (typeof BACKEND_NAMES)[number];
  /** Capabilities without which creating the sandbox fails. */
  require?: readonly Capability[];
  /** Python packages to install and make importable, such as `pandas` or `numpy<3`. */
  packages?: readonly string[];
  /** For `native` and `local`: an interpreter or an environment's folder, with its packages. */
  python?: string;
  /** Host files or folders that kernels can read. A bare path appears as `/mnt/<its name>`. */
  mounts?: readonly (string | Mount)[];
  /** For `local`: the working folder of every kernel. Default: a temporary one for each. */
  workDir?: string;
  limits?: Partial<Limits>;
  /** Default: no restriction. */
  policy?: Policy;
  /** Hears of installs and downloads. Default: they are printed to stderr. */
  onProgress?: ProgressListener;
  /** Gives up on installing packages. It has no effect on a sandbox that has been created. */
  signal?: AbortSignal;
}

type Filled = 'backend' | 'require' | 'packages' | 'policy' | 'onProgress';

/** {@link SandboxOptions} with the defaults filled in. */
export type SandboxSettings = Omit<SandboxOptions, 'limits' | 'mounts'> &
  Required<Pick<SandboxOptions, Filled>> & { limits: Limits; mounts: Mount[] };

const moduleName = z
  .string()
  .transform((name) => name.replace(/\.\*$/, ''))
  .pipe(z.string().regex(/^[\p{XID_Continue}.]+$/u, 'expected a module name, such as "os.path"'));

const sandboxOptions = optionsObject({
  backend: z.enum(BACKEND_NAMES).default('auto'),
  require: z.array(z.enum(CAPABILITIES)).default([]),
  python: z.string().min(1).optional(),
  workDir: z.string().min(1).optional(),
  mounts: z
    .array(
      z.union(
        [z.string(), optionsObject({ source: z.string(), target: z.string() })],
        'expected a path, or { source, target }',
      ),
    )
    .default([]),
  onProgress: callback.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  packages: z.array(z.string()).default([]),
  limits: optionsObject({
    timeoutMs: milliseconds.default(60_000),
    memoryMb: z.int().min(64).default(512),
    diskMb: z.int().min(1).default(256),
    cpus: z
      .number()
      .min(0.01)
      .default(Math.max(1, Math.floor(availableParallelism() / 2))),
    processes: z.int().min(1).default(128),
    toolTimeoutMs: milliseconds.default(120_000),
    toolCalls: z.int().min(1).default(10_000),
  }).prefault({}),
  policy: optionsObject({
    languages: z.array(z.string()).optional(),
    imports: z.array(moduleName).optional(),
    builtins: z.enum(['all', 'restricted']).optional(),
  }).default({}),
})
  .refine(
    ({ backend, workDir }) => workDir === undefined || backend === 'local',
    'workDir is for the local backend; others take `mounts` and writeFile',
  )
  .refine(
    ({ backend, python }) => python === undefined || backend !== 'wasm',
    'the wasm backend has a Python of its own; leave `python` out',
  );

/** Checks a user's options. */
export function settingsOf(options: SandboxOptions): SandboxSettings {
  const parsed = parseOptions(sandboxOptions, options, 'sandbox');
  const { onProgress = progressPrinter(process.stderr) } = options;
  return { ...parsed, mounts: resolveMounts(parsed.mounts), onProgress };
}
