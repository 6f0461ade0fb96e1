import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import { recordingJob, sha256Of } from '../../../test/support/model-hub.js';
import {
  isolatePackages,
  pyodideWith,
  serve,
  skipWithoutPypi,
  startIndex,
  useIndex,
  wheel,
  zipped,
} from '../../../test/support/package-index.js';
import { packageRoot } from '../../core/paths.js';
import { installWasm } from './install.js';
import { readInstalled } from './installed.js';

const WASM = { tag: 'cp314-cp314-pyemscripten_2026_0_wasm32' };
const LINUX = { tag: 'cp314-cp314-manylinux_2_28_x86_64' };

const install = (requirements: string[], pyodideFolder = pyodideWith(), job = recordingJob()) =>
  installWasm(requirements, { pyodideFolder, ...job });

/** All that ends up in the folder, dependencies too. */
async function contents(...args: Parameters<typeof install>): Promise<string> {
  const packages = await readInstalled((await install(...args)).folder);
  return packages.map(({ name, version }) => `${name} ${version}`).join(', ');
}

describe.for(['json', 'html'] as const)('from an index in %s', (form) => {
  const distributions = [
    wheel('app', '1.0', {
      requires: [
        'Base (<2)',
        'app[charts]; extra == "all"',
        'plot; extra == "Charts"',
        'colorama; os_name == "nt" or python_version < "3.9"',
        'shim; sys_platform == "emscripten" and python_version >= "3.14"',
        'devtool @ https://example.invalid/devtool.zip ; extra == "dev"',
      ],
    }),
    ...['1.9', '1.10', '2.0', '3.0rc1'].map((version) => wheel('base', version)),
    { ...wheel('base', '2.1'), yanked: true },
    { ...wheel('base', '2.2'), requiresPython: '>=3.8,<3.14' },
    wheel('base', '2.3', { headers: ['Requires-Python: >=3.15'] }),
    wheel('base', '2.4', LINUX),
    wheel('plot', '1.0', { requires: ['app'] }),
    wheel('shim', '0.1b1'),
    wheel('picky', '1.0', { requires: ['base<1.10'] }),
    wheel('picky', '2.0', { requires: ['compiled'] }),
    wheel('compiled', '1.0', LINUX),
    wheel('compiled', '1.0', { tag: 'cp313-cp313-pyemscripten_2025_0_wasm32' }),
    wheel('linked', '1.0', { requires: ['base @ https://example.invalid/base.zip'] }),
    { ...wheel('tampered', '1.0'), sha256: '0'.repeat(64) },
  ];

  test.each([
    [['base'], 'base 2.0'],
    [['base==2.1'], 'base 2.1'],
    [['base>=2.0rc1'], 'base 3.0rc1'],
    [['app'], 'app 1.0, base 1.10, shim 0.1b1'],
    [['app[all]'], 'app 1.0, base 1.10, plot 1.0, shim 0.1b1'],
    [['base', 'picky'], 'base 1.9, picky 1.0'],
  ])('%j gives %s', async (requirements, expected) => {
    await useIndex(distributions, { form });
    expect(await contents(requirements)).toBe(expected);
  });

  test.each([
    [['nothing'], /No package named nothing is on http/],
    [['compiled'], /No wheel of compiled runs on the wasm backend.*native backend/],
    [['picky>1'], /No wheel of compiled \(for picky 2.0\)/],
    [['base>4'], /Versions that fit include 3.0rc1/],
    [['app', 'base>=2'], /conflict: base>=2 and base<2 \(for app 1.0\)/],
    [['linked'], /not a name with versions/],
    [['tampered'], /wrong SHA-256/],
  ])('%j is refused', async (requirements, message) => {
    await useIndex(distributions, { form });
    await expect(install(requirements)).rejects.toMatchObject({
      code: 'package-failed',
      message: expect.stringMatching(message),
    });
  });
});

test('prefers a compiled wheel, reports its bytes, and then needs no index', async () => {
  const fast = wheel('app', '1.0', { ...WASM, files: { 'app.abi3.so': '' } });
  const index = await useIndex([wheel('app', '1.0'), fast]);
  const job = recordingJob();
  const installed = await install(['app'], pyodideWith(), job);

  expect(existsSync(join(installed.folder, 'app.abi3.so'))).toBe(true);
  expect(job.progress).toContainEqual({
    type: 'bytes',
    message: `Downloading ${fast.fileName}`,
    doneBytes: fast.content.length,
    totalBytes: fast.content.length,
  });

  index.close();
  expect(await install(['app'])).toEqual(installed);
});

test("an index's credentials go to its origin alone, and into no error", async () => {
  const app = wheel('app', '1.0');
  const storage = await startIndex([app]);
  const index = await useIndex([wheel('own', '1.0')], { credentials: 'me:s3/cret' });
  const signIn = (url: string, user: string) =>
    vi.stubEnv('PIP_INDEX_URL', `${url.replace('//', `//${user}@`)}/simple`);
  const failure = () => install(['other']).then(String, (error) => inspect(error));

  signIn(index.url, 'me:s3%2Fcret');
  expect(await contents(['own'])).toBe('own 1.0');
  for (const user of ['me:s3%2Fcret', 'me:s3/cret', 'me:s3 c@ret', 's3cret']) {
    signIn(index.url, user);
    expect(await failure()).toMatch(/^CodewrightError(?!.*(s3|ret@))/s);
  }

  const link = `<a href="${storage.url}/files/${app.fileName}">`;
  signIn((await serve((_, response) => response.end(link))).url, 'me:s3cret');
  expect(await contents(['app'])).toBe('app 1.0');
  expect(storage.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

describe("Pyodide's builds", () => {
  const blas = { name: 'libblas', version: '1', fileName: 'libblas-1.zip' };
  const builds = [
    {
      ...wheel('frames', '3.0', {
        ...WASM,
        requires: ['num_core>=2.1', 'dropped', 'sheets; extra == "excel"'],
      }),
      depends: ['Num_Core'],
    },
    { ...wheel('num-core', '2.0', WASM), depends: ['libblas'] },
    zipped(blas, { 'libblas.so': 'code' }),
  ];
  const onIndex = [
    ...['1.0', '2.5'].map((version) => wheel('num-core', version, WASM)),
    wheel('sheets', '1.0'),
    wheel('libblas', '1'),
  ];

  async function setUp() {
    const index = await useIndex(onIndex);
    const folder = pyodideWith(builds);
    vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', folder);
    return { index, folder };
  }

  test.each(['folder', 'server'])('come from a %s, and no index is asked', async (place) => {
    const { index, folder } = await setUp();
    if (place === 'server') {
      vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', `${(await startIndex(builds)).url}/files/`);
    }
    const installed = await install(['frames'], folder);

    expect(installed.packages).toEqual([{ name: 'frames', version: '3.0', modules: ['frames'] }]);
    expect(await contents(['frames'], folder)).toBe('frames 3.0, num-core 2.0');
    expect(readFileSync(join(installed.folder, '.libs/libblas.so'), 'utf8')).toBe('code');
    expect(index.paths()).toEqual([]);
  });

  test('mix with wheels for extras and for other versions', async () => {
    const { folder } = await setUp();
    const mixed = await contents(['frames[excel]', 'num-core>2'], folder);

    expect(mixed).toBe('frames 3.0, num-core 2.5, sheets 1.0');
    await expect(install(['frames', 'num-core<2'], folder)).rejects.toThrow('conflict');
  });

  test.each(['folder', 'server'])('are refused if a %s has altered them', async (place) => {
    const { folder } = await setUp();
    const altered = [wheel('num-core', '2.0', { ...WASM, files: {} })];
    const source =
      place === 'folder' ? pyodideWith(altered) : `${(await startIndex(altered)).url}/files`;
    vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', source);

    await expect(install(['num-core'], folder)).rejects.toThrow('wrong SHA-256');
  });

  test('give way to the index when out of reach, but for shared libraries', async () => {
    const { folder } = await setUp();
    const cdn = await serve((request) => request.destroy());
    vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', cdn.url);
    const job = recordingJob();

    expect(await contents(['num-core'], folder, job)).toBe('num-core 2.5');
    expect(job.notices()[1]).toMatch(/build of num-core.*connection.*failed/);
    for (const name of ['frames', 'libblas']) {
      await expect(install([name], folder)).rejects.toThrow(/CODEWRIGHT_PYODIDE_PACKAGES.*native/);
    }
  });
});

describe('unpacking', () => {
  test("takes a wheel's libraries out of its .data folder", async () => {
    const paths = ['purelib/pure.py', 'platlib/plat/__init__.py', 'scripts/run.py'];
    const files = Object.fromEntries(paths.map((path) => [`app-1.0.data/${path}`, '']));
    await useIndex([wheel('app', '1.0', { files })]);
    const { folder, packages } = await install(['app']);

    expect(readdirSync(folder).sort()).toEqual(['app-1.0.dist-info', 'plat', 'pure.py']);
    expect(packages[0]?.modules).toEqual(['plat', 'pure']);
  });

  test.each(['../../../out', '..\\..\\..\\out', 'a.data/purelib/../../../out', 'absolute'])(
    'refuses the path %s',
    async (path) => {
      const distributions = [wheel('other', '1.0')];
      const { cache } = await useIndex(distributions);
      const name = path === 'absolute' ? join(cache, 'packages', 'out') : path;
      distributions.push(wheel('app', '1.0', { files: { [name]: '' } }));

      await expect(install(['app'])).rejects.toThrow("can't be unpacked");
      expect(readdirSync(join(cache, 'packages'))).toEqual([]);
    },
  );

  test.each([
    [3e9, 'holds over 2.0 GB'],
    [10, 'too many bytes'],
  ])('refuses an entry that claims to have %i bytes', async (size, message) => {
    const app = wheel('app', '1.0', { files: { 'big.py': '#'.repeat(100_000) } });
    const content = Buffer.from(app.content);
    content.writeUInt32LE(size, content.indexOf('PK\x01\x02') + 24);
    await useIndex([{ ...app, content, sha256: sha256Of(content) }]);

    await expect(install(['app'])).rejects.toThrow(message);
  });
});

test('installs from PyPI for the real Pyodide, compiled wheels too', async (context) => {
  await skipWithoutPypi(context);
  isolatePackages();
  const pyodideFolder = join(packageRoot, 'node_modules', 'pyodide');
  const { folder, packages } = await install(['python-slugify', 'pydantic-core'], pyodideFolder);

  expect(packages.flatMap(({ modules }) => modules)).toEqual(['pydantic_core', 'slugify']);
  expect(readdirSync(folder)).toContain('typing_extensions.py');
  expect(readdirSync(join(folder, 'pydantic_core')).join()).toContain('wasm32-emscripten.so');
});
