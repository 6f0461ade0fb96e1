import { expect, test } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { useIndex, wheel } from '../../../test/support/package-index.js';
import { openWith, shareBareImages } from '../../../test/support/wasm-packages.js';

test('a pure wheel and its dependency can be imported and read, not changed, and outlast a reset', async () => {
  const files = { 'app/__init__.py': 'from lib import version', 'app/data.txt': 'é' };
  await useIndex([wheel('app', '1.0', { requires: ['lib>=2'], files }), wheel('lib', '2.1')]);
  shareBareImages();
  const { sandbox, kernel } = await openWith(['app']);
  expect(sandbox.packages).toEqual(['app']);

  await kernel.reset();
  const code = `import app, importlib.metadata as metadata, importlib.resources as resources
final_answer([app.version, metadata.version("app"), resources.files(app).joinpath("data.txt").read_text()])`;
  expect(await answerOf(kernel, code)).toEqual(['2.1', '1.0', 'é']);
  expect((await kernel.run('open(app.__file__, "w")')).status).toBe('error');
});
