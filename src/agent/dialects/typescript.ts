import { declareTools } from '../../tools/declarations.js';
import { toScriptLiteral, toScriptName } from '../../tools/script-syntax.js';
import { TypeScriptWriter } from '../../tools/typescript-types.js';
import { previewFile } from '../preview/preview-file.js';
import type { Dialect } from './dialect.js';
import { workedExamples } from './worked-examples.js';

const TYPE_NAMES = new Map(
  Object.entries({
    str: 'string',
    int: 'number',
    float: 'number',
    bool: 'boolean',
    None: 'null',
    list: 'array',
    dict: 'object',
  }),
);

/** What an agent that writes TypeScript is told. */
export const typescript: Dialect = {
  language: 'typescript',
  title: 'TypeScript',
  printVerb: 'console.log',
  toLiteral: toScriptLiteral,
  toToolName: toScriptName,
  declareTools,

  describeEngine: ({ policy }) => [
    'This is QuickJS, with top-level await. It is not Node: there is no import, no require, no fetch, no process and no URL.',
    policy.builtins === 'restricted' && 'The builtins eval and Function are not allowed.',
  ],

  describeFiles: () => [
    "Use `await readFile(name, 'utf8')` for text, `await readFile(name)` for a Uint8Array, and `await writeFile(name, data)`.",
  ],

  adviseOnTools: (example) =>
    `Each takes one object and must be awaited. They give plain values, and throw ToolError when they fail. To make several calls at once, use \`await Promise.all([${example}(…), …])\`.`,

  describeType(schema, name) {
    const types = new TypeScriptWriter();
    return { type: types.write(schema, schema, name), definitions: types.aliases, advice: '' };
  },

  previewLines: (file) =>
    previewFile(file, { hasPandas: false, python: 'none', respell: renameTypes })?.split('\n') ??
    [],

  ...workedExamples('typescript', {
    melons: ['const melons = 14 * 6;', 'const whole = melons - 9;', 'final_answer(whole);'],
    palindromes: [
      'function isPalindrome(n: number): boolean {',
      "  return String(n) === [...String(n)].reverse().join('');",
      '}',
      '',
      'const palindromes: number[] = [];',
      'for (let n = 1; palindromes.length < 20; n++) {',
      '  if (isPalindrome(n)) palindromes.push(n);',
      '}',
      'final_answer(palindromes.reduce((sum, p) => sum + p ** 3, 0));',
    ],
    toolHeader: 'find_person(input: { name: string }): Promise<{ age: number }>',
    ages: [
      'const ada = await find_person({ name: "Ada" });',
      'const bo = await find_person({ name: "Bo" });',
      'final_answer(ada.age - bo.age);',
    ],
  }),
};

function renameTypes(shape: string): string {
  return shape
    .replace(/"(?:[^"\\]|\\.)*"|\w+/g, (token) => TYPE_NAMES.get(token) ?? token)
    .replace(/"(?:[^"\\]|\\.)*"|number \| (?=number)/g, (token) => (token[0] === '"' ? token : ''));
}
