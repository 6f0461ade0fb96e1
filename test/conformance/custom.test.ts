import { spawn } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  type Backend,
  createSandbox,
  type Kernel,
  type KernelOptions,
  type Sandbox,
  type SandboxOptions,
  startRunner,
} from '../../src/index.js';
import { AVAILABLE, answerOf, type Bench } from '../support/backends.js';
import { scratchFolder } from '../support/scratch.js';
import { cells } from './suite/cells.js';
import { files } from './suite/files.js';
import { policy } from './suite/policy.js';
import { recovery } from './suite/recovery.js';
import { scriptCells } from './suite/script-cells.js';
import { snapshots } from './suite/snapshots.js';
import { tools } from './suite/tools.js';
import { values } from './suite/values.js';

// The example needs bubblewrap, as the native backend does.
describe.runIf(AVAILABLE.includes('native'))('examples/custom-backend.js', () => {
  let backend: Backend;
  let sandbox: Sandbox;
  beforeAll(async () => {
    ({ backend } = await import('../../examples/custom-backend.js'));
    // A reset in place is quicker than a new jail. The tests below have the example as it is.
    const limits = { memoryMb: 256, diskMb: 16 };
    sandbox = await createSandbox({ backend: { ...backend, resetsInPlace: true }, limits });
  });
  afterAll(() => sandbox.close());

  async function open(options?: KernelOptions, own?: SandboxOptions): Promise<Kernel> {
    const source = own && (await createSandbox({ backend, ...own }));
    onTestFinished(() => source?.close());
    const kernel = await (source ?? sandbox).open(options);
    onTestFinished(() => kernel.close());
    return kernel;
  }

  function sharing(options: KernelOptions) {
    let shared: Kernel | undefined;
    return async () => {
      await shared?.reset();
      shared ??= await sandbox.open(options);
      return shared;
    };
  }

  // Like `local`, it has no mounts and no limit on its files, so the same cases apply.
  const bench: Bench = {
    backend: 'local',
    confines: false,
    sandbox: () => sandbox,
    fresh: sharing({}),
    sharing,
    open,
  };
  const parts = { cells, values, tools, files, policy, recovery, snapshots, scriptCells };
  for (const [title, define] of Object.entries(parts)) describe(title, () => define(bench));

  test("its kernels see none of the host's files, and have the limit that it claims", async () => {
    const kernel = await open({}, { limits: { memoryMb: 256 } });
    const code = `import os\nfinal_answer(os.path.exists(${JSON.stringify(scratchFolder())}))`;
    expect(await answerOf(kernel, code)).toBe(false);
    expect((await kernel.run('bytearray(2 ** 30)')).status).toBe('out-of-memory');
    await kernel.reset();
    expect((await kernel.run('os')).error?.name).toBe('NameError');
  });

  const starting = (start: Parameters<typeof startRunner>[1], python = '/usr/bin/python3') => ({
    backend: {
      ...backend,
      launch: (request) => startRunner(request, start, { python }),
    } satisfies Backend,
  });

  test('a runner can be given as streams, and ends with its sandbox', async () => {
    const exits: Promise<unknown>[] = [];
    const streams = starting(async ([program, ...args]) => {
      const child = spawn(program, args, { env: {} });
      exits.push(new Promise((resolve) => child.on('exit', resolve)));
      return { stdin: child.stdin, stdout: child.stdout };
    });
    const kernel = await open({}, streams);
    expect((await kernel.run('6 * 7')).value).toBe('42');
    await kernel.close();
    expect(await Promise.all(exits)).toEqual([0]);
  });

  test('a runner that cannot start says why', async () => {
    const plain = starting(([program, ...args]) => spawn(program, args), '/no/python');
    await expect(open({}, plain)).rejects.toThrow(/\/no\/python.*No such file/);
    await expect(
      open(
        {},
        starting(() => spawn('/no/jail')),
      ),
    ).rejects.toThrow('ENOENT');
    await expect(
      open(
        {},
        starting(async () => spawn('/no/jail')),
      ),
    ).rejects.toThrow('ENOENT');
    const deaf = starting(() => spawn('true', { stdio: 'ignore' }));
    await expect(open({}, deaf)).rejects.toThrow('must be pipes');
  });

  test('it is held to `require`, and refuses the options of the built-in backends', async () => {
    for (const [options, code, message] of [
      [{ require: ['disk-limit'] }, 'backend-unavailable', 'jail backend lacks disk-limit'],
      [{ packages: ['numpy'] }, 'backend-unsupported', '`packages` is for the built-in'],
      [{ mounts: [scratchFolder()] }, 'backend-unsupported', '`mounts` is for the built-in'],
      [{ python: 'python3' }, 'backend-unsupported', '`python` is for the built-in'],
      [{ backend: { ...backend, name: '' } }, 'invalid-option', 'backend.name'],
    ] as const) {
      const refusal = { code, message: expect.stringContaining(message) };
      await expect(createSandbox({ backend, ...options })).rejects.toMatchObject(refusal);
    }
  });

  test('it is closed once, with its sandbox', async () => {
    let closings = 0;
    const close = async () => {
      closings += 1;
    };
    const own = await createSandbox({ backend: { ...backend, close } });
    await Promise.all([own.close(), own.close()]);
    expect(closings).toBe(1);
  });
});
