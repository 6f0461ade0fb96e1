/** Compiled wheels that PyPI has for our Pyodide: C, Cython, C++ and Rust. */
import { expect, test } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { isolatePackages, skipWithoutPypi } from '../../../test/support/package-index.js';
import { openWith, shareBareImages } from '../../../test/support/wasm-packages.js';
import type { Kernel } from '../../index.js';

/** A requirement, the module that it has, Python that uses its compiled part, and the value. */
type Use = [requirement: string, module: string, expression: string, value: unknown];

const KEPT_IN_IMAGE: Use[] = [
  ['numpy==2.6.0', 'numpy', 'numpy.linalg.solve([[2, 0], [0, 4]], [2, 8]).tolist()', [1, 2]],
  ['numpy==2.6.0', 'numpy', 'numpy.fft.fft([1, 1]).real.tolist()', [2, 0]],
  [
    'contourpy==1.4.0',
    'contourpy',
    'contourpy.contour_generator(z=[[0, 0], [2, 2]]).lines(1)[0][:, 1].tolist()',
    [0.5, 0.5],
  ],
  [
    'boost-histogram==1.8.1',
    'boost_histogram as bh',
    'bh.Histogram(bh.axis.Regular(2, 0, 2)).fill([0.5, 1.5, 1.5]).values().tolist()',
    [1, 2],
  ],
  [
    'iminuit==2.33.0',
    'iminuit',
    'round(iminuit.Minuit(lambda x: (x - 3) ** 2, x=0).migrad().values["x"])',
    3,
  ],
  [
    'awkward-cpp==60',
    'awkward_cpp.lib._ext as ext',
    '[builder := ext.ArrayBuilder(), builder.integer(1), builder.real(2.5), len(builder)][-1]',
    2,
  ],
  ['blosc2==4.18.0', 'blosc2', 'blosc2.decompress(blosc2.compress(b"ab" * 400)).count(b"ab")', 400],
  ['msgspec==0.23.0', 'msgspec', 'msgspec.json.decode(b"[1, 2]", type=list[int])', [1, 2]],
  ['msgpack==1.2.4', 'msgpack._cmsgpack as fast', 'fast.unpackb(fast.Packer().pack([1]))', [1]],
  ['xxhash==4.1.0', 'xxhash', 'xxhash.xxh64(b"").hexdigest()', 'ef46db3751d8e999'],
];

// Rust seeds its hash tables as it loads, so each kernel imports these for itself.
const IN_RUST: Use[] = [
  ['pydantic-core==2.50.5', 'pydantic_core', 'pydantic_core.from_json("[1]")', [1]],
  ['jiter==0.21.0', 'jiter', 'jiter.from_json(b"[2]")', [2]],
  ['rpds-py==2026.12.2', 'rpds', 'rpds.HashTrieMap().insert("a", 3)["a"]', 3],
  [
    'cramjam==2.15.1',
    'cramjam',
    'bytes(cramjam.zstd.decompress(cramjam.zstd.compress(b"abc"))).decode()',
    'abc',
  ],
  [
    'python-calamine==0.12.0',
    'python_calamine as calamine, openpyxl',
    `[book := openpyxl.Workbook(), book.active.append([4, "b"]), book.save("a.xlsx"),
  calamine.load_workbook("a.xlsx").get_sheet_by_index(0).to_python()][-1]`,
    [[4, 'b']],
  ],
];

async function expectToWork(kernel: Kernel, uses: Use[]) {
  for (const [, module, expression, value] of uses) {
    const code = `import ${module}\nfinal_answer(${expression})`;
    expect(await answerOf(kernel, code), code).toEqual(value);
  }
}

test.for([
  ['C, Cython and C++', KEPT_IN_IMAGE, []],
  ['Rust', IN_RUST, ['openpyxl==3.1.5']],
] as const)(
  'wheels in %s work when opened, after a crash and after a reset',
  { timeout: 300_000 },
  async ([, uses, more], context) => {
    await skipWithoutPypi(context);
    isolatePackages();
    shareBareImages();
    const { kernel } = await openWith([...uses.map(([requirement]) => requirement), ...more]);
    await expectToWork(kernel, uses);

    await kernel.run('kept = [1]');
    expect((await kernel.run('import os\nkept.clear()\nos.abort()')).state).toBe('restored');
    expect((await kernel.run('kept')).value).toBe('[1]');
    await expectToWork(kernel, uses);

    await kernel.reset();
    expect((await kernel.run('kept')).error?.name).toBe('NameError');
    await expectToWork(kernel, uses);
  },
);

test("numpy comes from the image, with each kernel's own numbers, limits and snapshots", async (context) => {
  await skipWithoutPypi(context);
  isolatePackages();
  shareBareImages();
  const packages = ['numpy==2.6.0', 'threadpoolctl==3.6.0'];
  const { sandbox, kernel } = await openWith(packages, { limits: { memoryMb: 128 } });
  const other = await sandbox.open();

  const draw = `import numpy
final_answer([numpy.random.random(), numpy.random.default_rng().random()])`;
  const drawn = [await answerOf(kernel, draw), await answerOf(other, draw)];
  await other.reset();
  expect(new Set([...drawn, await answerOf(other, draw)].flat()).size).toBe(6);

  // What an image holds is frozen, and so is not listed by the collector.
  const isFrozen = 'import gc\nfinal_answer(all(o is not vars(numpy) for o in gc.get_objects()))';
  expect(await answerOf(kernel, isFrozen)).toBe(true);

  await kernel.run('kept = numpy.arange(4)');
  expect((await kernel.run('kept += 1\nnumpy.ones(1 << 25)')).status).toBe('out-of-memory');
  const twin = await kernel.fork();
  const next = 'final_answer([kept.tolist(), numpy.random.random()])';
  const inTwin = await answerOf(twin, next);
  expect(inTwin).toEqual([[0, 1, 2, 3], expect.any(Number)]);
  expect(await answerOf(kernel, next)).toEqual(inTwin);

  // scikit-learn makes this call, for which threadpoolctl would want Pyodide's bridge.
  const pools = await kernel.run('import threadpoolctl\nthreadpoolctl.threadpool_info()');
  expect([pools.value, pools.stderr]).toEqual(['[]', '']);
});
