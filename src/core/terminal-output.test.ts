import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asTerminalLeaves, foldRepeats } from './terminal-output.js';

test.each([
  ['\r  1%\r 50%\r100%\ndone', '100%\ndone'],
  ['a\r\nb\r\n', 'a\nb\n'],
  ['loading\rok', 'okading'],
  ['loading\r\x1b[Kok', 'ok'],
  ['loading\x1b[2K\x1b[1Gok', 'ok'],
  ['|\b/\b-\b✓', '✓'],
  ['\x1b[1;38;5;34mok\x1b[0m\x1b[?25l\x1b(B', 'ok'],
  ['\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07', 'link'],
  ['a 1\nb 1\n\x1b[2Aa 2\nb 2\n', 'a 2\nb 2\n'],
  ['tab\tand \x1b', 'tab\tand '],
])('%j leaves %j', (printed, left) => {
  expect(asTerminalLeaves(printed)).toBe(left);
});

test('whatever is printed leaves no code behind', () => {
  const piece = fc.constantFrom('\x1b', '[', '9999999', 'A', 'B', 'C', 'G', 'K', '\r', '\b', '\n');
  const property = fc.property(fc.string({ unit: piece }), (printed) => {
    const left = asTerminalLeaves(printed);
    expect([...left].filter((each) => '\x1b\r\b'.includes(each))).toEqual([]);
    expect(left.length).toBeLessThanOrEqual(printed.length * 200);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('long repeats are folded with their count, and short ones are left', () => {
  expect(foldRepeats(`a\n${'warning\n  here\n'.repeat(300)}b`)).toBe(
    'a\nwarning\n  here\n[the 2 lines above came 300 times in all]\nb',
  );
  expect(foldRepeats('1\n1\n1\n1')).toBe('1\n1\n1\n1');
});

test('folding loses nothing', () => {
  const group = fc.tuple(fc.array(fc.constantFrom('x'.repeat(30), 'y', '')), fc.nat(40));
  const property = fc.property(fc.array(group), (groups) => {
    const lines = groups.flatMap(([some, times]) => Array(times).fill(some).flat());
    const unfolded: string[] = [];
    for (const line of foldRepeats(lines.join('\n')).split('\n')) {
      const [, size = 1, times] = /^\[the (\d+)? ?lines? above came (\d+)/.exec(line) ?? [];
      const again = times && Array(Number(times) - 1).fill(unfolded.slice(-Number(size)));
      unfolded.push(...(again ? again.flat() : [line]));
    }
    expect(unfolded.join('\n')).toBe(lines.join('\n'));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
