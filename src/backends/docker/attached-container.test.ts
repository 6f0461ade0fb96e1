import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { GenericContainer, type StartedTestContainer, Wait } from 'testcontainers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE, answerOf } from '../../../test/support/backends.js';
import { commandsIn, engine } from '../../../test/support/docker.js';
import { testImage } from '../../../test/support/docker-setting.js';
import { skipWithout } from '../../../test/support/package-index.js';
import { startScript } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { placesOnPath } from '../../core/paths.js';
import { createSandbox, type SandboxOptions } from '../../index.js';

const SERVICE = ['python3', '-u', '-m', 'http.server', '8000', '--bind', '127.0.0.1'];
const STRAYS = `import subprocess
subprocess.Popen(["sleep", "601"], start_new_session=True)
subprocess.run("(env -i sleep 602 &)", shell=True)
print("busy")
`;

async function create(options: SandboxOptions) {
  const sandbox = await createSandbox(options);
  onTestFinished(() => sandbox.close());
  return sandbox;
}

describe.runIf(AVAILABLE.includes('docker'))('inside a running container', () => {
  let service: StartedTestContainer;
  beforeAll(async () => {
    // Testcontainers would turn to other engines if this one were down, and pull its reaper.
    await engine().ping();
    vi.stubEnv('TESTCONTAINERS_RYUK_DISABLED', 'true');
    vi.stubEnv('TESTCONTAINERS_HOST_OVERRIDE', '127.0.0.1');
    service = await new GenericContainer(testImage())
      .withCommand(SERVICE)
      .withNetworkMode('none')
      .withEnvironment({ ROLE: 'web' })
      .withWorkingDir('/app')
      .withCopyContentToContainer([{ content: 'price = 7', target: '/app/shop.py' }])
      .withWaitStrategy(Wait.forLogMessage('Serving HTTP'))
      .start();
  });
  afterAll(() => service?.stop());

  async function leftBehind() {
    const others = (await commandsIn(service.getId())).filter((each) => each !== SERVICE.join(' '));
    const { output } = await service.exec(['ls', '-A', '/tmp']);
    return [...others.map((each) => each.slice(0, 40)), ...output.split('\n').filter(Boolean)];
  }

  test("a cell has the container's network, variables and code", async () => {
    const sandbox = await create({ container: service, workDir: '.' });
    expect(sandbox.backend).toBe('docker');
    expect(sandbox.capabilities).toEqual(
      expect.arrayContaining(['own-network', 'own-environment']),
    );
    expect(sandbox.capabilities).not.toContain('confinement');

    const code = `import os, shop, urllib.request
final_answer([os.environ["ROLE"], shop.price, urllib.request.urlopen("http://127.0.0.1:8000").status])`;
    const kernel = await sandbox.open();
    expect(await answerOf(kernel, code)).toEqual(['web', 7, 200]);
    await kernel.reset();
    await sandbox.close();
    expect((await service.exec(['ls', '/app'])).output).toBe('shop.py\n');
  });

  test('stops are undone, and touch neither the service nor another kernel', async () => {
    const sandbox = await create({
      container: service.getName().slice(1),
      limits: { memoryMb: 64 },
    });
    const [kernel, neighbour] = [await sandbox.open(), await sandbox.open()];
    for (const each of [kernel, neighbour]) await each.run('kept = 1\nopen("mine", "w").close()');

    const stopped = await kernel.run(`kept = 2\n${STRAYS}while True: pass`, { timeoutMs: 1500 });
    expect(stopped).toMatchObject({ status: 'timeout', state: 'restored' });
    expect(await kernel.run('b"x" * (200 << 20)')).toMatchObject({ status: 'out-of-memory' });
    expect((await kernel.run('kept')).value).toBe('1');
    await kernel.reset();
    expect((await kernel.run('import os\nos.listdir()')).value).toBe('[]');
    expect((await neighbour.run('import os\nkept, os.listdir()')).value).toBe("(1, ['mine'])");

    await kernel.run('sleep 600', { language: 'bash', timeoutMs: 200 });
    await neighbour.run(`import tempfile\ntempfile.mkstemp()\n${STRAYS}`);
    await sandbox.close();
    expect(await leftBehind()).toEqual([]);
  });

  test('a killed host leaves nothing in it', async () => {
    const host = startScript(`
      const sandbox = await api.createSandbox({ container: '${service.getId()}' });
      await (await sandbox.open()).run(${JSON.stringify(`${STRAYS}while True: pass`)}, {
        onOutput: ({ text }) => console.log(text),
      });`);
    await host.shows('busy');
    expect(await leftBehind()).toContain('sleep 602');
    host.child.kill('SIGKILL');
    await expect.poll(leftBehind, { timeout: 20_000 }).toEqual([]);
  });

  test.each(['SIGKILL', 'SIGSTOP'])(
    'nor does a cell that sends its supervisor %s',
    async (name) => {
      const kernel = await (await create({ container: service })).open();
      const stop = new AbortController();
      const code = `${STRAYS}import os, signal\nos.kill(os.getppid(), signal.${name})\nwhile True: pass`;
      const running = kernel.run(code, { signal: stop.signal });
      if (name === 'SIGKILL') await running;
      else await expect.poll(leftBehind, { timeout: 20_000 }).toContain('sleep 602');

      await kernel.close();
      expect((await running).state).toBe('lost');
      expect(await leftBehind()).toEqual([]);
    },
  );

  test('one that is missing, or has no such Python, is refused', async () => {
    await expect(create({ container: service, workDir: '..' })).rejects.toThrow(
      /cannot be the root/,
    );
    await expect(create({ container: service, workDir: 'typo' })).rejects.toThrow(
      /must be a folder/,
    );
    await expect(create({ container: 'no-such-one' })).rejects.toThrow(/no container no-such-one/);
    await expect(create({ container: service, python: '/opt/python' })).rejects.toThrow(
      /No usable Python in the container .*: \/opt\/python was not found/,
    );
  });

  test('a Compose service is found by name, also after it is replaced', async (context) => {
    const program = placesOnPath('docker-compose').find(existsSync);
    skipWithout(context, 'docker-compose', program !== undefined);
    const project = `shop-${randomUUID()}`;
    const file = join(scratchFolder(), 'compose.yaml');
    const compose = (...args: string[]) =>
      promisify(execFile)(String(program), ['--project-name', project, '--file', file, ...args]);
    const up = (role: string) => {
      const common = { image: testImage(), command: ['sleep', '600'], network_mode: 'none' };
      const api = { ...common, read_only: true, user: '1234', environment: { ROLE: role } };
      writeFileSync(file, JSON.stringify({ services: { api, db: common } }));
      return compose('up', '--detach', '--timeout', '0');
    };
    await up('old');
    onTestFinished(async () => void (await compose('down', '--timeout', '0')));

    const kernel = await (await create({ container: { project, service: 'api' } })).open();
    const role = () => kernel.run('echo $ROLE | tee role', { language: 'bash' });
    expect(await role()).toMatchObject({ stdout: 'old\n', files: [{ name: 'role' }] });
    await up('new');
    await expect.poll(async () => (await role()).stdout, { timeout: 20_000 }).toBe('new\n');
    await kernel.close();
    expect((await compose('ps', '--services', '--status', 'running')).stdout).toBe('api\ndb\n');

    await expect(create({ container: { project, service: 'web' } })).rejects.toThrow(
      'It runs: api, db',
    );
    await compose('stop', '--timeout', '0', 'db');
    await expect(create({ container: `${project}-db-1` })).rejects.toThrow(
      /is exited.*docker start/,
    );
  });
});
