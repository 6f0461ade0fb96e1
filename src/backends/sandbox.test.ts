import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE, answerOf } from '../../test/support/backends.js';
import { codewright } from '../../test/support/command.js';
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

  test('takes wasm with no bubblewrap, and never local', async () => {
    vi.stubEnv('PATH', scratchFolder());
    expect((await create()).backend).toBe('wasm');
    await expect(create({ require: ['shell'] })).rejects.toThrow(
      /wasm backend lacks shell.*native backend cannot be used/,
    );
    await expect(create({ python: '/usr/bin/python3' })).rejects.toMatchObject({
      code: 'backend-unavailable',
    });
  });

  test.runIf(AVAILABLE.includes('native'))(
    'takes wasm when the self-test fails, and doctor says why',
    async () => {
      const folder = scratchFolder();
      writeFileSync(join(folder, 'bwrap'), '#!/bin/sh\necho "bwrap: No permissions" >&2\nexit 1', {
        mode: 0o755,
      });
      const { code, stdout } = await codewright(['doctor'], {
        env: { PATH: `${folder}:${process.env.PATH}` },
      }).finished;
      expect(stdout).toMatch(/! sandbox +wasm.*lacks: shell.*bwrap: No permissions/s);
      expect(code).toBe(0);
    },
  );

  test.runIf(process.platform === 'linux')(
    'doctor gives the command that installs bubblewrap',
    async () => {
      const { stdout } = await codewright(['doctor'], { env: { PATH: scratchFolder() } }).finished;
      expect(stdout).toMatch(/bubblewrap is not installed\. Run `sudo .* bubblewrap`/);
    },
  );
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
  [{ mounts: [''] }, /the path is empty/],
  [{ mounts: ['/no/such/folder'] }, /no such file or folder/],
  [{ mounts: [{ source: '.', target: '/usr/../proc' }] }, /no place for it/],
  [{ mounts: ['src', { source: '.', target: '/mnt' }] }, /is taken/],
])('%j is refused', async (options, message) => {
  await expect(create(options)).rejects.toThrow(message);
});
