import fc from 'fast-check';
import { expect, test } from 'vitest';
import { blocksOfMarkdown } from './markdown-blocks.js';
import { fileHeaderOf } from './run-block.js';

const fence = (tag: string, code: string) => `\`\`\`${tag}\n${code}\n\`\`\`\n`;

test('code is taken, and what is only shown is not', () => {
  const document = [
    '# Notes on <think> tags\n',
    fence('py title="a"', 'a = 1'),
    'Output:\n',
    fence('', '1'),
    fence('json', '{}'),
    `<!--\n${fence('bash', 'rm -r old')}-->\n`,
    '    ```python\n    indented = True\n    ```\n',
    `\`\`\`\`markdown\n${fence('python', 'nested = True')}\`\`\`\`\n`,
    '1. In a list:\n\n   ```console\n   $ echo hi\n   hi\n   ```\n',
    fence('yaml', '# filename: a.yml\na: 1'),
    fence('', 'b = 2'),
    fence('ruby', 'puts 1'),
  ].join('\n');
  expect(blocksOfMarkdown(document).map(({ language, code }) => [language, code])).toEqual([
    ['python', 'a = 1'],
    ['bash', 'echo hi'],
    ['yaml', '# filename: a.yml\na: 1\n'],
    ['python', 'b = 2'],
    ['ruby', 'puts 1\n'],
  ]);
});

test('a fence that is never closed is refused with its line', () => {
  expect(() => blocksOfMarkdown('text\n\n```bash\necho\n\nMore prose')).toThrow(
    /line 3 is never closed/,
  );
});

test('any blocks come back whole and in order, whatever the line ends', () => {
  const code = fc.array(fc.stringMatching(/^[a-z][ -_a-z]{0,20}$/), { minLength: 1 });
  const blocks = fc.array(
    fc.record({
      language: fc.constantFrom('python', 'bash', 'typescript'),
      code: code.map((lines) => lines.join('\n')),
    }),
  );
  const property = fc.property(blocks, fc.constantFrom('\n', '\r\n', '\r'), (given, end) => {
    const document = given.map((each) => fence(each.language, each.code)).join('Then:\n');
    expect(blocksOfMarkdown(document.replaceAll('\n', end))).toMatchObject(given);
  });
  fc.assert(property, { seed: 5 });
});

test.each([
  ['# filename: a.py\nx', 'a.py', 'x'],
  ['#filename:my file.py \r\nx', 'my file.py', 'x'],
  ['#!/bin/sh\n# Filename: "a.sh"\nx', 'a.sh', '#!/bin/sh\nx'],
  ['<!-- filename: a.html -->\nx', 'a.html', 'x'],
  ['/* filename: a.css */', 'a.css', ''],
])('%j names a file', (code, name, body) => {
  expect(fileHeaderOf(code)).toEqual({ name, body });
});

test.each(['x\n# filename: a.py', '# filename:\nx', 'filename: a'])('%j names none', (code) => {
  expect(fileHeaderOf(code)).toBeUndefined();
});
