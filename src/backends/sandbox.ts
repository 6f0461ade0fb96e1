import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { callback, optionsObject, parseOptions } from '../core/options.js';
import { abortable } from '../core/timing.js';
import type { Backend, Capability } from '../kernel/backend.js';
import type { ApprovalHandler } from '../kernel/call-handler.js';
import type { Kernel, RunKernel } from '../kernel/kernel.js';
import type { Limits, Policy } from '../kernel/limits.js';
import { QueuedKernel, type QueuedKernelOptions } from '../kernel/queued-kernel.js';
import { type ChunkStore, MemoryChunks } from '../kernel/state/chunks.js';
import { type KernelState, unpackSnapshot } from '../kernel/state/kernel-state.js';
import { type AnyTool, isPythonTool } from '../tools/tool.js';
import { openToolbox } from '../tools/toolbox.js';
import { checkBackend } from './custom.js';
import type { Mount } from './mounts.js';
import { type SandboxOptions, type SandboxSettings, settingsOf } from './options.js';

/** The options of {@link Sandbox.open}. */
export interface KernelOptions {
  /** Each becomes a Python function in the kernel. */
  tools?: readonly AnyTool[];
  /** Decides calls to `needsApproval` tools. Without it they are denied. */
  onApproval?: ApprovalHandler;
  /** Seeds `random`, NumPy's global generator and `Math.random`. A whole number under 2 ** 32. */
  seed?: number;
  /** The `data` of a snapshot. The kernel begins with its variables and files. */
  from?: Uint8Array;
  /** Gives up on opening. It has no effect on a kernel that is open. */
  signal?: AbortSignal;
}

/** The options of {@link Sandbox.openForRun}. */
export interface RunKernelOptions extends Omit<KernelOptions, 'from'> {
  /** Where its states go. With this, the caller must save the kernel after every cell. */
  chunks?: ChunkStore | undefined;
  /** A state in `chunks` to begin from. */
  from?: KernelState | undefined;
}

/** A source of confined kernels, which share its settings and nothing else. */
export interface Sandbox {
  /** The backend in use: one of ours, or the `name` of your own. */
  readonly backend: 'wasm' | 'native' | 'docker' | 'local' | (string & {});
  /** What this backend offers and enforces on this machine. */
  readonly capabilities: readonly Capability[];
  readonly pythonVersion: string;
  /** Packages that can be imported, besides the standard library. */
  readonly packages: readonly string[];
  readonly mounts: readonly Readonly<Mount>[];
  /** The folder of the user's that its kernels work in, if there is one. */
  readonly workDir: string | undefined;
  readonly limits: Readonly<Limits>;
  readonly policy: Readonly<Policy>;
  open(options?: KernelOptions): Promise<Kernel>;
  /** Opens a kernel whose state the caller keeps, as an agent's run does. */
  openForRun(options: RunKernelOptions): Promise<RunKernel>;
  /** Closes its kernels too. Closing twice is fine. */
  close(): Promise<void>;
}

const kernelOptions = optionsObject({
  tools: z.array(z.unknown()).optional(),
  onApproval: callback.optional(),
  seed: z.uint32().optional(),
  from: z.instanceof(Uint8Array, { error: 'expected the `data` of a snapshot' }).optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

/** Chooses a backend, and installs any packages that are not yet cached. */
export async function createSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const settings = settingsOf(options);
  const [backend, { quickJs }] = await Promise.all([
    chooseBackend(settings),
    import('./quickjs/backend.js'),
  ]);
  const kernels = new Set<Kernel>();
  let closed: Promise<void> | undefined;

  async function open(
    given: Omit<KernelOptions, 'from'>,
    origin: Pick<QueuedKernelOptions, 'chunks' | 'from' | 'isDurable'>,
  ): Promise<QueuedKernel> {
    const toolbox = await openToolbox(given.tools ?? []);
    if (closed) throw new CodewrightError('closed', 'This sandbox is closed. Create another.');

    const { tools, onApproval } = given;
    const kernel: QueuedKernel = new QueuedKernel({
      ...origin,
      backend,
      scriptBackend: quickJs,
      settings,
      toolbox,
      pythonTools: tools?.filter(isPythonTool) ?? [],
      onApproval,
      seed: given.seed,
      openTwin: (chunks, from) => open({ tools, onApproval }, { chunks, from, isDurable: false }),
      onClosed: () => kernels.delete(kernel),
    });
    kernels.add(kernel);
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
    capabilities: backend.capabilities,
    pythonVersion: backend.pythonVersion,
    packages: backend.packages ?? [],
    mounts: settings.mounts,
    workDir: settings.workDir,
    limits: settings.limits,
    policy: settings.policy,

    async open(given = {}) {
      parseOptions(kernelOptions, given, 'sandbox.open');
      const { chunks = new MemoryChunks(), state } = given.from ? unpackSnapshot(given.from) : {};
      return open(given, { chunks, from: state, isDurable: false });
    },

    openForRun: ({ chunks, from, ...given }) =>
      open(given, { chunks: chunks ?? new MemoryChunks(), from, isDurable: chunks !== undefined }),

    close() {
      closed ??= Promise.all([...kernels].map((kernel) => kernel.close())).then(() =>
        backend.close?.(),
      );
      return closed;
    },
  };
}

/** Tells a sandbox to share from the options for a new one. */
export function isSandbox(given: Sandbox | SandboxOptions | undefined): given is Sandbox {
  return given !== undefined && 'open' in given;
}

// Each is loaded only when it is used.
const CREATE = {
  wasm: async (settings: SandboxSettings) =>
    (await import('./wasm/backend.js')).createWasmBackend(settings),
  native: async (settings: SandboxSettings) =>
    (await import('./native/backend.js')).createNativeBackend(settings),
  docker: async (settings: SandboxSettings) =>
    (await import('./docker/backend.js')).createDockerBackend(settings),
  local: async (settings: SandboxSettings) =>
    (await import('./local/backend.js')).createLocalBackend(settings),
};

/** The backend that was named, or else `native` if it passes its self-test, or else `wasm`. */
async function chooseBackend(settings: SandboxSettings): Promise<Backend> {
  if (typeof settings.backend !== 'string') {
    checkBackend(settings.backend, settings);
    return settings.backend;
  }
  if (settings.backend !== 'auto') return CREATE[settings.backend](settings);
  try {
    return await CREATE.native(settings);
  } catch (nativeFailure) {
    // A Python that the user named is never quietly swapped for another.
    if (!isUnavailable(nativeFailure) || settings.python !== undefined) throw nativeFailure;

    return CREATE.wasm(settings).catch((cause: unknown) => {
      if (!isUnavailable(cause)) throw cause;
      throw new CodewrightError(cause.code, `${cause.message} ${nativeFailure.message}`, { cause });
    });
  }
}

function isUnavailable(error: unknown): error is CodewrightError {
  return error instanceof CodewrightError && error.code === 'backend-unavailable';
}
