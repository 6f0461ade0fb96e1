import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE, answerOf } from '../../../test/support/backends.js';
import { containersWith, engine, readableFolder } from '../../../test/support/docker.js';
import { testImage } from '../../../test/support/docker-setting.js';
import { skipWithout } from '../../../test/support/package-index.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import type { Progress } from '../../core/progress.js';
import { createSandbox, type SandboxOptions } from '../../index.js';
import { connectToEngine } from './engine.js';
import { removeAbandoned } from './own-containers.js';

async function create(options: SandboxOptions = {}) {
  const sandbox = await createSandbox({ image: testImage(), onProgress() {}, ...options });
  onTestFinished(() => sandbox.close());
  return sandbox;
}

/** The test image, after a shell command and with Dockerfile instructions. */
async function derivedImage(
  command: string,
  changes = ['LABEL derived=yes'],
  repo = 'codewright-test',
) {
  const docker = engine();
  const container = await docker.createContainer({
    Image: testImage(),
    Cmd: ['sh', '-c', command],
    HostConfig: { NetworkMode: 'none' },
  });
  await container.start();
  expect((await container.wait()).StatusCode).toBe(0);
  const tag = randomUUID();
  await container.commit({ repo, tag, changes: changes.join('\n') });
  await container.remove();

  const name = `${repo}:${tag}`;
  onTestFinished(() => docker.getImage(name).remove({ force: true }));
  return name;
}

describe.runIf(AVAILABLE.includes('docker'))('a container for each kernel', () => {
  test('is sealed by default, as seen from inside and by the engine', async () => {
    const folder = readableFolder();
    const limits = { memoryMb: 128, cpus: 0.5, processes: 20 };
    const sandbox = await create({ mounts: [folder], limits });
    expect(sandbox).toMatchObject({ backend: 'docker', limits: { diskMb: 64 } });
    expect(sandbox.capabilities).not.toContain('network');

    const code = `import os
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
final_answer([os.getuid() != 0, status["CapBnd"], status["NoNewPrivs"], "lo" in os.listdir("/sys/class/net"),
              "eth0" in os.listdir("/sys/class/net"), bool(os.statvfs("/").f_flag & os.ST_RDONLY), os.getcwd()])`;
    const seen = await answerOf(await sandbox.open(), code);
    expect(seen).toEqual([true, '0000000000000000', '1', true, false, true, '/work']);

    const [container] = await containersWith(folder);
    const { HostConfig } = await engine().getContainer(String(container?.Id)).inspect();
    expect(HostConfig).toMatchObject({
      NetworkMode: 'none',
      Memory: 128 * 2 ** 20,
      NanoCpus: 5e8,
      LogConfig: { Type: 'none' },
    });
  });

  test('holds its limits in 128 MB, and a stop leaves the variables', async () => {
    const limits = { memoryMb: 128, cpus: 0.4, processes: 20 };
    const kernel = await (await create({ limits })).open();
    await kernel.run('import mmap, os, time\nkept = 1');
    expect((await kernel.run('len(b"x" * (80 << 20))')).status).toBe('ok');

    const undone = { status: 'out-of-memory', state: 'restored' };
    expect(await kernel.run('b"x" * (200 << 20)')).toMatchObject(undone);
    const pastTheRlimit = 'm = mmap.mmap(-1, 400 << 20)\nwhile True: m.write(b"x" * (1 << 20))';
    expect(await kernel.run(pastTheRlimit)).toMatchObject(undone);
    expect((await kernel.run('os.kill(os.getpid(), 9)')).status).toBe('crashed');

    const forks = await kernel.run(`count = 0
try:
    while count < 500:
        if os.fork() == 0: time.sleep(600)
        count += 1
except BlockingIOError: print(count)
os._exit(1)`);
    expect(Math.abs(Number(forks.stdout) - 20)).toBeLessThanOrEqual(1);
    const bomb = await kernel.run(':(){ :|:& };: 2>/dev/null; while :; do :; done', {
      language: 'bash',
      timeoutMs: 1000,
    });
    expect(bomb).toMatchObject({ status: 'timeout', state: 'restored' });

    expect((await kernel.run('kept')).value).toBe('1');
  });

  test('a container that is removed from outside gives a crash, and the kernel goes on', async () => {
    const folder = readableFolder();
    const kernel = await (await create({ mounts: [folder] })).open();
    const [container] = await containersWith(folder);
    const cell = await kernel.run('print()\nwhile True: pass', {
      onOutput: () => void engine().getContainer(String(container?.Id)).kill(),
    });
    expect(cell).toMatchObject({ status: 'crashed', state: 'lost' });
    expect((await kernel.run('1')).value).toBe('1');
    expect(await containersWith(folder)).toHaveLength(1);
  });

  test('workDir is a folder of the host, which reset and close leave alone', async () => {
    const workDir = scratchFolder();
    writeFileSync(join(workDir, 'json.py'), 'raise SystemExit("not the runner\'s json")');
    const sandbox = await create({ workDir });
    expect(sandbox.capabilities).not.toContain('disk-limit');

    const kernel = await sandbox.open();
    const cell = await kernel.run('wc -l json.py > count', { language: 'bash' });
    expect(cell.files).toMatchObject([{ name: 'count' }]);
    await kernel.reset();
    await sandbox.close();
    expect(readFileSync(join(workDir, 'count'), 'utf8')).toBe('0 json.py\n');
    expect(statSync(join(workDir, 'count')).uid).not.toBe(0);
  });

  test('the network can be opted in to', async () => {
    const server = createServer((_, response) => response.end('reached'));
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');

    const sandbox = await create({ network: 'host' });
    expect(sandbox.capabilities).toContain('network');
    const url = `http://127.0.0.1:${Object(server.address()).port}`;
    const code = `from urllib.request import urlopen\nfinal_answer(urlopen("${url}").read().decode())`;
    expect(await answerOf(await sandbox.open(), code)).toBe('reached');
  });

  test("an image's packages, variables and user are kept, and its entry point is not run", async () => {
    const image = await derivedImage(
      'mkdir -p /site/Tea_Pot-1.2.dist-info && echo "cups = 3" > /site/tea_pot.py && rm /usr/bin/bash',
      ['ENV PYTHONPATH=/site', 'USER 4321', 'ENTRYPOINT ["sleep"]', 'CMD ["600"]'],
    );
    const sandbox = await create({ image, packages: ['tea-pot>=1'] });
    expect(sandbox.packages).toContain('tea-pot');
    const kernel = await sandbox.open();
    expect((await kernel.run('import os, tea_pot\ntea_pot.cups, os.getuid()')).value).toBe(
      '(3, 4321)',
    );
    expect((await kernel.run('echo only sh', { language: 'bash' })).stdout).toBe('only sh\n');

    await expect(create({ image, packages: ['tea-pot>=2', 'pandas'] })).rejects.toThrow(
      'RUN pip install "tea-pot>=2" "pandas"',
    );
  });

  test('an image that is missing is pulled, with progress', async (context) => {
    const registry = process.env.CODEWRIGHT_TEST_REGISTRY;
    skipWithout(context, 'a registry in CODEWRIGHT_TEST_REGISTRY', Boolean(registry));
    const image = await derivedImage(
      'head -c 3000000 /dev/urandom > /big',
      undefined,
      `${registry}/mine`,
    );
    execFileSync('docker', ['push', image]);
    await engine().getImage(image).remove();

    const seen: Progress[] = [];
    await create({ image, onProgress: (progress) => seen.push(progress) });
    const finished = seen.filter(
      (each) => each.type === 'bytes' && each.doneBytes === each.totalBytes,
    );
    expect(finished).toEqual([seen.at(-1)]);
    expect(Object(finished[0]).totalBytes).toBeGreaterThan(3e6);

    await expect(create({ image: `${registry}/absent` })).rejects.toMatchObject({
      code: 'backend-unavailable',
      message: expect.stringMatching(/could not be pulled: .*not found.* `docker pull /),
    });
  });

  test('an image with no Python is refused, and leaves no container', async () => {
    const image = await derivedImage('rm /usr/bin/python3');
    const folder = readableFolder();
    await expect(create({ image, mounts: [folder] })).rejects.toThrow(
      /No usable Python in the image .*: python3 was not found; python was not found\. Use an image/,
    );
    await expect(create({ image, python: 'cat' })).rejects.toThrow(/cat failed \(.+\)/);
    expect(await containersWith(folder)).toEqual([]);
  });

  test.runIf(process.getuid?.() === 0)("a mount that is root's alone is refused", async () => {
    await expect(create({ mounts: [scratchFolder()] })).rejects.toThrow(/cannot read .*chmod/);
  });

  test('a container that a dead host never started is removed once it is old', async () => {
    const folder = readableFolder();
    await engine().createContainer({
      Image: testImage(),
      Cmd: ['true'],
      Labels: { 'codewright.sandbox': 'dead' },
      HostConfig: { Binds: [`${folder}:/mnt`] },
    });
    await create();
    expect(await containersWith(folder)).toHaveLength(1);

    // Two minutes on, and for this one only, as other tests' containers pass through that state.
    const reached = await connectToEngine(undefined);
    await removeAbandoned(
      { ...reached, nowMs: reached.nowMs + 120_000 },
      'codewright.sandbox=dead',
    );
    expect(await containersWith(folder)).toEqual([]);
  });
});

test('a missing engine is named, with what to do', async () => {
  const address = `unix://${join(scratchFolder(), 'none.sock')}`;
  vi.stubEnv('DOCKER_HOST', address);
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(createSandbox({ backend: 'docker' })).rejects.toMatchObject({
    code: 'backend-unavailable',
    message: expect.stringMatching(`No Docker engine answers at ${address}: .* Start Docker`),
  });
});

test.each<[SandboxOptions, RegExp]>([
  [{ image: '../containers/json?x' }, /image: expected a name/],
  [{ container: 'a/../b' }, /container: expected/],
  [{ container: 'web', mounts: ['.'] }, /has its own image, network and mounts/],
  [{ backend: 'wasm', image: 'a' }, /are for the docker backend/],
  [{ network: true }, /is for the docker backend; name that one, or list hosts in `network.allow`/],
  [{ image: 'a', limits: { memoryMb: 128, diskMb: 100 } }, /half of limits.memoryMb/],
])('%j is refused before any engine is asked', async (options, message) => {
  vi.stubEnv('DOCKER_HOST', `unix://${join(scratchFolder(), 'none.sock')}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(createSandbox(options)).rejects.toThrow(message);
});
