import type { Sandbox } from '../../backends/sandbox.js';
import { toIdentifier, toLiteral } from '../../tools/python-syntax.js';
import { TypeWriter } from '../../tools/python-types.js';
import { previewFile } from '../preview/preview-file.js';
import type { Dialect } from './dialect.js';
import { workedExamples } from './worked-examples.js';

const MAX_PACKAGES_NAMED = 60;

/** What an agent that writes Python is told. */
export const python: Dialect = {
  language: 'python',
  title: 'Python',
  printVerb: 'print',
  toLiteral,
  toToolName: toIdentifier,
  declareTools: (toolbox) => [...toolbox.values()],

  describeEngine(sandbox) {
    const { capabilities, policy } = sandbox;
    const missing = [
      !capabilities.includes('network') && 'network',
      'pip',
      !capabilities.includes('threads') && 'threads',
      !capabilities.includes('subprocess') && 'subprocesses',
      'input()',
    ].filter(Boolean);
    return [
      `This is Python ${sandbox.pythonVersion}.`,
      describeImports(sandbox),
      `There is no ${missing.join(', no ')}.`,
      policy.builtins === 'restricted' &&
        'The builtins eval, exec, compile and open are not allowed.',
    ];
  },

  describeFiles: (sandbox) => [
    sandbox.mounts.length > 0 &&
      `You can read, but not change: ${sandbox.mounts.map(({ target }) => JSON.stringify(target)).join(', ')}.`,
    canImport(sandbox, 'matplotlib') && 'Open figures are saved as PNG files when a block ends.',
  ],

  adviseOnTools(example, { policy }) {
    const atOnce = ` To make several calls at once, use \`await asyncio.gather(${example}.aio(…), …)\`.`;
    return `They return plain values, such as dicts and lists, and raise ToolError when they fail.${policyAllows(policy, 'asyncio') ? atOnce : ''}`;
  },

  describeType(schema, name) {
    const types = new TypeWriter();
    const type = types.write(schema, schema, name).join(' | ');
    const definitions = [...types.classes.values()];
    return { type, definitions, advice: ' Write each TypedDict as a plain dict.' };
  },

  previewLines(file, sandbox) {
    // A line of code may use `open` or a module that the policy refuses.
    const { imports, builtins } = sandbox.policy;
    const python = imports === undefined && builtins !== 'restricted' ? 'all' : 'restricted';
    const hasPandas = canImport(sandbox, 'pandas');
    return previewFile(file, { hasPandas, python })?.split('\n') ?? [];
  },

  ...workedExamples('python', {
    melons: ['melons = 14 * 6', 'whole = melons - 9', 'final_answer(whole)'],
    palindromes: [
      'def is_palindrome(n):',
      '    return str(n) == str(n)[::-1]',
      '',
      'palindromes = []',
      'n = 1',
      'while len(palindromes) < 20:',
      '    if is_palindrome(n):',
      '        palindromes.append(n)',
      '    n += 1',
      'final_answer(sum(p**3 for p in palindromes))',
    ],
    toolHeader: 'find_person(name: str) -> FindPersonResult',
    ages: [
      'ada = find_person("Ada")',
      'bo = find_person("Bo")',
      'final_answer(ada["age"] - bo["age"])',
    ],
  }),
};

/** What can be imported, in a sentence. */
export function describeImports({ packages, policy }: Sandbox): string {
  if (policy.imports?.length === 0) return 'No module may be imported.';
  if (policy.imports) return `Only these modules may be imported: ${policy.imports.join(', ')}.`;
  return packages.length > 0
    ? `The standard library and these packages are installed: ${packages.slice(0, MAX_PACKAGES_NAMED).join(', ')}${packages.length > MAX_PACKAGES_NAMED ? ' and more' : ''}.`
    : 'Only the standard library is installed.';
}

function canImport({ packages, policy }: Sandbox, name: string): boolean {
  return packages.includes(name) && policyAllows(policy, name);
}

function policyAllows(policy: Sandbox['policy'], name: string): boolean {
  return policy.imports?.includes(name) ?? true;
}
