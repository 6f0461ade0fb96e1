import { readFileSync } from 'node:fs';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { stillAlive, watchDescendants } from '../../../test/support/processes.js';
import { createSandbox } from '../../index.js';

// With a mount it keeps no spare, so the one process that an `open` starts is that kernel's.
const sandbox = await createSandbox({
  backend: 'wasm',
  limits: { memoryMb: 128, diskMb: 8 },
  mounts: [import.meta.filename],
});
afterAll(() => sandbox.close());

// The smallest side module: the WebAssembly header, and a `dylink.0` section that asks for nothing.
const WRITE_LIBRARY = String.raw`with open("/tmp/empty.so", "wb") as file:
    file.write(b"\0asm\1\0\0\0" b"\0\x0f\x08dylink.0" b"\1\4\0\0\0\0")`;

const shared = await sandbox.open();
const fresh = () => shared.reset().then(() => shared);

async function open() {
  const started = watchDescendants();
  const kernel = await sandbox.open();
  onTestFinished(() => kernel.close());
  return { kernel, pid: started()[0] ?? expect.unreachable() };
}

test("Pyodide's JS bridge is not loaded", async () => {
  const kernel = await fresh();
  for (const name of ['js', 'pyodide_js', 'pyodide.ffi']) {
    expect((await kernel.run(`import ${name}`)).error?.name).toBe('ModuleNotFoundError');
  }
});

test('ctypes can make the realm run no code, and its failure is one short line', async () => {
  const kernel = await fresh();
  const cell = await kernel.run('import ctypes\nctypes.CDLL(None).emscripten_run_script(b"1")');
  expect(cell.status).toBe('crashed');
  expect(cell.error?.message).toMatch(/^.{0,100}Code generation from strings disallowed.{0,100}$/);
});

test.each([
  [
    'a stack overflow',
    'import functools, sys\nsys.setrecursionlimit(10**7)\nf = functools.cache(lambda n: f(n + 1))\nf(0)',
    /stack overflowed/,
  ],
  ['a wild pointer', 'ctypes.string_at(0xFFFFFFF0, 8)', /out of bounds/],
])('%s is undone, again and again', async (_, code, reason) => {
  const kernel = await fresh();
  await kernel.run('import ctypes\nkept = 1');
  for (let round = 0; round < 3; round += 1) {
    const cell = await kernel.run(`kept = 2\n${code}`);
    expect(cell).toMatchObject({
      status: 'crashed',
      state: 'restored',
      error: { message: expect.stringMatching(reason) },
    });
  }
  expect((await kernel.run('kept')).value).toBe('1');
});

test.each([
  ['lost', 'that nothing foretold', '', false],
  ['restored', 'after a snapshot', 'pipe = os.pipe()', true],
])(
  'the state is %s when a stopped cell loaded a shared library %s',
  async (state, _, more, isKept) => {
    const [before, during] = [
      `import ctypes\n${WRITE_LIBRARY}\n${more}`,
      'ctypes.CDLL("/tmp/empty.so")',
    ];
    const kernel = await fresh();
    await kernel.run(
      `import os\nkept = 1\nwith open("made", "w") as file: file.write("m")\n${before}`,
    );
    expect(await kernel.run(`${during}\nos._exit(1)`)).toMatchObject({
      status: 'crashed',
      state,
      files: [],
    });
    expect(
      await answerOf(kernel, 'final_answer(["kept" in globals(), open("made").read()])'),
    ).toEqual([isKept, 'm']);
  },
);

test('a ctypes callback that a stopped cell freed still works', async () => {
  const kernel = await fresh();
  await kernel.run(
    'import ctypes, os\nmake = ctypes.CFUNCTYPE(ctypes.c_int)\none = make(lambda: 1)',
  );
  expect((await kernel.run('del one\nimport gc\ngc.collect()\nos._exit(1)')).state).toBe(
    'restored',
  );
  expect((await kernel.run('two = make(lambda: 2)\none(), two()')).value).toBe('(1, 2)');
});

test('memory outside the heap is capped too', async () => {
  const kernel = await fresh();
  const cell = await kernel.run(
    'import os\n_, pipe = os.pipe()\nwhile True: os.write(pipe, b"x" * 5_000_000)',
  );
  expect(cell).toMatchObject({ status: 'out-of-memory', state: 'lost' });
  expect((await kernel.run('1')).value).toBe('1');
});

test('a worker that is killed between cells is replaced, with its files, and the loss is told', async () => {
  const { kernel, pid } = await open();
  await kernel.writeFile('given', 'g');
  await kernel.writeFile('gone', '');
  await kernel.run('import os\nos.remove("gone")\nwith open("made", "w") as file: file.write("m")');
  process.kill(pid, 'SIGKILL');
  await expect.poll(() => stillAlive([pid])).toEqual([]);

  expect((await kernel.run('pass')).state).toBe('lost');
  const code = 'import os\nfinal_answer({name: open(name).read() for name in os.listdir()})';
  expect(await answerOf(kernel, code)).toEqual({ given: 'g', made: 'm' });
});

test('a file cannot be stretched past the disk limit', async () => {
  const kernel = await fresh();
  expect((await kernel.run('open("a", "w").truncate(1 << 30)')).error?.message).toMatch(/No space/);
});

test.runIf(process.platform === 'linux')(
  'the worker has no environment, and sleeps without spinning',
  async () => {
    const { kernel, pid } = await open();
    expect(readFileSync(`/proc/${pid}/environ`, 'utf8')).toBe('TZ=UTC\0');

    const stop = new AbortController();
    const sleeping = kernel.run('import time\ntime.sleep(600)', { signal: stop.signal });
    const mainThreadState = () => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]?.[0];
    await new Promise((resolve) => setTimeout(resolve, 300));
    await expect.poll(mainThreadState).toBe('S');
    stop.abort();
    expect((await sleeping).status).toBe('aborted');
  },
);

test('a missing option value or an impossible limit says what to do', async () => {
  await expect(createSandbox({ backend: 'wasm', limits: { memoryMb: 8000 } })).rejects.toThrow(
    /Lower limits.memoryMb/,
  );
  await expect(createSandbox(JSON.parse('{"limits": {"timeout": 1}}'))).rejects.toThrow(
    /unknown option "timeout"; the options are timeoutMs/,
  );
  await expect(createSandbox(JSON.parse('{"backend": "cloud"}'))).rejects.toThrow(
    /expected one of auto, wasm, native/,
  );
});
