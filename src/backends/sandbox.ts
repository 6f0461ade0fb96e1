import { isUint8Array } from 'node:util/types';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { callbackOf, optionsObject, parseOptions } from '../core/options.js';
import { abortable } from '../core/timing.js';
import type { Backend, Capability, JailName } from '../kernel/backend.js';
import type { ApprovalHandler } from '../kernel/call-handler.js';
import { type Door, type Doors, joinDoors } from '../kernel/doors.js';
import type { Kernel, RunKernel } from '../kernel/kernel.js';
import type { Limits, Policy } from '../kernel/limits.js';
import { entriesOf, type ListedHost } from '../kernel/network/options.js';
import { QueuedKernel, type QueuedKernelOptions } from '../kernel/queued-kernel.js';
import { type ChunkStore, hashOf, MemoryChunks } from '../kernel/state/chunks.js';
import { type KernelState, readState, unpackSnapshot } from '../kernel/state/kernel-state.js';
import { workspaceSettingsOf } from '../kernel/workspace/options.js';
import type { Workspace } from '../kernel/workspace/workspace.js';
import { isPythonTool, type Tool } from '../tools/tool.js';
import { nameTools, openToolbox } from '../tools/toolbox.js';
import { listTools, toolsOption } from '../tools/tools-option.js';
import { checkBackend } from './custom.js';
import type { Mount } from './mounts.js';
import { type SandboxOptions, type SandboxSettings, settingsOf } from './options.js';

/** Checks the options of {@link Sandbox.open}. */
export const kernelOptions = optionsObject({
  /** Each becomes a Python function in the kernel. */
  tools: toolsOption().optional(),
  /** Decides calls to `needsApproval` tools. Without it they are denied. */
  onApproval: callbackOf<ApprovalHandler>().optional(),
  /** Seeds `random`, NumPy's global generator and `Math.random`. A whole number under 2 ** 32. */
  seed: z.uint32().optional(),
  /** The `data` of a snapshot. The kernel begins with its variables and files. */
  from: z.custom<Uint8Array>(isUint8Array, 'expected the `data` of a snapshot').optional(),
  /** Gives it neither the sandbox's listed hosts, nor its `installs`, nor its `workspace`. */
  sealed: z.boolean().optional(),
  /** Gives up on opening. It has no effect on a kernel that is open. */
  signal: z.instanceof(AbortSignal).optional(),
});

/** The options of {@link Sandbox.open}. */
export interface KernelOptions extends z.input<typeof kernelOptions> {}

/** The options of {@link Sandbox.openForRun}. */
export interface RunKernelOptions extends Omit<KernelOptions, 'from'> {
  /** Where its states go. With this, the caller must save the kernel after every cell. */
  chunks?: ChunkStore | undefined;
  /** A state in `chunks` to begin from. */
  from?: KernelState | undefined;
  /** Kernels of one run get the same paths if they can, so that a cell can be retraced. */
  runId?: string | undefined;
}

/** A source of confined kernels, which share its settings and nothing else. */
export interface Sandbox {
  /** The backend in use: one of ours, or the `name` of your own. */
  readonly backend: 'wasm' | 'native' | 'docker' | 'local' | (string & {});
  /** On `native`, the jail in use. */
  readonly jail: JailName | undefined;
  /** What this backend offers and enforces on this machine. */
  readonly capabilities: readonly Capability[];
  readonly pythonVersion: string;
  /** Packages that can be imported, besides the standard library. */
  readonly packages: readonly string[];
  /** Those that they have brought with them, as pandas does numpy. */
  readonly dependencies: readonly string[];
  /** Each `target` is where code really finds it. */
  readonly mounts: readonly Readonly<Mount>[];
  /** The folder of the user's that its kernels work in, if there is one. */
  readonly workDir: string | undefined;
  /** The real path of the folder that its kernels get a copy of, if there is one. */
  readonly workspace: string | undefined;
  /** The zone of its kernels' clocks. */
  readonly timeZone: string;
  readonly limits: Readonly<Limits>;
  readonly policy: Readonly<Policy>;
  /** Those that code may reach through the host. */
  readonly hosts: readonly ListedHost[];
  /** The packages that code may install, or whether it may install any. */
  readonly installs: boolean | readonly string[];
  /** The tools that stand for its requests and installs. Every kernel has them, undeclared. */
  readonly doorTools: readonly Tool[];
  open(options?: KernelOptions): Promise<Kernel>;
  /** Opens a kernel whose state the caller keeps, as an agent's run does. */
  openForRun(options: RunKernelOptions): Promise<RunKernel>;
  /** Closes its kernels too. Closing twice is fine. */
  close(): Promise<void>;
}

/** Chooses a backend, and installs any packages that are not yet cached. */
export async function createSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const settings = settingsOf(options);
  const workspace = await openWorkspace(settings);
  const [backend, { quickJs }] = await Promise.all([
    chooseBackend(withRoomFor(workspace, settings)).catch(async (error: unknown) => {
      await workspace?.close();
      throw error;
    }),
    import('./quickjs/backend.js'),
  ]);
  const timeZone = settings.timeZone ?? backend.timeZone ?? 'UTC';
  const mounts = backend.mounts ?? settings.mounts;
  const doors = await openDoors(settings, backend).catch(async (error: unknown) => {
    await backend.close?.();
    throw error;
  });
  const kernels = new Set<Kernel>();
  let closed: Promise<void> | undefined;

  async function open(
    given: Omit<KernelOptions, 'from'>,
    origin: Pick<QueuedKernelOptions, 'chunks' | 'from' | 'isDurable' | 'folderId' | 'workspace'>,
  ): Promise<QueuedKernel> {
    const tools = listTools(given.tools);
    if (doors) nameTools([...tools, ...doors.tools]);
    const toolbox = await openToolbox(tools);
    const manifest = origin.from && (await readState(origin.chunks, origin.from));
    if (closed) throw new CodewrightError('closed', 'This sandbox is closed. Create another.');

    const { onApproval, sealed } = given;
    const copy = sealed ? undefined : (origin.workspace ?? workspace?.copy(settings.limits.diskMb));
    const kernel: QueuedKernel = new QueuedKernel({
      ...origin,
      manifest,
      workspace: copy,
      backend,
      scriptBackend: quickJs,
      settings: { ...settings, timeZone, mounts },
      toolbox,
      doors: given.sealed ? undefined : doors,
      pythonTools: tools.filter(isPythonTool),
      onApproval,
      seed: given.seed,
      openTwin: (chunks, from) =>
        open(
          { tools, onApproval, sealed },
          { chunks, from, isDurable: false, workspace: copy?.twin() },
        ),
      onClosed: () => {
        if (kernels.delete(kernel)) kernelCount -= 1;
      },
    });
    kernels.add(kernel);
    kernelCount += 1;
    try {
      await abortable(kernel.start(), given.signal);
      return kernel;
    } catch (error) {
      await kernel.close();
      throw error;
    }
  }

  return {
    backend: backend.name,
    jail: backend.jail,
    capabilities: backend.capabilities,
    pythonVersion: backend.pythonVersion,
    packages: backend.packages ?? [],
    dependencies: backend.dependencies?.filter((name) => !backend.packages?.includes(name)) ?? [],
    mounts,
    workDir: settings.workDir,
    workspace: workspace?.path,
    timeZone,
    limits: settings.limits,
    policy: settings.policy,
    hosts: typeof settings.network === 'object' ? entriesOf(settings.network) : [],
    installs: settings.installs,
    doorTools: doors?.tools ?? [],

    async open(given = {}) {
      parseOptions(kernelOptions, given, 'sandbox.open');
      const { chunks = new MemoryChunks(), state } = given.from ? unpackSnapshot(given.from) : {};
      return open(given, { chunks, from: state, isDurable: false });
    },

    openForRun: ({ chunks, from, runId, ...given }) =>
      open(given, {
        chunks: chunks ?? new MemoryChunks(),
        from,
        isDurable: chunks !== undefined,
        folderId: runId && hashOf(Buffer.from(runId)).slice(0, 12),
      }),

    close() {
      closed ??= Promise.all([...kernels].map((kernel) => kernel.close()))
        .then(() => {
          doors?.close();
          return backend.close?.();
        })
        .finally(() => workspace?.close());
      return closed;
    },
  };
}

let kernelCount = 0;

/** How many kernels all of this process's sandboxes have. */
export function openKernels(): number {
  return kernelCount;
}

async function openWorkspace({ workspace, onProgress }: SandboxSettings) {
  if (workspace === undefined) return undefined;
  const { Workspace } = await import('../kernel/workspace/workspace.js');
  return Workspace.open(workspaceSettingsOf(workspace), onProgress);
}

/** `limits.diskMb` is for what code writes, so a backend is to have room for a copy beside that. */
function withRoomFor(workspace: Workspace | undefined, settings: SandboxSettings): SandboxSettings {
  if (!workspace) return settings;
  const { limits, backend, container } = settings;
  const roomMb = workspace.sizeMb;
  // A container's files count as its memory.
  const memoryMb = limits.memoryMb + (backend === 'docker' && !container ? roomMb : 0);
  return {
    ...settings,
    limits: { ...limits, memoryMb, diskMb: limits.diskMb + roomMb },
    baselines: { folder: workspace.baselines, roomMb },
  };
}

/** Undefined if all are shut. */
async function openDoors(settings: SandboxSettings, backend: Backend): Promise<Doors | undefined> {
  const { network, installs, onProgress } = settings;
  const doors: Door[] = [];
  if (typeof network === 'object') {
    const { openNetworkDoor } = await import('../kernel/network/door.js');
    doors.push(openNetworkDoor(network, Boolean(backend.hasOwnLoopback)));
  }
  if (installs && backend.installer) {
    const { openInstallsDoor } = await import('./packages/installs-door.js');
    doors.push(openInstallsDoor(installs, backend.installer, onProgress));
  }
  return doors.length > 0 ? joinDoors(doors) : undefined;
}

/** Tells a sandbox to share from the options for a new one. */
export function isSandbox(given: Sandbox | SandboxOptions | undefined): given is Sandbox {
  return given !== undefined && 'open' in given;
}

// Each is loaded only when it is used.
const LOAD = {
  wasm: async () => (await import('./wasm/backend.js')).createWasmBackend,
  native: async () => (await import('./native/backend.js')).createNativeBackend,
  docker: async () => (await import('./docker/backend.js')).createDockerBackend,
  local: async () => (await import('./local/backend.js')).createLocalBackend,
};

const noticesGiven = new Set<string>();

/** The backend that was named, or else `native` if it passes its self-test, or else `wasm`. */
async function chooseBackend(settings: SandboxSettings): Promise<Backend> {
  if (typeof settings.backend !== 'string') {
    checkBackend(settings.backend, settings);
    return settings.backend;
  }

  const create = async (name: keyof typeof LOAD) => (await LOAD[name]())(settings);
  if (settings.backend !== 'auto') return create(settings.backend);
  try {
    return await create('native');
  } catch (nativeFailure) {
    // A Python that the user named is never quietly swapped for another.
    if (!isUnavailable(nativeFailure) || settings.python !== undefined) throw nativeFailure;

    const wasm = await create('wasm').catch((cause: unknown) => {
      if (!isUnavailable(cause)) throw cause;
      throw new CodewrightError(cause.code, `${cause.message} ${nativeFailure.message}`, { cause });
    });
    const message = `${nativeFailure.message} Until then, code runs on wasm, with no shell or threads. \`--backend wasm\` chooses that, without this notice.`;
    if (!noticesGiven.has(message)) settings.onProgress({ type: 'notice', message });
    noticesGiven.add(message);
    return wasm;
  }
}

function isUnavailable(error: unknown): error is CodewrightError {
  return error instanceof CodewrightError && error.code === 'backend-unavailable';
}
