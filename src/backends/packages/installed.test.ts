import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch.js';
import { readInstalled } from './installed.js';

test('lists public modules, and passes over what is odd', async () => {
  const record = [
    'yaml/__init__.py,sha256=x,1',
    'spaced/inner/module.py,,',
    '"quoted/a,b.py",,',
    'single.py,,',
    'fast.cpython-311-x86_64-linux-gnu.so,,',
    '_private/__init__.py,,',
    'tests/test_it.py,,',
    'mixed.libs/libblas.so,,',
    'data/table.csv,,',
    '__pycache__/single.cpython-311.pyc,,',
    '../../../bin/tool.py,,',
  ];
  const files = {
    'Mixed-1.0.dist-info/METADATA': 'Name: Mixed\r\nVersion: 1.0\r\n\r\nName: in the description',
    'Mixed-1.0.dist-info/RECORD': record.join('\r\n'),
    'debian-2.egg-info/PKG-INFO': 'Name: debian\nVersion: 2\n',
    'debian-2.egg-info/top_level.txt': '_native\ndeb\n',
    'bare-3.dist-info/METADATA': 'Name: bare\nVersion: 3\n',
    'broken-4.dist-info/RECORD': 'broken.py,,',
    'file-5.dist-info': '',
  };
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }

  expect(await readInstalled(folder)).toEqual([
    { name: 'bare', version: '3', modules: [] },
    { name: 'debian', version: '2', modules: ['deb'] },
    { name: 'Mixed', version: '1.0', modules: ['fast', 'quoted', 'single', 'spaced', 'yaml'] },
  ]);
  expect(await readInstalled(join(folder, 'missing'))).toEqual([]);
});
