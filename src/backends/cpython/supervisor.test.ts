/** What `native`, `docker` and `local` share: real threads and processes, and undoing by a spare. */
import { describe, expect, test } from 'vitest';
import { answerOf, forEachBackend } from '../../../test/support/backends.js';
import { commandsIn, containersWith, readableFolder } from '../../../test/support/docker.js';
import { descendantsOf } from '../../../test/support/processes.js';
import { tool } from '../../index.js';

const CRASH = 'kept = 2\nimport os\nos._exit(1)';

forEachBackend('the supervisor', ({ backend, fresh, open }) => {
  describe.runIf(backend !== 'wasm')('with a real CPython', () => {
    test('threads, subprocess and multiprocessing work', async () => {
      const code = `import multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
def square(n): return n * n
with ThreadPoolExecutor(32) as threads, multiprocessing.Pool(2) as pool, ProcessPoolExecutor(2) as others:
    squares = [list(each.map(square, range(3))) for each in (pool, others, threads)]
subprocess.run([sys.executable, "-c", "print('child')"])
final_answer(squares)`;
      const cell = await (await fresh()).run(code);
      expect(cell).toMatchObject({
        stdout: 'child\n',
        answer: { value: Array(3).fill([0, 1, 4]) },
      });
    });

    test('threads call tools at once, and a forked child is told that it cannot', async () => {
      let arrived = 0;
      let release = () => {};
      const all = new Promise<void>((resolve) => (release = resolve));
      const meet = tool({
        name: 'meet',
        description: '',
        input: { type: 'object' },
        execute: ({ n }) => {
          if (++arrived === 8) release();
          return all.then(() => n);
        },
      });
      const kernel = await open({ tools: [meet] });
      const code =
        'from concurrent.futures import *\nfinal_answer(list(ThreadPoolExecutor(8).map(lambda n: meet(n=n), range(8))))';
      expect(await answerOf(kernel, code)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);

      const inChild =
        'def call(n): return meet(n=n)\nwith ProcessPoolExecutor(1) as pool: pool.submit(call, 1).result()';
      expect((await kernel.run(inChild)).error?.message).toMatch(/child process cannot call tools/);
    });

    test('a fork that runs off the end of its cell does not become a second runner', async () => {
      const kernel = await fresh();
      const cell = await kernel.run(
        'import os\npid = os.fork()\nif pid: os.waitpid(pid, 0)\nprint(bool(pid))',
      );
      expect(cell.stdout).toBe('False\nTrue\n');
      expect((await kernel.run('1')).value).toBe('1');
    });

    test('waiting for any child finds only the children of cells', async () => {
      const kernel = await fresh();
      await kernel.run('import os');
      await kernel.run('pass');
      const code = `made = {os.fork() or os._exit(0) for _ in range(3)}
try:
    while True: made.remove(os.wait()[0])
except ChildProcessError: final_answer(made)`;
      expect(await answerOf(kernel, code, { timeoutMs: 20_000 })).toEqual([]);
    });

    test("a stop kills the cell's descendants, even one that left its session", async () => {
      const mounts = backend === 'docker' ? [readableFolder()] : [];
      const kernel = await open({}, { mounts });
      await kernel.run('import subprocess');
      const code = `subprocess.Popen(["sleep", "601"], start_new_session=True)
subprocess.run("(sleep 602 &); echo started; sleep 603", shell=True)`;
      const stop = new AbortController();
      const sleepers = async () => {
        const [container] = mounts[0] ? await containersWith(mounts[0]) : [];
        if (!container) return descendantsOf(process.pid, 'sleep');
        return (await commandsIn(container.Id)).filter((command) => command.startsWith('sleep'));
      };
      const running = kernel.run(code, { signal: stop.signal });
      await expect.poll(sleepers, { timeout: 20_000 }).toHaveLength(3);
      stop.abort();
      expect(await running).toMatchObject({
        status: 'aborted',
        state: 'restored',
        stdout: 'started\n',
      });
      expect(await sleepers()).toEqual([]);
    });

    test.each([
      [
        'a live thread',
        'import threading, time\nthreading.Thread(target=time.sleep, args=[600], daemon=True).start()',
      ],
      [
        'an idle pool',
        'from concurrent.futures import *\npool = ThreadPoolExecutor()\npool.submit(int).result()',
      ],
      [
        "a library's own thread",
        'import ctypes\nc = ctypes.CDLL(None)\nc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)',
      ],
      ['a child process', 'import subprocess\nchild = subprocess.Popen(["sleep", "600"])'],
      ['a pipe', 'import os\nends = os.pipe()'],
      ['shared memory', 'import mmap\nshared = mmap.mmap(-1, 10)'],
    ])('with %s the variables come from a snapshot, and the files are kept', async (_, before) => {
      const kernel = await fresh();
      await kernel.run(`kept = 1\nwith open("made", "w") as file: file.write("m")\n${before}`);
      expect(await kernel.run(CRASH)).toMatchObject({
        status: 'crashed',
        state: 'restored',
        files: [],
      });
      expect(
        await answerOf(kernel, 'final_answer(["kept" in globals(), open("made").read()])'),
      ).toEqual([true, 'm']);
    });

    test.each([
      [
        'asyncio.to_thread',
        'import asyncio\nawait asyncio.to_thread(int)',
        'await asyncio.to_thread(int, kept)',
      ],
      [
        'a pool that was closed',
        'from concurrent.futures import *\nwith ThreadPoolExecutor() as pool: pool.submit(int)',
        'kept',
      ],
      ['a finished subprocess', 'import subprocess\nsubprocess.run("true")', 'kept'],
    ])('after %s the state is restored', async (_, before, after) => {
      const kernel = await fresh();
      await kernel.run(`kept = 1\n${before}`);
      for (let round = 0; round < 2; round += 1) {
        expect((await kernel.run(CRASH)).state).toBe('restored');
        expect((await kernel.run(after)).value).toBe('1');
      }
    });

    test('a segmentation fault is named, and undone', async () => {
      const kernel = await fresh();
      await kernel.run('import ctypes');
      const cell = await kernel.run('ctypes.string_at(1)');
      expect(cell).toMatchObject({
        status: 'crashed',
        state: 'restored',
        error: { message: expect.stringContaining('SIGSEGV') },
      });
    });

    test('an alarm ends with the cell that set it', async () => {
      const kernel = await fresh();
      await kernel.run('import signal\nsignal.alarm(600)');
      expect((await kernel.run('signal.alarm(0)')).value).toBe('0');
    });

    test('a file named like a standard module does not break shell cells', async () => {
      const kernel = await fresh();
      await kernel.writeFile('random.py', 'print(4)');
      expect((await kernel.run('cat random.py', { language: 'sh' })).stdout).toBe('print(4)');
    });

    test('a crash between cells is named, and the next cell says that the state is lost', async () => {
      const kernel = await fresh();
      await kernel.run(
        'import codewright_guest.folder as folder, os\nfolder.Folder.read = lambda *_: os._exit(3)',
      );
      await expect(kernel.readFile('a')).rejects.toThrow(/crashed between cells \(.*code 3\)/);
      expect(await kernel.run('1')).toMatchObject({ value: '1', state: 'lost' });
    });

    test('a shell cell runs in the folder, with its own exit code', async () => {
      const cell = await (await fresh()).run('sleep 30 &\necho hi | tee a.txt\nexit 7', {
        language: 'sh',
      });
      expect(cell).toMatchObject({
        status: 'error',
        exitCode: 7,
        stdout: 'hi\n',
        files: [{ name: 'a.txt' }],
      });
    });
  });
});
