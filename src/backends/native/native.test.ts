import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { AVAILABLE, answerOf, JAILS } from '../../../test/support/backends.js';
import { descendantsOf, startScript, stillAlive } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { packageRoot } from '../../core/paths.js';
import { createSandbox, type SandboxOptions } from '../../index.js';
import { Connection } from '../../kernel/connection.js';
import { findInterpreter } from '../cpython/interpreter.js';
import { explainFailure, namespaces } from './bubblewrap.js';
import { startForkServer } from './fork-server.js';
import { landlock } from './landlock.js';

async function create(options: SandboxOptions) {
  const sandbox = await createSandbox(options);
  onTestFinished(() => sandbox.close());
  return sandbox;
}

describe.runIf(AVAILABLE.includes('native'))('the jail of namespaces', () => {
  const native = () => create({ jail: 'namespaces' });

  test('a kernel has namespaces of its own, no capabilities and a filter', async () => {
    const sandbox = await native();
    const code = `import os
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd", "CapAmb")} == {0}
assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
final_answer([os.readlink(f"/proc/self/ns/{name}") for name in ("user", "mnt", "pid", "ipc", "net")])`;
    const kernels = [await sandbox.open(), await sandbox.open()];
    const namespaces = await Promise.all(kernels.map((kernel) => answerOf(kernel, code)));
    expect(new Set(namespaces.flat()).size).toBe(10);
  });

  test('it cannot make a namespace, trace, or reach for its supervisor', async () => {
    const code = `import ctypes, os, resource, signal, socket, subprocess
libc = ctypes.CDLL(None)
def fails(act):
    try: return act() == -1
    except OSError: return True
for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGINT, signal.SIGTERM): os.kill(1, number)
final_answer([fails(act) for act in (
    lambda: libc.unshare(0x10000000), lambda: libc.ptrace(0, 0, 0, 0), lambda: os.memfd_create("a"),
    lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), lambda: open("/proc/1/mem", "rb"),
    lambda: os.listdir("/proc/1/fd"), lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (1, 1)),
    lambda: os.listdir("/run/server"))])`;
    expect(await answerOf(await (await native()).open(), code)).toEqual(Array(8).fill(true));
  });

  test('a kernel that signals all it can see touches no other', async () => {
    const sandbox = await native();
    const [quiet, wild] = [await sandbox.open(), await sandbox.open()];
    await quiet.run('import socket\nserver = socket.create_server(("localhost", 4000))');
    expect(
      (await wild.run('import socket\nsocket.create_connection(("localhost", 4000))')).error?.name,
    ).toBe('ConnectionRefusedError');
    await wild.run('import os\nos.kill(-1, 9)\nos.kill(0, 9)');
    expect(await quiet.run('server.getsockname()[1]')).toMatchObject({
      value: '4000',
      state: 'kept',
    });
    expect((await wild.run('1')).value).toBe('1');
  });

  test("the home folder, the project and the interpreter's other packages are not there", async () => {
    const paths = [
      join(packageRoot, 'package.json'),
      ...readdirSync(homedir()).map((name) => join(homedir(), name)),
    ];
    const code = `import importlib.util, os, sys
final_answer([[path for path in ${JSON.stringify(paths)} if os.path.exists(path) and not sys.executable.startswith(path)],
              importlib.util.find_spec("pip"), sorted(os.listdir("/etc"))])`;
    const [visible, pip, etc] = Object(await answerOf(await (await native()).open(), code));
    expect([visible, pip]).toEqual([[], null]);
    expect(etc).not.toContain('shadow');
  });
});

describe.for(JAILS)('the native backend in %s', (jail) => {
  const native = (options?: SandboxOptions) => create({ jail, ...options });

  test.each([[[]], [['--copies']]])(
    'a venv %j inside a project brings its packages and nothing else',
    async (flags) => {
      const project = scratchFolder(process.cwd());
      writeFileSync(join(project, '.env'), 'KEY=1');
      execFileSync('python3', ['-m', 'venv', '--without-pip', ...flags, project]);
      const site = join(project, 'lib', readdirSync(join(project, 'lib')).join(), 'site-packages');
      mkdirSync(join(site, 'own-1.dist-info'));
      writeFileSync(join(site, 'own-1.dist-info', 'METADATA'), 'Name: own\nVersion: 1\n');
      writeFileSync(join(site, 'own.py'), 'value = 7');

      const sandbox = await native({ python: project });
      const code = `import os, own, subprocess
final_answer([own.value, subprocess.check_output(["python", "-c", "import own; print(own.value)"], text=True)])`;
      const kernel = await sandbox.open();
      expect(await answerOf(kernel, code)).toEqual([7, '7\n']);
      const secret = await kernel.run('open(own.__file__.split("/lib/")[0] + "/.env")');
      expect(secret.error?.name).toBe(
        jail === 'landlock' ? 'PermissionError' : 'FileNotFoundError',
      );
      expect(sandbox.packages).toEqual(['own']);
    },
  );

  // .ci/run lists a system Python, and conda's oldest and newest.
  test.each(process.env.CODEWRIGHT_TEST_PYTHONS?.split(':') ?? ['python3'])(
    '%s runs, awaits and restores',
    async (python) => {
      const sandbox = await native({ python });
      const kernel = await sandbox.open({
        tools: [{ name: 'one', description: '', execute: () => 1 }],
      });
      const code = `import asyncio, multiprocessing, platform, sqlite3, ssl, zoneinfo
zoneinfo.ZoneInfo("Asia/Tokyo")
def same(n): return n
with multiprocessing.Pool(1) as pool: kept = pool.map(same, [await one.aio(), asyncio.run(one.aio())])
del pool
__import__("gc").collect()
final_answer(platform.python_version())`;
      expect(await answerOf(kernel, code)).toBe(sandbox.pythonVersion);
      expect((await kernel.run('kept = 0\nwhile True: pass', { timeoutMs: 100 })).state).toBe(
        'restored',
      );
      expect((await kernel.run('kept')).value).toBe('[1, 1]');
    },
  );

  test("a spare's copy of an old state is not held against the memory limit", async () => {
    const kernel = await (await native({ limits: { memoryMb: 128 } })).open();
    for (let round = 0; round < 4; round += 1) {
      const cell = await kernel.run('data = None\ndata = b"x" * (110 << 20)');
      expect(cell).toMatchObject({ status: 'ok', state: 'kept' });
      await new Promise((resolve) => setTimeout(resolve, 150));
    }
  });

  test('if the fork server dies it is restarted, and its kernels live on', async () => {
    const sandbox = await native();
    const kernel = await sandbox.open();
    await kernel.run('kept = 1');
    // The server is the first child of the first Python.
    const [first] = descendantsOf(process.pid, 'python');
    const server = Number.parseInt(
      readFileSync(`/proc/${first}/task/${first}/children`, 'utf8'),
      10,
    );
    process.kill(server, 'SIGKILL');
    await expect.poll(() => stillAlive([server])).toEqual([]);

    const others = await Promise.all([sandbox.open(), sandbox.open()]);
    for (const other of others) expect((await other.run('2')).value).toBe('2');
    expect(await kernel.run('kept')).toMatchObject({ value: '1', state: 'kept' });
  });

  test('a host that is killed in a cell leaves no process, mount or folder', async () => {
    const temporary = scratchFolder();
    const mounts = () => readFileSync('/proc/self/mountinfo', 'utf8').match(/codewright/g);
    const host = startScript(
      `const kernel = await (await api.createSandbox({ jail: '${jail}' })).open();
      await kernel.run('x = 1');
      await kernel.run('import os\\nos.system("setsid sleep 600 & echo busy")\\nwhile True: pass', { onOutput: ({ text }) => console.log(text) });`,
      { env: { TMPDIR: temporary } },
    );
    await host.shows('busy');
    const ours = descendantsOf(host.child.pid);
    expect(ours.length).toBeGreaterThan(5);
    host.child.kill('SIGKILL');
    await expect.poll(() => stillAlive(ours), { timeout: 10_000 }).toEqual([]);
    expect([readdirSync(temporary), mounts()]).toEqual([[], null]);
  });

  test('a package that starts a thread or crashes as it loads is left for each kernel to import', async () => {
    const packagesFolder = scratchFolder();
    writeFileSync(join(packagesFolder, 'calm.py'), '');
    writeFileSync(join(packagesFolder, 'fatal.py'), 'import os\nos.abort()');
    writeFileSync(
      join(packagesFolder, 'busy.py'),
      'import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()',
    );
    const plan = {
      jail: { namespaces, landlock }[jail],
      python: await findInterpreter(undefined),
      guest: join(packageRoot, 'guest'),
      siteFolders: [],
      mounts: [],
      packagesFolder,
    };
    const server = await startForkServer({
      ...plan,
      limits: (await native()).limits,
      preload: ['busy', 'fatal', 'calm'],
    });

    const connection = new Connection(await server.connect());
    await connection.request({
      type: 'configure',
      tools: [],
      policy: {},
      imports: { paths: [], preload: [] },
    });
    connection.send({
      type: 'run',
      language: 'python',
      number: 1,
      code: 'import sys\n{"busy", "calm"} & set(sys.modules)',
    });
    expect(
      await connection.until((message) => (message.type === 'result' ? message.value : undefined)),
    ).toBe("{'calm'}");
    connection.kill('done');
    await Promise.all([connection.closed, server.close()]);
    expect(existsSync(join(packagesFolder, '__pycache__'))).toBe(false);
  });
});

test.runIf(JAILS.length > 0)(
  'an import that follows a new sandbox still follows links',
  async () => {
    const cwd = realpathSync(scratchFolder());
    for (const name of ['first.mjs', 'real.mjs']) writeFileSync(join(cwd, name), '');
    symlinkSync('real.mjs', join(cwd, 'link.mjs'));
    const script = `await import('./first.mjs');
    const sandbox = await api.createSandbox({ backend: 'native' });
    console.log(import.meta.resolve('./link.mjs'));
    await sandbox.close();`;
    expect((await startScript(script, { cwd }).finished).stdout).toMatch(/real\.mjs\n$/);
  },
);

test('a failed self-test names the setting that blocks it', () => {
  const restricted = (name: string) => (name.includes('apparmor') ? '1' : undefined);
  const { message } = explainFailure('bwrap: no', restricted);
  expect(message).toMatch(/AppArmor.*bwrap: no.*Landlock jail needs none.*profile with `userns,`/);
  expect(message).not.toContain('sysctl');
  const none = (name: string) => (name.includes('max_user') ? '0' : undefined);
  expect(explainFailure('bwrap: no', none).message).toContain('sysctl -w user.max_user_namespaces');
  expect(explainFailure('bwrap: no', () => undefined).message).toMatch(/containers often forbid/);
});
