import { createContext, runInContext, runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rewrite } from './rewrite.js';

/** Statements that declare `N` and log what it is. Some begin or end where a semicolon matters. */
const STATEMENTS = [
  'const N = 1\nlog(N)',
  'let N\n(log)(N)',
  'let N, N2 = [2], N3\n[N, N2].forEach((each) => log(each))',
  'const { a: N = 3, ...N2 } = { b: 4 }\nlog(N, N2)',
  'class N { static a = 5 }\n[N.name, N.a].forEach((each) => log(each))',
  'export const N = `const\nreturn`\nlog(N)',
  'export\nclass N {}\n(log)(N.name)',
  'export function N() { return 6 }\nlog(N())',
  'for (let N = 0; N < 2; N++) log(() => N)',
  '{ const N = 7; log(N) } // let x',
];

const program = fc
  .array(fc.tuple(fc.constantFrom(...STATEMENTS), fc.constantFrom('\n', '\r\n', '\n;', '\n\n')))
  .map((parts) => parts.map(([text, end], index) => text.replaceAll('N', `v${index}_`) + end))
  .map((parts) => parts.join(''));

test.each(['javascript', 'typescript'])(
  'rewritten %s does the same, on the same lines, however often it runs',
  (language) => {
    const logInto = (logged: string[]) => ({
      log: (...values: unknown[]) => logged.push(JSON.stringify(values)),
    });
    const property = fc.property(program, (code) => {
      const expected: string[] = [];
      runInNewContext(code.replaceAll('export', ';'), logInto(expected));

      const cell = rewrite(code, language);
      if (!('script' in cell)) expect.unreachable(cell.syntaxError);
      const logged: string[] = [];
      const context = createContext(logInto(logged));
      runInContext(cell.script, context);
      runInContext(cell.script, context);

      expect(logged).toEqual([...expected, ...expected]);
      const logLines = (text: string) => text.split('\n').map((line) => line.includes('log'));
      expect(logLines(cell.script)).toEqual(logLines(code));
    });
    fc.assert(property, { seed: 7, numRuns: 100 });
  },
);
