import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import {
  isolatePackages,
  skipWithoutPypi,
  useIndex,
  wheel,
} from '../../../test/support/package-index.js';
import { cacheFolder } from '../../core/paths.js';
import { createSandbox } from '../../index.js';

const USUAL_IMAGES = join(cacheFolder(), 'wasm');

async function openWith(packages: string[]) {
  // The test's own cache is empty, and an image takes seconds to make.
  mkdirSync(USUAL_IMAGES, { recursive: true, mode: 0o700 });
  symlinkSync(USUAL_IMAGES, join(cacheFolder(), 'wasm'), 'junction');

  const sandbox = await createSandbox({ backend: 'wasm', packages, onProgress() {} });
  onTestFinished(() => sandbox.close());
  return { sandbox, kernel: await sandbox.open() };
}

test('a pure wheel and its dependency can be imported and read, not changed, and outlast a reset', async () => {
  const files = { 'app/__init__.py': 'from lib import version', 'app/data.txt': 'é' };
  await useIndex([wheel('app', '1.0', { requires: ['lib>=2'], files }), wheel('lib', '2.1')]);
  const { sandbox, kernel } = await openWith(['app']);
  expect(sandbox.packages).toEqual(['app']);

  await kernel.reset();
  const code = `import app, importlib.metadata as metadata, importlib.resources as resources
final_answer([app.version, metadata.version("app"), resources.files(app).joinpath("data.txt").read_text()])`;
  expect(await answerOf(kernel, code)).toEqual(['2.1', '1.0', 'é']);
  expect((await kernel.run('open(app.__file__, "w")')).status).toBe('error');
});

test('a compiled wheel from PyPI loads before the first cell, so a stop is still undone', async (context) => {
  await skipWithoutPypi(context);
  isolatePackages();
  const { kernel } = await openWith(['pydantic-core==2.50.5']);
  await kernel.run('from pydantic_core import from_json\nkept = from_json("[1]")');
  expect(
    (await kernel.run('kept.clear()\nwhile True: from_json("{}")', { timeoutMs: 200 })).state,
  ).toBe('restored');
  expect(await answerOf(kernel, 'final_answer(kept + from_json("[2]"))')).toEqual([1, 2]);

  await kernel.reset();
  expect(await answerOf(kernel, 'import pydantic_core\nfinal_answer("kept" in globals())')).toBe(
    false,
  );
});
