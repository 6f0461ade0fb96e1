import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { recordingJob } from '../../../test/support/model-hub.js';
import {
  isolatePackages,
  skipWithout,
  skipWithoutPypi,
  startIndex,
  useIndex,
  wheel,
  zipped,
} from '../../../test/support/package-index.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { installNative } from './install.js';

const executable = execFileSync('python3', ['-c', 'import sys; print(sys.executable)'], {
  encoding: 'utf8',
}).trim();
const hasUv = spawnSync('uv', ['--version']).status === 0;

const install = (requirements: string[], job = recordingJob()) =>
  installNative(requirements, { executable, tag: 'test' }, job);

/** A source package whose build would leave `witness` behind. */
function source(name: string, witness: string) {
  const identity = { name, version: '1.0', fileName: `${name}-1.0.zip` };
  return zipped(identity, {
    [`${name}-1.0/pyproject.toml`]:
      '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    [`${name}-1.0/backend.py`]: touching(witness),
  });
}

function touching(witness: string): string {
  return `import pathlib; pathlib.Path(${JSON.stringify(witness)}).touch()\n`;
}

function hideUv(): void {
  vi.stubEnv('PATH', scratchFolder());
  onTestFinished(() => void vi.unstubAllEnvs());
}

describe.for(['pip', 'uv'])('with %s', (installer) => {
  beforeEach((context) => (installer === 'uv' ? skipWithout(context, 'uv', hasUv) : hideUv()));

  test('installs, compiles and seals, then answers from the cache alone', async () => {
    const index = await useIndex([
      wheel('my-app', '1.0', {
        requires: ['base<2', 'plot; extra == "charts"'],
        headers: ['Provides-Extra: charts'],
      }),
      wheel('base', '1.5'),
      wheel('base', '2.0'),
      wheel('plot', '3.0'),
    ]);
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));

    const job = recordingJob();
    const installed = await install(['My_App [charts] >= 1'], job);
    const { folder, packages } = installed;

    expect(packages).toEqual([{ name: 'my-app', version: '1.0', modules: ['my_app'] }]);
    expect(readdirSync(folder)).toEqual(expect.arrayContaining(['base-1.5.dist-info', 'plot']));
    expect(readdirSync(join(folder, 'base/__pycache__'))).toHaveLength(1);
    expect(statSync(folder).mode & 0o777).toBe(0o755);
    expect(statSync(join(folder, 'base/__init__.py')).mode & 0o777).toBe(0o444);
    expect(job.notices()).toEqual([
      `Installing my-app[charts]>=1 with ${installer}.`,
      'Installed my-app 1.0.',
    ]);

    index.close();
    const noPython = { executable: '/no/such/python', tag: 'test' };
    expect(await installNative(['my-app[charts]>=1'], noPython, job)).toEqual(installed);
  });

  test('runs no code from a package or from the current folder', async () => {
    const folder = scratchFolder();
    const witness = join(folder, 'ran');
    const code = touching(witness);
    const files = { 'eager.py': code, 'eager.pth': code, 'sitecustomize.py': code };
    const distributions = [wheel('eager', '1.0', { files }), source('unbuilt', witness)];
    const { url } = await useIndex(distributions);
    distributions.push(
      wheel('sly', '1.0', { requires: [`unbuilt @ ${url}/files/unbuilt-1.0.zip`] }),
    );

    for (const name of ['pip.py', 'json.py', 'sitecustomize.py']) {
      writeFileSync(join(folder, name), code);
    }
    const cwd = process.cwd();
    process.chdir(folder);
    onTestFinished(() => process.chdir(cwd));

    await install(['eager']);
    await expect(install(['unbuilt'])).rejects.toThrow('source packages are never built');
    await expect(install(['sly'])).rejects.toThrow('depends on a URL');
    expect(existsSync(witness)).toBe(false);
  });

  test.each([
    [['nothing'], /no package (named nothing|of that name)/i],
    [['foreign'], /No wheel fits/],
    [['base==9'], /No wheel fits/],
    [['app', 'base==2'], /versions asked for conflict/],
    [['tampered'], /does not match its checksum/],
  ])('explains why %j fails, and keeps nothing', async (requirements, message) => {
    const { cache } = await useIndex([
      wheel('app', '1.0', { requires: ['base==1'] }),
      wheel('base', '1'),
      wheel('base', '2'),
      wheel('foreign', '1.0', { tag: 'cp27-cp27m-win32' }),
      { ...wheel('tampered', '1.0'), sha256: '0'.repeat(64) },
    ]);

    await expect(install(requirements)).rejects.toMatchObject({
      code: 'package-failed',
      message: expect.stringMatching(message),
    });
    expect(readdirSync(join(cache, 'packages'))).toEqual([]);
  });

  test("uses the credentials in pip's configuration file, and never shows them", async () => {
    isolatePackages();
    const index = await startIndex([wheel('app', '1.0')], { credentials: 'me:s3cret' });
    const file = join(scratchFolder(), 'pip.conf');
    vi.stubEnv('PIP_CONFIG_FILE', file);
    const signIn = (user: string) =>
      writeFileSync(file, `[global]\nindex-url = ${index.url.replace('//', `//${user}@`)}/simple`);
    const failure = () => install(['app==1']).then(String, (error) => inspect(error));

    signIn('me:s3cret');
    await install(['app']);

    signIn('s3cret-token');
    const refused = await failure();
    expect(refused).toContain('credentials in its URL');

    index.close();
    const unreachable = await failure();
    expect(unreachable).toContain('Check the network');
    expect(refused + unreachable).not.toContain('s3cret');
  });

  test('an abort stops the installer and leaves nothing', async () => {
    const controller = new AbortController();
    const beforeFile = () => new Promise(() => controller.abort(new Error('stopped')));
    const { cache } = await useIndex([wheel('app', '1.0')], { beforeFile });

    const job = { ...recordingJob(), signal: controller.signal };
    await expect(install(['app'], job)).rejects.toThrow(/^stopped$/);
    expect(readdirSync(join(cache, 'packages'))).toEqual([]);
  });

  test('installs from PyPI', async (context) => {
    await skipWithoutPypi(context);
    isolatePackages();
    const { packages } = await install(['six==1.17.0']);
    expect(packages).toEqual([{ name: 'six', version: '1.17.0', modules: ['six'] }]);
  });
});

test("uv's own index comes before pip's", async (context) => {
  skipWithout(context, 'uv', hasUv);
  await useIndex([wheel('app', '1.0')]);
  expect((await install(['app'])).packages).toMatchObject([{ version: '1.0' }]);

  vi.stubEnv('UV_DEFAULT_INDEX', `${(await startIndex([wheel('app', '2.0')])).url}/simple`);
  expect((await install(['app'])).packages).toMatchObject([{ version: '2.0' }]);
});

describe('a Python with no pip', () => {
  function barePython() {
    const folder = scratchFolder();
    execFileSync(executable, ['-m', 'venv', '--without-pip', folder]);
    hideUv();
    return { executable: join(folder, 'bin', 'python'), tag: 'bare' };
  }

  test('borrows one from PyPI', async (context) => {
    await skipWithoutPypi(context);
    isolatePackages();
    const { folder, packages } = await installNative(['six'], barePython(), recordingJob());

    expect(packages).toMatchObject([{ name: 'six' }]);
    expect(readdirSync(folder)).not.toContain('pip');
  });

  test('does not run one that fails its checksum', async () => {
    await useIndex([{ ...wheel('pip', '99.0'), sha256: '0'.repeat(64) }]);
    await expect(installNative(['six'], barePython(), recordingJob())).rejects.toThrow('SHA-256');
  });
});
