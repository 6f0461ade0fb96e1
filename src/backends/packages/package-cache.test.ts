import { EventEmitter, once } from 'node:events';
import { chmodSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { recordingJob } from '../../../test/support/model-hub.js';
import { pyodideWith, useIndex, wheel } from '../../../test/support/package-index.js';
import { start } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { installWasm } from './install.js';

const install = (requirements: string[]) =>
  installWasm(requirements, { pyodideFolder: pyodideWith(), ...recordingJob() });

/** An index that sends no file until it is told to. */
async function heldIndex() {
  const events = new EventEmitter();
  const asked = once(events, 'asked');
  const released = once(events, 'released');
  const beforeFile = () => {
    events.emit('asked');
    return released;
  };
  const index = await useIndex([wheel('app', '1.0'), wheel('other', '1.0')], { beforeFile });
  return { ...index, asked, release: () => events.emit('released') };
}

const contents = `
  import { installNative, installWasm } from './install.js';
  const [backend, name, pyodideFolder] = process.argv.slice(2);
  const options = { onProgress: ({ message }) => console.error(message), pyodideFolder };
  const installing =
    backend === 'native'
      ? installNative([name], { executable: 'python3', tag: 'test' }, options)
      : installWasm([name], options);
  installing.then((installed) => console.log(JSON.stringify(installed)));`;
const stdin = { contents, resolveDir: import.meta.dirname };
// The CommonJS packages that are taken in call `require`.
const banner = {
  js: "const require = (await import('node:module')).createRequire(import.meta.url);",
};
const [installer] = buildSync({
  stdin,
  banner,
  bundle: true,
  format: 'esm',
  platform: 'node',
  write: false,
}).outputFiles;

describe.for(['native', 'wasm'])('between processes, on %s', (backend) => {
  function startInstall(name: string) {
    const script = join(scratchFolder(), 'install.mjs');
    writeFileSync(script, installer?.contents ?? '');

    const settings = Object.entries(process.env).flatMap(([key, value = '']) =>
      /^(?:PIP|UV|CODEWRIGHT_PYODIDE)_/.test(key) ? [[key, value]] : [],
    );
    return start([script, backend, name, pyodideWith()], { env: Object.fromEntries(settings) });
  }

  test('one installs while the other waits, and both get the folder', async () => {
    const { asked, release, cache } = await heldIndex();
    const first = startInstall('app');
    await asked;
    const second = startInstall('app');
    await second.shows('Waiting for another process');
    release();

    const [maker, waiter] = await Promise.all([first.finished, second.finished]);
    expect(JSON.parse(maker.stdout).packages).toMatchObject([{ name: 'app' }]);
    expect(waiter.stdout).toBe(maker.stdout);
    expect(waiter.stderr).not.toContain('Installing');
    expect(readdirSync(join(cache, 'packages'))).toHaveLength(1);
  });

  test('what a killed one leaves is never used, and the next clears it away', async () => {
    const { asked, release, cache } = await heldIndex();
    const killed = startInstall('app');
    await asked;
    killed.child.kill('SIGKILL');
    await killed.finished;
    release();
    expect(readdirSync(join(cache, 'packages')).join()).toMatch(/^unfinished-\w+$/);

    // Spares the wait for its lock to go stale.
    utimesSync(join(cache, 'packages.lock'), 0, 0);
    expect((await startInstall('app').finished).stderr).toContain('Installed app 1.0');
    await startInstall('other').finished;
    expect(readdirSync(join(cache, 'packages')).join()).toMatch(/^\w{24},\w{24}$/);
  });
});

test('order, spelling and credentials do not make a new entry, but another index does', async () => {
  const distributions = [wheel('a-b', '1.0'), wheel('c', '1.0')];
  const { url } = await useIndex(distributions);
  const { folder } = await install(['a-b', 'c']);

  vi.stubEnv('PIP_INDEX_URL', `${url.replace('//', '//me:token@')}/simple`);
  expect((await install(['C', 'A.b', 'c'])).folder).toBe(folder);

  vi.stubEnv('PIP_EXTRA_INDEX_URL', `${url}/more`);
  expect((await install(['a-b', 'c'])).folder).not.toBe(folder);
});

test('a damaged entry is made again', async () => {
  await useIndex([wheel('app', '1.0')]);
  const installed = await install(['app']);
  const manifest = join(installed.folder, '..', 'installed.json');

  chmodSync(manifest, 0o644);
  writeFileSync(manifest, '[{');
  expect(await install(['app'])).toEqual(installed);

  rmSync(installed.folder, { recursive: true });
  expect(readdirSync((await install(['app'])).folder)).toContain('app');
});

test("a cache that can't be written to says what to do", async () => {
  const { cache } = await useIndex([wheel('app', '1.0')]);
  chmodSync(cache, 0o555);
  onTestFinished(() => chmodSync(cache, 0o755));
  // No mode stops root, but a file in the way does.
  if (process.getuid?.() === 0) vi.stubEnv('CODEWRIGHT_CACHE', import.meta.filename);

  await expect(install(['app'])).rejects.toMatchObject({
    code: 'file-error',
    message: expect.stringContaining('Set CODEWRIGHT_CACHE'),
  });
});

test.each([
  '',
  '--pre',
  '-r x',
  'app --pre',
  'app\n--pre',
  '.',
  './app',
  'C:\\app',
  'app.whl',
  'app.tar.gz[extra]',
  'app==1+a.zip',
  'app===../x',
  'app>=',
  'app; os_name == "posix"',
  'app @ https://me:s3cret@example.invalid/app',
  'git+https://example.invalid/app',
])('%j is not a requirement', async (text) => {
  await useIndex([]);
  await expect(install([text])).rejects.toMatchObject({
    code: 'invalid-option',
    message: expect.not.stringContaining('s3cret'),
  });
});
