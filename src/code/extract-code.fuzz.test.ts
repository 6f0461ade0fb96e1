import fc from 'fast-check';
import { expect, test } from 'vitest';
import { damaged, fuzzRuns } from '../../test/support/fuzz.js';
import { actionOf, type CodeBlock, extractCode, proseOf } from './extract-code.js';

const SEEDED = fuzzRuns(500);

const statement = fc.constantFrom(
  'x = 1',
  'if x:\n\n\ty = "it\'s"  ',
  "# don't close ``` here",
  'marker = \'"""\'',
  'html = "<code>x</code> <think></think>"',
  'doc = """\n```sh\nls\n```\n  Observation: 1\n"""',
  "doc = '''\n~~~\n>>> 1\n~~~\n<code>\nx\n</code>\n'''",
  'größe = "🙂"',
);

const prose = fc.constantFrom(
  '',
  "That's step one.",
  'Use `x` or <code>y</code> here.',
  'A stray """ and a ``` mean nothing.',
  '```json\n{"a": 1}\n```',
  '<think>\n```python\ndraft(\n</think>',
);

const delimiters = fc.constantFrom(
  ['```python', '```'],
  ['```', '```'],
  ['````py title="a"', '````'],
  ['~~~python', '~~~~'],
  ['<code>', '</code>'],
);

/** The prefix of a block's first line, and of its other lines. */
const container = fc.constantFrom(
  ['', ''],
  ['    ', '    '],
  ['1. ', '   '],
  ['> ', '> '],
  ['> > - ', '> >   '],
);

const section = fc
  .tuple(prose, delimiters, container, fc.array(statement, { minLength: 1, maxLength: 4 }))
  .map(([introduction, [opener, closer], [first, rest], statements]) => {
    const block: CodeBlock = { language: 'python', code: statements.join('\n') };
    const lines = [...block.code.split('\n'), closer].map((line) => rest + line);
    return { block, text: [introduction, first + opener, ...lines].join('\n') };
  });

const piece = fc.constantFrom(
  ...['```', '~~~', '`', '<code>', '</code>', '<think>', '</think>', 'Observation:', 'Output:'],
  ...['python', 'sh', 'js', '"""', "'", '<<A', '>>> ', '> ', '- ', '#', '\\', ' ', 'x'],
  ...['\n', '\n', '\n', '\r\n'],
);

/** Markers in any order, any characters, or a sound reply that was damaged or cut short. */
const noise = fc
  .oneof(
    fc.array(piece, { maxLength: 60, size: 'max' }),
    fc.array(fc.oneof(piece, fc.string({ unit: 'binary', maxLength: 3 })), { size: 'medium' }),
    damaged(
      fc.array(section, { maxLength: 3 }).map((all) => [...all.map(({ text }) => text).join('\n')]),
      piece,
    ),
  )
  .map((pieces) => pieces.join(''));

test('code comes out as it went in, however it is wrapped', () => {
  const lineBreak = fc.constantFrom('\n', '\r\n');
  const property = fc.property(fc.array(section, { maxLength: 4 }), lineBreak, (sections, end) => {
    const reply = sections.map(({ text }) => `${text}\n`.replaceAll('\n', end)).join('');
    const blocks = sections.map(({ block }) => block);

    expect(extractCode(reply)).toEqual(blocks);
    expect(extractCode(actionOf(reply))).toEqual(blocks);
  });
  fc.assert(property, SEEDED);
});

test('nothing after a made-up observation is run', () => {
  const property = fc.property(section, section, (real, invented) => {
    expect(extractCode(`${real.text}\nObservation: 1\n${invented.text}`)).toEqual([real.block]);
  });
  fc.assert(property, SEEDED);
});

test('from any text, code is taken in order and never made up', () => {
  const property = fc.property(noise, (reply) => {
    let at = 0;
    for (const { code } of extractCode(reply)) {
      expect(code.trim()).not.toBe('');
      for (const line of code.split('\n')) {
        at = reply.indexOf(line, at);
        expect(at).not.toBe(-1);
        at += line.length;
      }
    }
  });
  fc.assert(property, SEEDED);
});

test('the action is a beginning of the prose, which is all of a reply with no reasoning', () => {
  const property = fc.property(noise, (reply) => {
    expect(proseOf(reply).startsWith(actionOf(reply))).toBe(true);
    if (reply.includes('think>')) return;
    expect(proseOf(reply)).toBe(reply.replace(/\r\n?/g, '\n').trim());
  });
  fc.assert(property, SEEDED);
});
