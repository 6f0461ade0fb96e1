import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cacheFolder } from '../../src/core/paths.js';
import { Agent, createSandbox, type SandboxOptions } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { AVAILABLE, answerOf, optionsFor } from '../support/backends.js';
import { type IndexOptions, useIndex, wheel } from '../support/package-index.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';
import { shareBareImages } from '../support/wasm-packages.js';

const THING = {
  // The machine's Python has pip, which a kernel must find missing, and not unreadable.
  'app/__init__.py': `from lib import version
class Thing: pass
def main():
    try: import pip
    except ImportError: pass
    print(version)`,
  'app-1.0.dist-info/entry_points.txt': '[console_scripts]\napp-version = app:main\n',
};
const WHEELS = [
  wheel('app', '1.0', { requires: ['lib'], files: THING }),
  wheel('picky', '1.0', { requires: ['lib>=2'] }),
  ...['1.0', '2.0'].map((version) => wheel('lib', version)),
  wheel('other', '1.0'),
];

describe.for(AVAILABLE.filter((each) => each !== 'docker'))(
  'installs on %s',
  { timeout: 240_000 },
  (backend) => {
    async function create(options: SandboxOptions) {
      if (backend === 'wasm' && !existsSync(join(cacheFolder(), 'wasm'))) shareBareImages();
      const sandbox = await createSandbox({ onProgress() {}, ...optionsFor(backend), ...options });
      onTestFinished(() => sandbox.close());
      return sandbox;
    }

    test('a package is for one kernel, outside its time limit, and is there again when it wakes', async () => {
      const slow: IndexOptions = { beforeFile: () => sleep(1500) };
      const wheels = [...WHEELS];
      await useIndex(wheels, slow);
      const onProgress = vi.fn();
      const sandbox = await create({ installs: ['app'], onProgress });
      const [kernel, neighbour] = [await sandbox.open(), await sandbox.open()];

      await kernel.run('import importlib.metadata\nkept = 1');
      const cell = await kernel.run('%pip install -q app  # as in a notebook', { timeoutMs: 2500 });
      expect([cell.error, cell.stdout]).toEqual([undefined, 'Installed app 1.0, lib 2.0.\n']);
      expect(onProgress).toHaveBeenCalledWith({ type: 'notice', message: 'Installed app 1.0.' });
      expect(
        await answerOf(
          kernel,
          'import app\nthing = app.Thing()\nfinal_answer([kept, app.version])',
        ),
      ).toEqual([1, '2.0']);
      expect((await neighbour.run('import app')).error?.name).toBe('ModuleNotFoundError');
      expect((await kernel.run('install_packages(["app"])')).stdout).toBe(
        'That is installed already.\n',
      );
      if (backend !== 'wasm') {
        const command = 'app-version';
        expect((await kernel.run(command, { language: 'bash' })).stdout).toBe('2.0\n');
      }

      // On another machine, after a newer version has come out.
      const { data } = await kernel.snapshot();
      wheels.push(wheel('lib', '3.0'));
      vi.stubEnv('CODEWRIGHT_CACHE', scratchFolder());
      const woken = await (await create({ installs: ['app'] })).open({ from: data });
      expect(await answerOf(woken, 'final_answer([type(thing).__name__, app.version])')).toEqual([
        'Thing',
        '2.0',
      ]);

      const shut = await (await (await create({})).open({ from: data })).run('kept');
      expect(shut.value).toBe('1');
      expect(shut.dropped).toContainEqual({
        name: 'app',
        reason: expect.stringContaining('no `installs`'),
      });

      await kernel.reset();
      expect((await kernel.run('import app')).error?.name).toBe('ModuleNotFoundError');
    });

    test('what is not listed, or would replace a package, is refused by name', async () => {
      const index = await useIndex(WHEELS);
      const sandbox = await create({ packages: ['lib<2'], installs: ['app', 'picky', 'lib'] });
      const kernel = await sandbox.open();
      const refusalOf = async (given: string) =>
        (await kernel.run(`install_packages(${given})`)).error?.message;

      expect(await refusalOf('"other"')).toBe(
        'other may not be installed. These may: app, picky, lib',
      );
      expect(await refusalOf('"app[more]"')).toMatch(/may not be installed/);
      expect(await refusalOf(`"app @ ${index.url}/a.whl"`)).toMatch(/URL/);
      expect(await refusalOf('"--index-url", "x"')).toMatch(/takes only requirements/);
      expect(index.paths().join()).not.toContain('other');
      expect(await refusalOf('"lib==2.0"')).toMatch(
        /lib==2.0 was asked for, but this kernel has 1.0/,
      );
      expect(await refusalOf('"picky"')).toMatch(/picky needs lib 2.0, but this kernel has 1.0/);
      expect(
        await answerOf(kernel, 'install_packages("app")\nimport app\nfinal_answer(app.version)'),
      ).toBe('1.0');
    });
  },
);

test('the model is told, and a cell that installed can be retraced', {
  timeout: 120_000,
}, async () => {
  await useIndex(WHEELS);
  const [{ tools }, store] = [shopTools(), await scratchStore()];
  const options = { tools, sandbox: { installs: true }, onProgress() {} };
  const cells = [
    'import app',
    'install_packages("app")\nimport app\npay(1)\nfinal_answer(app.version)',
  ];
  const model = scriptedModel(cells.map(python));
  const first = new Agent({ ...options, model, store });
  const paused = await first.run('Pay.').finally(() => first.close());
  const told = model.requests
    .at(-1)
    ?.filter(({ content }) => content.includes('install_packages("name")'));
  expect(told?.map(({ role }) => role)).toEqual(['system', 'user']);

  const second = new Agent({
    ...options,
    model: scriptedModel([]),
    store: await scratchStore(store.path),
  });
  onTestFinished(() => second.close());
  expect((await second.resume(paused.runId, deciding(paused))).answer).toBe('2.0');
});

test.each<[SandboxOptions, RegExp]>([
  [{ image: 'a', installs: true }, /put them in its image/],
  [{ backend: 'local', network: { allow: ['a.test'] } }, /has your whole network/],
  [{ installs: ['./a.whl'] }, /a\.whl/],
])('%j is refused', async (options, message) => {
  await expect(createSandbox(options)).rejects.toThrow(message);
});

test('with the door shut, or in a sealed kernel, there is no such function', async () => {
  const open = await createSandbox({ installs: true });
  onTestFinished(() => open.close());
  const sealed = await (await open.open({ sealed: true })).fork();
  expect((await sealed.run('install_packages("app")')).error?.name).toBe('NameError');

  const sandbox = await createSandbox();
  onTestFinished(() => sandbox.close());
  expect((await (await sandbox.open()).run('install_packages("app")')).error?.name).toBe(
    'NameError',
  );
});
