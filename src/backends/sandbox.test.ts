import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE, answerOf } from '../../test/support/backends.js';
import { codewright } from '../../test/support/command.js';
import { readableFolder } from '../../test/support/docker.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { createSandbox, type SandboxOptions } from '../index.js';

afterEach(() => void vi.unstubAllEnvs());

async function create(options?: SandboxOptions) {
  const sandbox = await createSandbox(options);
  onTestFinished(() => sandbox.close());
  return sandbox;
}

describe('auto', () => {
  test.runIf(AVAILABLE.includes('native'))('takes native where it works', async () => {
    expect((await create({ require: ['shell', 'threads'] })).backend).toBe('native');
  });

  const withLandlock = test.runIf(AVAILABLE.includes('landlock'));
  /** A PATH on which bubblewrap fails, as it does in a container. */
  function withoutNamespaces(): string {
    const folder = scratchFolder();
    const script = '#!/bin/sh\necho "bwrap: No permissions" >&2\nexit 1';
    writeFileSync(join(folder, 'bwrap'), script, { mode: 0o755 });
    return `${folder}:${process.env.PATH}`;
  }

  withLandlock('takes Landlock, in silence, with no bubblewrap or no namespaces', async () => {
    const onProgress = vi.fn();
    for (const path of [withoutNamespaces(), scratchFolder()]) {
      vi.stubEnv('PATH', path);
      expect(await create({ onProgress })).toMatchObject({ backend: 'native', jail: 'landlock' });
      await expect(create({ jail: 'namespaces' })).rejects.toThrow(
        /bwrap: No perm|install bubblewrap/,
      );
    }
    expect(onProgress).not.toHaveBeenCalled();
  });

  withLandlock('passes over Landlock rather than move a mount, and says so once', async () => {
    vi.stubEnv('PATH', withoutNamespaces());
    const [source, onProgress] = [readableFolder(), vi.fn()];
    const moved = { mounts: [{ source, target: '/data' }], onProgress };
    for (const sandbox of [await create(moved), await create(moved)]) {
      expect(sandbox).toMatchObject({ backend: 'wasm', jail: undefined, mounts: moved.mounts });
    }
    const notices = onProgress.mock.calls.filter(([{ message }]) => message.includes('native'));
    expect(notices).toMatchObject([
      [
        {
          message: expect.stringMatching(/cannot put .* at \/data.*--jail landlock.*runs on wasm/),
        },
      ],
    ]);

    const inPlace = [{ source, target: source }];
    expect(await create({ mounts: inPlace })).toMatchObject({ jail: 'landlock', mounts: inPlace });
    expect((await create({ ...moved, jail: 'landlock' })).mounts).toEqual(inPlace);
  });

  describe('with neither jail', () => {
    const neither = () => ({ PATH: scratchFolder(), CODEWRIGHT_TEST_LANDLOCK_ABI: '0' });

    test('takes wasm, and never local', async () => {
      for (const [name, value] of Object.entries(neither())) vi.stubEnv(name, value);
      expect((await create({ onProgress() {} })).backend).toBe('wasm');
      await expect(create({ require: ['shell'] })).rejects.toThrow(
        /wasm backend lacks shell.*native backend cannot be used/,
      );
      await expect(create({ python: '/usr/bin/python3' })).rejects.toMatchObject({
        code: 'backend-unavailable',
      });
    });

    const advice = /bubblewrap is not installed, and Landlock .*\. Run `.* bubblewrap`/;

    test.runIf(process.platform === 'linux')(
      'the command says why, and what mends it',
      async () => {
        const run = (...args: string[]) =>
          codewright(args, { env: neither(), input: '1' }).finished;
        expect((await run('exec')).stderr).toMatch(advice);
        expect((await run('exec', '--backend', 'wasm')).stderr).not.toContain('native');

        const { code, stdout } = await run('doctor');
        expect(stdout).toMatch(/! sandbox +wasm.*lacks: shell/s);
        expect([code, stdout]).toEqual([0, expect.stringMatching(advice)]);
      },
    );
  });
});

describe.runIf(AVAILABLE.includes('local'))('local', () => {
  test('warns, and claims no confinement', async () => {
    const { stdout, stderr } = await codewright(['exec', '--backend', 'local'], {
      input: 'print(1)',
    }).finished;
    expect([stdout, stderr]).toEqual(['1\n', expect.stringContaining('confines nothing')]);
    await expect(create({ backend: 'local', require: ['confinement'] })).rejects.toThrow(
      /lacks confinement/,
    );
  });

  test('works in workDir, and neither a reset nor closing removes anything there', async () => {
    const workDir = scratchFolder();
    writeFileSync(join(workDir, 'mine.txt'), 'mine');
    const kernel = await (await create({ backend: 'local', workDir })).open();
    expect(
      (await kernel.run('x = open("copy.txt", "w").write(open("mine.txt").read())')).files,
    ).toMatchObject([{ name: 'copy.txt', size: 4 }]);
    await kernel.reset();
    expect((await kernel.run('import os\nos.pipe()\nx')).error?.name).toBe('NameError');
    expect(await kernel.run('os._exit(1)')).toMatchObject({ state: 'restored', files: [] });
    await kernel.close();
    expect(readdirSync(workDir)).toEqual(['copy.txt', 'mine.txt']);
  });

  test('kernels that share a workDir can be given files at once', async () => {
    const workDir = scratchFolder();
    const sandbox = await create({ backend: 'local', workDir });
    const [one, other] = await Promise.all([sandbox.open(), sandbox.open()]);
    const [a, b] = [Buffer.alloc(3 << 20, 'a'), Buffer.alloc(3 << 20, 'b')];
    await Promise.all([one.writeFile('a', a), other.writeFile('b', b)]);
    expect(readdirSync(workDir)).toEqual(['a', 'b']);
    expect([a.equals(await one.readFile('a')), b.equals(await one.readFile('b'))]).toEqual([
      true,
      true,
    ]);
  });

  test('removes a temporary folder of its own', async () => {
    const kernel = await (await create({ backend: 'local' })).open();
    const folder = String(await answerOf(kernel, 'import os\nfinal_answer(os.getcwd())'));
    await kernel.close();
    expect(existsSync(folder)).toBe(false);
  });
});

test.each<[SandboxOptions, RegExp]>([
  [{ workDir: '.' }, /workDir is for the local and docker backends/],
  [{ backend: 'wasm', python: 'python3' }, /leave `python` out/],
  [{ backend: 'local', python: '/no/such/python' }, /was not found/],
  [{ backend: 'local', python: '/bin/echo' }, /is not Python/],
  [{ backend: 'local', mounts: ['.'] }, /Leave `mounts` out/],
  [{ backend: 'wasm', jail: 'landlock' }, /`jail` is for the native backend/],
  [{ mounts: [{ source: '/tmp', target: '/tmp' }] }, /no place for it/],
  [{ mounts: [{ source: '/proc/sys', target: '/proc/sys' }] }, /no place for it/],
  [{ mounts: [''] }, /the path is empty/],
  [{ mounts: ['/no/such/folder'] }, /no such file or folder/],
  [{ mounts: [{ source: '.', target: '/usr/../proc' }] }, /no place for it/],
  [{ mounts: ['src', { source: '.', target: '/mnt' }] }, /is taken/],
])('%j is refused', async (options, message) => {
  await expect(create(options)).rejects.toThrow(message);
});
