import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import {
  type CellOptions,
  createSandbox,
  type Kernel,
  type KernelOptions,
  type Sandbox,
  type SandboxOptions,
} from '../../src/index.js';
import { HAS_DOCKER, testImage } from './docker-setting.js';
import { RUNS_ALL } from './slow-suites.js';

/** Each also has a file in test/conformance. `native` is in namespaces, and `landlock` is its other jail. */
const BACKENDS = ['wasm', 'native', 'landlock', 'docker', 'local'] as const;
type BackendName = (typeof BACKENDS)[number];

/** What to create a sandbox on this backend with. */
export function optionsFor(backend: BackendName): SandboxOptions {
  if (backend === 'native') return { backend, jail: 'namespaces' };
  if (backend === 'landlock') return { backend: 'native', jail: 'landlock' };
  return backend === 'docker' ? { backend, image: testImage() } : { backend };
}

/** The backends that can run here. In CI all must, so there a missing one fails its tests. */
export const AVAILABLE: BackendName[] = [];
for (const backend of BACKENDS) {
  const works = () =>
    createSandbox(optionsFor(backend)).then(
      (sandbox) => sandbox.close().then(() => true),
      () => false,
    );
  const isThere = async () => (backend === 'docker' ? HAS_DOCKER : works());
  if (process.env.CI || backend === 'wasm' || (await isThere())) AVAILABLE.push(backend);
}

/** The jails of `native` that can run here. */
export const JAILS = AVAILABLE.flatMap((backend) =>
  backend === 'native' || backend === 'landlock' ? (optionsFor(backend).jail ?? []) : [],
);

export interface Bench {
  backend: BackendName;
  /** Whether this backend confines code and limits its memory and files. */
  confines: boolean;
  sandbox(): Sandbox;
  /** A kernel with no tools, which the tests of a file share. It is reset for each. */
  fresh(): Promise<Kernel>;
  /** Gives a `fresh` of its own, whose kernel has these options. */
  sharing(options: KernelOptions): () => Promise<Kernel>;
  /** A new kernel, closed when the test ends. */
  open(options?: KernelOptions, sandboxOptions?: SandboxOptions): Promise<Kernel>;
}

export function forEachBackend(title: string, define: (bench: Bench) => void): void {
  for (const backend of BACKENDS) onBackend(backend, title, define);
}

export function onBackend(backend: BackendName, title: string, define: (bench: Bench) => void) {
  const isWanted = RUNS_ALL || (backend !== 'landlock' && backend !== 'local');
  describe.runIf(isWanted && AVAILABLE.includes(backend))(`${title} on ${backend}`, () => {
    let sandbox: Sandbox;
    beforeAll(async () => {
      sandbox = await createSandbox({
        ...optionsFor(backend),
        limits: { memoryMb: 256, diskMb: 16 },
      });
    });
    afterAll(() => sandbox.close());

    function sharing(options: KernelOptions) {
      let shared: Kernel | undefined;
      return async () => {
        await shared?.reset();
        shared ??= await sandbox.open(options);
        return shared;
      };
    }

    define({
      backend,
      confines: backend !== 'local',
      sandbox: () => sandbox,
      fresh: sharing({}),
      sharing,
      async open(options, sandboxOptions) {
        const own =
          sandboxOptions && (await createSandbox({ ...sandboxOptions, ...optionsFor(backend) }));
        const kernel = await (own ?? sandbox).open(options);
        onTestFinished(() => (own ?? kernel).close());
        return kernel;
      },
    });
  });
}

/** What a cell that must succeed gives to `final_answer`. */
export async function answerOf(kernel: Kernel, code: string, options?: CellOptions) {
  const cell = await kernel.run(code, options);
  expect(cell.error?.traceback).toBeUndefined();
  expect(cell.answer).toBeDefined();
  return cell.answer?.value;
}
