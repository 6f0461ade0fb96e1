import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/processes.js';
import { PAGES } from './pages.js';
import { newProject } from './project.js';

// Together, as the compiler takes seconds to start.
test('the snippets and the type tests compile against the built package, under strict', async () => {
  const cwd = newProject();
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  const files = PAGES.flatMap(({ path, snippets }) =>
    snippets
      .filter(({ kind }) => kind === 'ts' || kind === 'js')
      .map(({ kind, code, line, fileName }) => {
        // A folder for each page, as its files may import each other.
        mkdirSync(join(cwd, path), { recursive: true });
        const name = join(path, fileName ?? `line-${line}.${kind}`);
        writeFileSync(join(cwd, name), code);
        return name;
      }),
  );
  expect(files).not.toEqual([]);
  files.push(resolve('test/workflow/typed-workflow.ts'));

  // scripts/check-install.js checks our declarations themselves, without skipLibCheck.
  const flags =
    '--strict --module nodenext --types node --allowJs --checkJs --skipLibCheck --noEmit --allowImportingTsExtensions';
  const tsc = resolve('node_modules/typescript/bin/tsc');
  const { stdout, code } = await start([tsc, ...flags.split(' '), ...files], { cwd }).finished;
  expect({ stdout, code }).toEqual({ stdout: '', code: 0 });
});
