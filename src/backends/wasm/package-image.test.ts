import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { recordingJob } from '../../../test/support/model-hub.js';
import { type Distribution, useIndex, wheel } from '../../../test/support/package-index.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import {
  callerLibrary,
  counterLibrary,
  unlinkableLibrary,
} from '../../../test/support/side-modules.js';
import { openWith, shareBareImages } from '../../../test/support/wasm-packages.js';
import type { Kernel, SandboxOptions } from '../../index.js';
import { limitsSchema } from '../../kernel/limits.js';
import { installWasm } from '../packages/install.js';
import { loadPackageImage } from './package-image.js';
import { findSources } from './sources.js';

/** A package that notes when it was imported, and then runs `code`. */
function stamped(name: string, code = '', files: Record<string, string> = {}, version = '1.0') {
  const source = `import time\nstamp = str(time.time_ns())\nversion = '${version}'\n${code}\n`;
  return wheel(name, version, { files: { [`${name}/__init__.py`]: source, ...files } });
}

async function offer(...distributions: Distribution[]) {
  const { cache } = await useIndex(distributions);
  shareBareImages();
  const folder = join(cache, 'wasm-packages');
  const images = () => (existsSync(folder) ? readdirSync(folder) : []).map((n) => join(folder, n));
  return { cache, distributions, images };
}

const read = (kernel: Kernel, name: string, value = 'stamp') =>
  answerOf(kernel, `import ${name}\nfinal_answer(${name}.${value})`);
const readAnew = async (packages: string[], value?: string, options?: SandboxOptions) =>
  read((await openWith(packages, options)).kernel, 'app', value);
const isLoaded = (kernel: Kernel, name: string) =>
  answerOf(kernel, `import sys\nfinal_answer("${name}" in sys.modules)`);

test('one import serves every kernel, reset and sandbox, and none sees what another did', async () => {
  await offer(stamped('app', 'items = []\nstarted = time.monotonic()'));
  const { sandbox, kernel } = await openWith(['app']);
  const stamp = await read(kernel, 'app');
  await kernel.run('app.items.append(1)');

  const other = await sandbox.open();
  await kernel.reset();
  for (const each of [other, kernel]) {
    expect([await read(each, 'app'), await read(each, 'app', 'items')]).toEqual([stamp, []]);
  }
  expect(await read(other, 'app', 'started < app.time.monotonic()')).toBe(true);
  expect(await readAnew(['app'])).toBe(stamp);
});

test('other packages, limits or zones have images of their own, so none can spoil another', async () => {
  const meddler = stamped(
    'meddler',
    'import app, builtins\napp.version = builtins.mark = "spoilt"',
  );
  await offer(stamped('app', 'zone = time.strftime("%z", time.localtime(0))'), meddler);
  expect(await readAnew(['app', 'meddler'], 'version')).toBe('spoilt');

  const { kernel } = await openWith(['app']);
  expect([await read(kernel, 'app', 'version'), await read(kernel, 'app', 'zone')]).toEqual([
    '1.0',
    '+0000',
  ]);
  expect((await (await openWith([])).kernel.run('mark')).error?.name).toBe('NameError');
  expect(await readAnew(['app'], 'zone', { timeZone: 'Europe/Oslo' })).toBe('+0100');
  const smaller = await readAnew(['app'], 'stamp', { limits: { memoryMb: 128 } });
  expect(smaller).not.toBe(await read(kernel, 'app'));
});

test('packages that are installed anew get a new image', async () => {
  const { cache, distributions } = await offer(stamped('app'));
  expect(await readAnew(['app'], 'version')).toBe('1.0');
  rmSync(join(cache, 'packages'), { recursive: true });
  distributions.push(stamped('app', '', {}, '2.0'));
  expect(await readAnew(['app'], 'version')).toBe('2.0');
});

test('two makers at once leave one whole image, and a damaged one is made again', async () => {
  const { images } = await offer(stamped('app'));
  const stamps = await Promise.all([readAnew(['app']), readAnew(['app'])]);
  expect(stamps).toContain(await readAnew(['app']));
  const [path = '', ...others] = images();
  expect(others).toEqual([]);

  writeFileSync(path, readFileSync(path).subarray(0, statSync(path).size - 1000));
  const stamp = await readAnew(['app']);
  expect(stamps).not.toContain(stamp);
  expect(await readAnew(['app'])).toBe(stamp);
});

test('old images are dropped', async () => {
  const { cache, images } = await offer(stamped('app'), stamped('other'));
  await openWith(['other']);
  for (let count = 0; count < 20; count += 1) {
    writeFileSync(join(cache, 'wasm-packages', `${count}.image`), '');
  }
  const stamp = await readAnew(['app']);
  expect(images()).toHaveLength(8);
  expect(await readAnew(['app'])).toBe(stamp);
});

test("an import sees the sandbox's variables and mounts, and then nothing is cached", async () => {
  const code = 'import os, extra\nseen = [os.environ["TOKEN"], extra.name]';
  const { images } = await offer(stamped('app', code));
  const source = scratchFolder();
  writeFileSync(join(source, 'extra.py'), 'name = "mounted"');

  const { sandbox, kernel } = await openWith(['app'], {
    env: { TOKEN: 's3cret', PYTHONPATH: '/mnt/more' },
    mounts: [{ source, target: '/mnt/more' }],
  });
  expect(await read(kernel, 'app', 'seen')).toEqual(['s3cret', 'mounted']);
  expect(await read(await sandbox.open(), 'app')).toBe(await read(kernel, 'app'));
  expect(await read(kernel, 'sys', 'path.count("/mnt/more")')).toBe(1);
  expect(images()).toEqual([]);
});

test('kernels share no random state, nor anything that a package drew at import', async () => {
  const drawn = {
    token: 'import secrets\nvalue = secrets.token_hex()',
    drawer: 'import random\nvalue = random.random()',
    seeded: 'import random\nvalue = random.Random().random()',
  };
  const names = Object.keys(drawn).map((name) => `has_${name}`);
  await offer(
    stamped('app'),
    ...Object.values(drawn).map((code, at) => stamped(`${names[at]}`, code)),
  );

  const code = `import multiprocessing, random, sys, tempfile
own = [random.random(), multiprocessing.current_process().authkey.hex(), tempfile.mktemp()]
final_answer(own + [sys.modules[name].value for name in ${JSON.stringify(names)}])`;
  const [first, second] = [await openWith(['app', ...names]), await openWith(['app', ...names])];
  const values = [await answerOf(first.kernel, code), await answerOf(second.kernel, code)].flat();
  expect(new Set(values).size).toBe(12);
  expect(await read(first.kernel, 'app')).toBe(await read(second.kernel, 'app'));
});

test('files that an import wrote, or left open, are there in every kernel', async () => {
  const write = 'import os\nos.makedirs("/tmp/.app/empty")\nopen("/tmp/.app/list", "w").write("x")';
  await offer(stamped('app', write), stamped('holder', 'file = open(__file__)'));
  const { sandbox, kernel } = await openWith(['app', 'holder']);
  await kernel.reset();

  for (const each of [kernel, await sandbox.open()]) {
    const code =
      'import os\nfinal_answer([*sorted(os.listdir("/tmp/.app")), *open("/tmp/.app/list")])';
    expect(await answerOf(each, code)).toEqual(['empty', 'list', 'x']);
    expect(await isLoaded(each, 'holder')).toBe(true);
    expect(await read(each, 'holder', 'file.read(6)')).toBe('import');
  }
});

test('a package that fails, crashes or outgrows the memory is left to the cell that wants it', async () => {
  const load = 'import ctypes\nctypes.CDLL(f"{__path__[0]}/lib.so")';
  await offer(
    stamped('aborts', 'import os\nos.abort()'),
    stamped('app'),
    stamped('fails', 'import app\napp.version = "spoilt"\nraise ValueError("no")'),
    stamped('greedy', 'held = bytearray(200 << 20)'),
    stamped('unlinked', load, { 'unlinked/lib.so': unlinkableLibrary() }),
    stamped('writer', 'open(__file__, "w")'),
  );
  const packages = ['aborts', 'app', 'fails', 'greedy', 'unlinked', 'writer'];
  const { kernel } = await openWith(packages, { limits: { memoryMb: 128 } });
  expect(await isLoaded(kernel, 'app')).toBe(true);
  expect(await read(kernel, 'app', 'version')).toBe('1.0');

  expect((await kernel.run('import fails')).error?.name).toBe('ValueError');
  expect((await kernel.run('import writer')).error?.name).toMatch(/OSError|PermissionError/);
  expect((await kernel.run('import unlinked')).error?.message).toContain('no_such_symbol');
  expect((await kernel.run('import greedy')).status).toBe('out-of-memory');
  expect((await kernel.run('import aborts')).status).toBe('crashed');
});

test('a package that hangs is left out with a notice, and gets another chance', async ({
  signal,
}) => {
  const { images } = await offer(stamped('app'), stamped('hangs', 'while True: pass'));
  const sources = findSources();
  const job = recordingJob();
  const installed = await installWasm(['app', 'hangs'], { ...sources, ...job });
  const limits = { ...limitsSchema.parse({}), diskMb: 16 };

  const settings = { limits, mounts: [], onProgress: job.onProgress };
  const { imports } = await loadPackageImage(sources, installed, settings, signal, 8000);
  expect(imports).toEqual({ paths: [], preload: [] });
  expect(job.notices().at(-1)).toMatch(/^hangs is not imported .* took over 8 s/);
  expect(images()).toEqual([]);
});

test('a .pth file runs once, or in each kernel if it draws a secret', async () => {
  const mark = (value: string) => ({ 'mark.pth': `import os, sys, time; sys.mark = ${value}` });
  await offer(
    stamped('app', '', mark('str(time.time_ns())')),
    stamped('drawer', '', mark('os.urandom(8).hex()')),
  );
  for (const [name, count] of [
    ['app', 1],
    ['drawer', 2],
  ] as const) {
    const { sandbox, kernel } = await openWith([name]);
    const marks = [
      await read(kernel, 'sys', 'mark'),
      await read(await sandbox.open(), 'sys', 'mark'),
    ];
    expect([new Set(marks).size, await isLoaded(kernel, name)]).toEqual([count, true]);
  }
});

// As SciPy finds OpenBLAS: beside it in its wheel, or among Pyodide's shared libraries.
test.each([
  ['app.libs/libcount.so', ['$ORIGIN/../app.libs']],
  ['.libs/libcount.so', []],
  ['libcount.so', []],
])('a library that needs %s keeps its data and its callbacks', async (path, runPaths) => {
  const code = `import contextlib, ctypes
with contextlib.suppress(OSError): ctypes.CDLL("libabsent.so")
make = ctypes.CFUNCTYPE(ctypes.c_int)
make(lambda: 0)
library = ctypes.CDLL(f"{__path__[0]}/caller.so")
callback = make(lambda: library.call())
first = callback()`;
  const files = {
    'app/caller.so': callerLibrary('libcount.so', ...runPaths),
    [path]: counterLibrary(),
  };
  await offer(stamped('app', code, files));
  const { sandbox, kernel } = await openWith(['app']);
  expect(await read(await sandbox.open(), 'app')).toBe(await read(kernel, 'app'));
  const counts = 'final_answer([app.first, app.callback(), app.library.call()])';
  expect(await answerOf(kernel, counts)).toEqual([11, 12, 13]);

  const crashed = await kernel.run('app.callback()\nimport os\nos.abort()');
  expect(crashed.state).toBe('restored');
  const number = `ctypes.c_int.in_dll(app.ctypes.CDLL("/lib/packages/${path}"), "number").value`;
  expect(await read(kernel, 'app', number)).toBe(13);
  await kernel.reset();
  expect(await read(kernel, 'app', 'callback()')).toBe(12);
});

test('an image that does not load is not used, and the packages still work', async () => {
  // With its search path gone, the library's own library cannot be found a second time.
  const code = `import ctypes, os
library = ctypes.CDLL(f"{__path__[0]}/caller.so")
del os.environ["LD_LIBRARY_PATH"]`;
  const files = {
    'app/caller.so': callerLibrary('libcount.so'),
    '.libs/libcount.so': counterLibrary(),
  };
  const { images } = await offer(stamped('app', code, files));
  expect(await readAnew(['app'], 'library.call()')).toBe(11);
  expect(images()).toEqual([]);
});

test('a library that cannot be linked fails each time, and does not spoil the next', async () => {
  await offer(stamped('app', '', { 'bad.so': unlinkableLibrary(), 'good.so': counterLibrary() }));
  const { kernel } = await openWith(['app']);
  for (let round = 0; round < 2; round += 1) {
    const cell = await kernel.run('import ctypes\nctypes.CDLL("bad.so")');
    expect(cell.error?.message).toContain('no_such_symbol');
  }
  expect(await read(kernel, 'ctypes', 'CDLL("good.so").count()')).toBe(11);
});
