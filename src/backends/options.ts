import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { callbackOf, listOf, optionsObject, parseOptions } from '../core/options.js';
import { type ProgressListener, progressPrinter } from '../core/progress.js';
import { findTimeZone } from '../core/time-zone.js';
import { isRecord } from '../core/values.js';
import { type Backend, CAPABILITIES, JAIL_NAMES } from '../kernel/backend.js';
import { DEFAULT_DISK_MB, type Limits, limitsSchema, policySchema } from '../kernel/limits.js';
import { headersProblem, networkOptions } from '../kernel/network/options.js';
import { workspaceOption } from '../kernel/workspace/options.js';
import { type Mount, resolveMounts } from './mounts.js';

/** The names that `backend` may be. */
export const BACKEND_NAMES = ['auto', 'wasm', 'native', 'docker', 'local'] as const;

const ownBackend = z.custom<Backend>(
  (given) => isRecord(given) && typeof given.launch === 'function',
);

// These go into the paths of requests to the engine, so only what Docker itself allows may pass.
const dockerName = z
  .string()
  .regex(/^[a-zA-Z\d][\w.-]*$/, 'expected letters, digits, "_", "." and "-"');
const imageName = z
  .string()
  .regex(
    /^[a-zA-Z\d][\w.:@-]*(\/[a-zA-Z\d][\w.:@-]*)*$/,
    'expected a name such as "python:3.12-slim"',
  );

const composeService = optionsObject({
  /** The name of a Compose project that is up. */
  project: dockerName,
  /** The name of its service. Of several replicas, the first is used. */
  service: dockerName,
});

/** A service of a Compose project that is up. */
export type ComposeService = z.input<typeof composeService>;

const containerOption = z.union(
  [
    dockerName,
    z.custom<{ getId(): string }>((given) => isRecord(given) && typeof given.getId === 'function'),
    composeService,
  ],
  'expected a name or id, a started Testcontainers container, or { project, service }',
);

/** A running container: its name or id, one that Testcontainers started, or a Compose service. */
export type ContainerOption = z.input<typeof containerOption>;

const mountOption = z.union(
  [
    z.string(),
    optionsObject({
      /** The path on the host. */
      source: z.string(),
      /** The path that code sees, such as `/mnt/data`. */
      target: z.string(),
    }),
  ],
  'expected a path, or { source, target }',
);

/** Checks `network`, given what checks it where it is a list of hosts. */
export function networkOr<List extends z.ZodType>(list: List) {
  const expected = "expected { allow: [hosts] }, or for docker true or a network's name";
  return z.union([list, z.boolean(), dockerName], expected).optional();
}

const timeZoneName = z
  .string()
  .refine(findTimeZone, 'expected the name of a time zone, such as "Europe/Oslo" or "UTC"')
  .overwrite((name) => findTimeZone(name) ?? name);

const variableValue = z.union(
  [z.string().regex(/^[^\0]*$/), z.number().transform(String), z.boolean().transform(String)],
  'expected text',
);

/** Checks each of a sandbox's options, and fills in their defaults. */
export const sandboxOptions = optionsObject({
  /**
   * Where the code runs. `auto` is `docker` with an `image` or a `container`, else `native` where
   * that works, else `wasm`. It is never `local`, which confines nothing.
   */
  backend: z
    .union(
      [z.enum(BACKEND_NAMES), ownBackend],
      `expected one of ${BACKEND_NAMES.join(', ')}, or a Backend`,
    )
    .default('auto'),
  /**
   * How `native` confines code. `landlock` needs no privilege, but has everything at its real path.
   * Default: `namespaces` where that works, else `landlock`.
   */
  jail: z.enum(JAIL_NAMES).optional(),
  /** Capabilities without which creating the sandbox fails. */
  require: listOf(z.enum(CAPABILITIES)).default([]),
  /** Python packages to install and make importable, such as `pandas` or `numpy<3`. */
  packages: listOf(z.string()).default([]),
  /** An interpreter or an environment's folder, with its packages. For `docker`, one inside. */
  python: z.string().min(1).optional(),
  /**
   * A folder of which each kernel works on a private copy. What git ignores, and `.env` files, stay
   * out. Nothing is written to it until changes are applied.
   */
  workspace: workspaceOption.optional(),
  /** Host files or folders that code can read in place. A bare path appears as `/mnt/<its name>`. */
  mounts: listOf(mountOption).default([]),
  /**
   * The working folder of every kernel, for `local` and `docker`. It is on the host, or with
   * `container` inside that. Default: a temporary one for each.
   */
  workDir: z.string().min(1).optional(),
  /** Run each kernel in a new Docker container from this image. Default: `python:3.12-slim`. */
  image: imageName.optional(),
  /**
   * The hosts that code may reach, as `{ allow }`. Or, for those containers, a whole network such as
   * `bridge`, where `true` is Docker's own. Default: none.
   */
  network: networkOr(networkOptions),
  /** Packages that code may install for itself, or `true` for any. Default: none. */
  installs: z
    .union([z.boolean(), listOf(z.string())], 'expected true, or a list of packages')
    .default(false),
  /**
   * Run in this running container, or Compose service. Code has its network, environment and user.
   */
  container: containerOption.optional(),
  /** Environment variables for Python and the shell. Code can read them, so give it no secret. */
  env: z.record(z.string(), variableValue).optional(),
  /** The time zone of the code's clock, such as `Europe/Oslo`. Default: UTC, or a container's own. */
  timeZone: timeZoneName.optional(),
  /** What each kernel may use. */
  limits: limitsSchema.prefault({}),
  /** Guard rails that keep a model on course. They are no security boundary: the sandbox is. */
  policy: policySchema.prefault({}),
  /** Hears of installs and downloads. Default: they are printed to stderr. */
  onProgress: callbackOf<ProgressListener>().optional(),
  /** Gives up on installing or pulling. It has no effect on a sandbox that has been created. */
  signal: z.instanceof(AbortSignal).optional(),
});

/** The options of `createSandbox`. */
export interface SandboxOptions extends z.input<typeof sandboxOptions> {}

/** {@link SandboxOptions} with the defaults filled in. */
export interface SandboxSettings extends z.output<typeof sandboxOptions> {
  limits: Limits;
  mounts: Mount[];
  /** Where the copies of a `workspace` are, and how much of `limits.diskMb` was added for one. */
  baselines?: { folder: string; roomMb: number } | undefined;
  onProgress: ProgressListener;
}

/** Checks a user's options. */
export function settingsOf(options: SandboxOptions): SandboxSettings {
  const parsed = parseOptions(sandboxOptions, options, 'sandbox');
  const { image, container, limits, onProgress = progressPrinter(process.stderr) } = parsed;
  const implied = image || container ? 'docker' : parsed.jail && 'native';
  const backend = (parsed.backend === 'auto' && implied) || parsed.backend;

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

/** An option that would otherwise be ignored, or fail later. */
function conflictIn(options: z.infer<typeof sandboxOptions>): string | undefined {
  const { backend, workDir, python, image, network, container, mounts } = options;
  const names = Object.keys(options.env ?? {});
  const badName = names.find((name) => !/^[^=\0]+$/.test(name));
  if (badName !== undefined) return `env: ${JSON.stringify(badName)} is no name for a variable`;
  if (names.includes('TZ')) return 'give the zone as `timeZone`, and not as TZ in `env`';
  if (workDir && options.workspace) {
    return 'code works in a `workDir` itself, and in a copy of a `workspace`; give one of them';
  }
  if (workDir && backend !== 'local' && backend !== 'docker') {
    return 'workDir is for the local and docker backends; others take `mounts` and writeFile';
  }
  if (options.jail && backend !== 'native') return '`jail` is for the native backend; leave it out';
  if (python && backend === 'wasm') {
    return 'the wasm backend has a Python of its own; leave `python` out';
  }
  if ((image || container) && backend !== 'docker') {
    return '`image` and `container` are for the docker backend; name that one';
  }
  if (typeof network === 'object') {
    if (backend === 'local') return 'the local backend has your whole network; leave `network` out';
    const problem = headersProblem(network);
    if (problem) return problem;
  } else if (network && backend !== 'docker') {
    return 'a whole `network` is for the docker backend; name that one, or list hosts in `network.allow`';
  }
  if (
    options.installs &&
    (backend === 'docker' || (typeof backend !== 'string' && !backend.installer))
  ) {
    return 'this backend cannot install packages; put them in its image, and leave `installs` out';
  }
  if (container && (image || network !== undefined || mounts.length > 0)) {
    return 'a running container has its own image, network and mounts; leave those out';
  }
  return undefined;
}
