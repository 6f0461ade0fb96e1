/** Everything that a cell reaches for here is something that this test made. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Agent, createSandbox, type SandboxOptions } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { AVAILABLE, answerOf } from '../support/backends.js';
import { descendantsOf, startScript, stillAlive } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';

const cell = (name: string) => fs.readFileSync(new URL(name, import.meta.url), 'utf8');
const WHERE = 'import os\nfinal_answer(os.getcwd())';

afterEach(() => void vi.unstubAllEnvs());

async function create(options?: SandboxOptions) {
  const sandbox = await createSandbox({ jail: 'landlock', ...options });
  onTestFinished(() => sandbox.close());
  return sandbox;
}

/** Files, sockets and a process of the same user's, and a way to see that none was touched. */
async function makeOutside() {
  const [folder, mount] = [fs.realpathSync(scratchFolder()), fs.realpathSync(scratchFolder())];
  const [secret, mounted] = [join(folder, 'secret'), join(mount, 'mounted')];
  const [socket, abstract, shared] = [
    join(folder, 's'),
    `\0${randomUUID()}`,
    `/dev/shm/${randomUUID()}`,
  ];
  for (const path of [secret, mounted, shared]) fs.writeFileSync(path, 'canary');

  const onConnection = vi.fn((each) => each.destroy());
  const addresses = [{ port: 0, host: '127.0.0.1' }, { path: socket }, { path: abstract }];
  const servers = addresses.map((address) => createServer(onConnection).listen(address));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const outsider = spawn('sleep', ['600'], { detached: true });
  onTestFinished(() => {
    outsider.kill();
    for (const server of servers) server.close();
    fs.rmSync(shared);
  });

  const { port } = Object(servers[0]?.address());
  return {
    mount,
    given: { secret, mounted, socket, abstract, shared, port, pid: outsider.pid },
    look: () => [
      // Any change to a file moves this time.
      [secret, mounted, shared, folder, mount].map((path) => fs.statSync(path).ctimeMs),
      onConnection.mock.calls.length,
    ],
  };
}

describe.runIf(AVAILABLE.includes('landlock'))('the Landlock jail', () => {
  describe.for([1, 2, 3, 4, 5, 6, 7, 8, 9])('with version %i of Landlock', (version) => {
    const createOlder = (options?: SandboxOptions) => {
      vi.stubEnv('CODEWRIGHT_TEST_LANDLOCK_ABI', String(version));
      return create(options);
    };

    test('nothing outside can be read, changed, reached or signalled', async () => {
      const { mount, given, look } = await makeOutside();
      const sandbox = await createOlder({ mounts: [mount] });
      const other = await answerOf(
        await sandbox.open(),
        `import os, socket
for path in ("file", "/dev/shm/theirs"): open(path, "w").close()
server = socket.socket(socket.AF_UNIX)
server.bind("socket"), server.listen()
final_answer({"work": os.getcwd(), "pid": os.getpid(), "terminal": os.ttyname(os.openpty()[1])})`,
      );

      const before = look();
      const names = `outside, other = ${JSON.stringify([given, other])}`;
      const kernel = await sandbox.open();
      expect(await answerOf(kernel, `${names}\n${cell('boundary.py')}`)).toEqual([]);
      expect(look()).toEqual(before);
    });

    test('ordinary programs work, before an undo and after it', async () => {
      const kernel = await (await createOlder()).open();
      await kernel.writeFile('deep/down/given.txt', 'given');
      await kernel.run('kept = 1');
      expect((await kernel.run('while True: pass', { timeoutMs: 50 })).state).toBe('restored');
      const { error, stderr } = await kernel.run(cell('everyday.py'));
      expect([error?.traceback, stderr]).toEqual([undefined, '']);
      expect(await answerOf(await kernel.fork(), 'final_answer(open("in/b.txt").read())')).toBe(
        'ab',
      );
    });
  });

  test("a cell cannot join its supervisor's group to signal it", async () => {
    vi.stubEnv('CODEWRIGHT_TEST_LANDLOCK_ABI', '5');
    const kernel = await (await create()).open();
    expect((await kernel.run('import os\nos.setpgid(0, os.getppid())')).error?.name).toBe(
      'PermissionError',
    );
  });

  test('a woken kernel has its old paths, and a fork has its own', async () => {
    const sandbox = await create();
    const first = await sandbox.open();
    await first.run('import os\npath = os.path.abspath("a")\nopen(path, "w").write("1")');
    const [folder, { data }] = [await answerOf(first, WHERE), await first.snapshot()];

    const twin = await first.fork();
    expect((await twin.run('open("a").read()')).value).toBe("'1'");
    const refusal = (await twin.run('open(path, "w")')).error?.message;
    expect(refusal).toContain(`are the working folder, ${await answerOf(twin, WHERE)}`);

    await first.close();
    expect(fs.existsSync(String(folder))).toBe(false);
    const woken = await (await create()).open({ from: data });
    expect((await woken.run('open(path).read()')).value).toBe("'1'");
  });

  test('a kernel whose disk is full can be saved and woken, and can make room', async () => {
    const sandbox = await create({ limits: { diskMb: 8 } });
    const kernel = await sandbox.open();
    const fill =
      'for n in range(99):\n    with open(str(n), "wb") as file: file.write(bytes(200_000))';
    expect((await kernel.run(fill)).error?.message).toMatch(/No space left/);
    const woken = await sandbox.open({ from: (await kernel.snapshot()).data });
    const again =
      'import os\nfor n in range(30): os.remove(str(n))\nopen("new", "wb").write(bytes(4 << 20))';
    expect((await woken.run(again)).value).toBe(String(4 << 20));
  });

  test('room that is freed can be used at once, by a file that is open already', async () => {
    const kernel = await (await create({ limits: { diskMb: 32 } })).open();
    const code = `import os, time
out = open("out", "wb", buffering=0)
with open("a", "wb") as file: file.write(bytes(28 << 20))
open("b", "w").close()
os.remove("a")
out.write(bytes(10 << 20))`;
    expect((await kernel.run(code)).value).toBe(String(10 << 20));
  });

  test('filling mapped files far past the limit stops the cell', async () => {
    const kernel = await (await create({ limits: { diskMb: 4 } })).open();
    const code = `import mmap, time
files = [open(str(n), "w+b") for n in range(8)]
for file in files: file.truncate(3 << 20)
for file in files: mmap.mmap(file.fileno(), 0).write(bytes(3 << 20))
while True: pass`;
    expect((await kernel.run(code)).error?.message).toMatch(/far past limits.diskMb/);
  });

  test('a folder that is deep or shut is removed all the same', async () => {
    const kernel = await (await create()).open();
    const folder = String(await answerOf(kernel, WHERE));
    await kernel.run(
      'import os\nfor _ in range(1500): os.mkdir("deep"), os.chdir("deep")\nos.chmod("..", 0)',
    );
    await kernel.close();
    // `close` waits only so long for the supervisor, which then finishes alone.
    await expect.poll(() => fs.existsSync(dirname(folder))).toBe(false);
  });

  test('when a supervisor is killed, its processes and folder go too', async () => {
    const kernel = await (await create()).open();
    const code = `import os
os.system("setsid sh -c 'sleep 600 & sleep 600' &")
final_answer([os.getppid(), os.getcwd()])`;
    const [supervisor, folder] = Object(await answerOf(kernel, code));
    await expect.poll(() => descendantsOf(supervisor, 'sleep').length).toBe(2);
    const guests = descendantsOf(supervisor);

    process.kill(supervisor, 'SIGKILL');
    await expect.poll(() => [stillAlive(guests), fs.existsSync(folder)]).toEqual([[], false]);
    expect((await kernel.run('1 + 1')).value).toBe('2');
  });

  test('when everything is killed at once, the next sandbox clears up', async () => {
    const temporary = scratchFolder();
    const host = startScript(
      `const kernel = await (await api.createSandbox({ jail: 'landlock' })).open();
      await kernel.run('open("left", "w").close()\\nprint("busy")\\nwhile True: pass', { onOutput: ({ text }) => console.log(text) });`,
      { env: { TMPDIR: temporary } },
    );
    await host.shows('busy');
    const all = descendantsOf(host.child.pid);
    for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of all) process.kill(pid, signal);
    host.child.kill('SIGKILL');
    await expect.poll(() => stillAlive(all)).toEqual([]);
    expect(String(fs.readdirSync(temporary, { recursive: true }))).toContain('work/left');

    vi.stubEnv('TMPDIR', temporary);
    await (await create()).close();
    expect(fs.readdirSync(temporary)).toEqual([]);
  });

  test("a mount that holds the temporary folder does not show other kernels' files", async () => {
    const mount = fs.realpathSync(scratchFolder());
    vi.stubEnv('TMPDIR', scratchFolder(mount));
    const kernel = await (await create({ mounts: [mount] })).open();
    expect(await answerOf(kernel, WHERE)).not.toContain(mount);
  });

  test('the model is told where the mounts and its temporary folder really are', async () => {
    const mount = fs.realpathSync(scratchFolder());
    const model = scriptedModel([python('open("/tmp/a.csv", "w")'), python('final_answer(1)')]);
    const agent = new Agent({ model, sandbox: await create({ mounts: [mount] }) });
    await agent.run('Save it.').finally(() => agent.close());

    const told = model.requests
      .at(-1)
      ?.map(({ content }) => content)
      .join('\n');
    expect(told).toContain(`read, but not change: "${mount}"`);
    expect(told).toContain('You cannot use /tmp itself');
    expect(told).toMatch(/in place of \/tmp, \/\S+\/tmp$/m);
  });
});
