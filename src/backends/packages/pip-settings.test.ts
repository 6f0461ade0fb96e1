import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { isolatePackages } from '../../../test/support/package-index.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { parseIni, readPipSettings } from './pip-settings.js';

test('a variable comes before [install], and that before [global]', () => {
  isolatePackages();
  const file = join(scratchFolder(), 'pip.conf');
  writeFileSync(file, '[install]\nindex_url: b\n[global]\nindex-url = a\nno-index = no');
  vi.stubEnv('PIP_CONFIG_FILE', file);
  expect(readPipSettings()).toMatchObject({ indexUrl: 'b', noIndex: false });

  vi.stubEnv('PIP_INDEX_URL', 'c');
  expect(readPipSettings().indexUrl).toBe('c');
});

test('INI values survive comments, indentation and continuation', () => {
  const words = fc.array(fc.stringMatching(/^\w[\w:/=@#.]*$/), { minLength: 1 });
  const sections = fc.dictionary(fc.stringMatching(/^[a-z][a-z-]*$/), words);
  const property = fc.property(sections, fc.constantFrom('', '  '), (values, indent) => {
    const entries = Object.entries(values);
    const lines = entries.map(([key, list]) => `${indent}${key} =\n    ${list.join('\n    ')}`);
    const parsed = parseIni(['[global]', ...lines].join('\r\n; note = 1\n\n'));

    expect([...parsed]).toEqual(entries.map(([key, list]) => [`global.${key}`, list.join('\n')]));
  });
  fc.assert(property, { seed: 1 });
});
