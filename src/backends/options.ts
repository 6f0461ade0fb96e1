import { availableParallelism } from 'node:os';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { LANGUAGES, normaliseLanguage } from '../core/language.js';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import { progressPrinter } from '../core/progress.js';
import { isRecord } from '../core/values.js';
import { CAPABILITIES, type Capability } from '../kernel/capabilities.js';
import {
  type ContainerOption,
  containerOption,
  dockerName,
  imageOption,
} from './container-option.js';
import { type Mount, resolveMounts } from './mounts.js';

/** What each kernel may use. */
export interface Limits {
  /** A cell's own time, not counting waits for tools. Default: 60,000. */
  timeoutMs: number;
  /** The memory of its processes together. Default: 512. */
  memoryMb: number;
  /** The working folder and `/tmp` together. Default: 256, or in a new container half the memory. */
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
export const BACKEND_NAMES = ['auto', 'wasm', 'native', 'docker', 'local'] as const;

/** The options of `createSandbox`. */
export interface SandboxOptions {
  /**
   * Default: `auto`, which is `docker` with an `image` or a `container`, else `native` where that
   * works, else `wasm`, and never `local`.
   */
  backend?: (typeof BACKEND_NAMES)[number];
  /** Capabilities without which creating the sandbox fails. */
  require?: readonly Capability[];
  /** Python packages to install and make importable, such as `pandas` or `numpy<3`. */
  packages?: readonly string[];
  /** An interpreter or an environment's folder, with its packages. For `docker`, one inside. */
  python?: string;
  /** Host files or folders that kernels can read. A bare path appears as `/mnt/<its name>`. */
  mounts?: readonly (string | Mount)[];
  /**
   * For `local` and `docker`: the working folder of every kernel. It is on the host, or with
   * `container` inside that. Default: a temporary one for each.
   */
  workDir?: string;
  /** For `docker`: each kernel's container is made from this. Default: `python:3.12-slim`. */
  image?: string;
  /** For `docker`: `true` for its default network, or another's name. Default: none. */
  network?: boolean | string;
  /** For `docker`: run in this container, with its network, environment and user. */
  container?: ContainerOption;
  limits?: Partial<Limits>;
  /** Default: no restriction. */
  policy?: Omit<Policy, 'languages'> & {
    /** The languages to allow, or those to deny. */
    languages?: readonly string[] | { deny: readonly string[] };
  };
  /** Hears of installs and downloads. Default: they are printed to stderr. */
  onProgress?: ProgressListener;
  /** Gives up on installing or pulling. It has no effect on a sandbox that has been created. */
  signal?: AbortSignal;
}

type Filled = 'backend' | 'require' | 'packages' | 'onProgress';

/** {@link SandboxOptions} with the defaults filled in. */
export type SandboxSettings = Omit<SandboxOptions, 'limits' | 'mounts' | 'policy'> &
  Required<Pick<SandboxOptions, Filled>> & { limits: Limits; mounts: Mount[]; policy: Policy };

const moduleName = z
  .string()
  .transform((name) => name.replace(/\.\*$/, ''))
  .pipe(z.string().regex(/^[\p{XID_Continue}.]+$/u, 'expected a module name, such as "os.path"'));

const languageName = z
  .string()
  .refine(normaliseLanguage, `expected one of ${LANGUAGES.join(', ')}`);

const languagesOption = z.preprocess((given, context) => {
  if (!isRecord(given)) return given;
  const parsed = optionsObject({ deny: z.array(languageName) }).safeParse(given);
  for (const { message, path } of parsed.error?.issues ?? [])
    context.addIssue({ code: 'custom', message, path });
  const denied = parsed.data?.deny.map(normaliseLanguage) ?? [];
  return LANGUAGES.filter((language) => !denied.includes(language));
}, z.array(languageName));

/** Checks each of a sandbox's options, and fills in their defaults. */
export const sandboxOptions = optionsObject({
  backend: z.enum(BACKEND_NAMES).default('auto'),
  require: z.array(z.enum(CAPABILITIES)).default([]),
  python: z.string().min(1).optional(),
  workDir: z.string().min(1).optional(),
  image: imageOption.optional(),
  network: z.union([z.boolean(), dockerName], "expected true, or a network's name").optional(),
  container: containerOption.optional(),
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
    diskMb: z.int().min(1).optional(),
    cpus: z
      .number()
      .min(0.01)
      .default(Math.max(1, Math.floor(availableParallelism() / 2))),
    processes: z.int().min(1).default(128),
    toolTimeoutMs: milliseconds.default(120_000),
    toolCalls: z.int().min(1).default(10_000),
  }).prefault({}),
  policy: optionsObject({
    languages: languagesOption.optional(),
    imports: z.array(moduleName).optional(),
    builtins: z.enum(['all', 'restricted']).optional(),
  }).default({}),
});

const DEFAULT_DISK_MB = 256;

/** Checks a user's options. */
export function settingsOf(options: SandboxOptions): SandboxSettings {
  const parsed = parseOptions(sandboxOptions, options, 'sandbox');
  const { onProgress = progressPrinter(process.stderr) } = options;
  const { image, container, limits } = parsed;
  const backend = parsed.backend === 'auto' && (image || container) ? 'docker' : parsed.backend;

  const holdsFilesInMemory = backend === 'docker' && !container;
  const mostDiskMb = holdsFilesInMemory ? limits.memoryMb >> 1 : Number.POSITIVE_INFINITY;
  const { diskMb = Math.min(DEFAULT_DISK_MB, mostDiskMb) } = limits;
  const conflict =
    conflictIn({ ...parsed, backend }) ??
    (diskMb > mostDiskMb &&
      "a container's files count as its memory, so limits.diskMb may be half of limits.memoryMb at most. Raise that, or use workDir");
  if (conflict) throw new CodewrightError('invalid-option', `sandbox: ${conflict}.`);

  const mounts = resolveMounts(parsed.mounts);
  return { ...parsed, backend, mounts, onProgress, limits: { ...limits, diskMb } };
}

/** An option that would otherwise be ignored. */
function conflictIn(options: z.infer<typeof sandboxOptions>): string | undefined {
  const { backend, workDir, python, image, network, container, mounts } = options;
  if (workDir && backend !== 'local' && backend !== 'docker') {
    return 'workDir is for the local and docker backends; others take `mounts` and writeFile';
  }
  if (python && backend === 'wasm') {
    return 'the wasm backend has a Python of its own; leave `python` out';
  }
  if ((image || network || container) && backend !== 'docker') {
    return '`image`, `network` and `container` are for the docker backend; name that one';
  }
  if (container && (image || network !== undefined || mounts.length > 0)) {
    return 'a running container has its own image, network and mounts; leave those out';
  }
  return undefined;
}
