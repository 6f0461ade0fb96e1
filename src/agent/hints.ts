import { isScript } from '../backends/quickjs/is-script.js';
import type { Attempt, Hint } from './attempt.js';
import { describeImports } from './dialects/python.js';
import { LOOK_UP } from './look-up-tools.js';
import { SCRIPT_HINTS } from './script-hints.js';

const PIP_INSTALL = /^[ \t]*[!%]?(python3? -m |uv )?(pip3?|conda) install\b|["']pip["']/m;
const RUNS_PIP = /\b(system|popen|run|call|Popen)\([^\n]{0,200}\bpip3?\b/;
const DEFINITION = /^(?:async )?(?:def|class) (\w+)/;
const ASSIGNMENT = /^([\w, ]+)(?::[^=]+)?=(?!=)/;

const PYTHON_HINTS: Hint[] = [
  ({ code, sandbox }, failure) =>
    ((failure !== '' && PIP_INSTALL.test(code)) || RUNS_PIP.test(code)) &&
    `Packages cannot be installed here, so leave pip out. ${describeImports(sandbox)}`,

  ({ code }, failure) =>
    failure.startsWith('SyntaxError') &&
    /^[!%]/m.test(code) &&
    'This is plain Python, with no ! or % commands.',

  ({ toolNames }, failure) => {
    const name = /^(?:ModuleNotFoundError|ImportError).*?'(\w+)'/.exec(failure)?.[1];
    const isDefined = name !== undefined && [...toolNames, 'final_answer'].includes(name);
    return isDefined && `${name} is already defined. Call it without importing it.`;
  },

  ({ sandbox }, failure) =>
    failure.startsWith('ModuleNotFoundError') &&
    `That module is not here, and cannot be installed. ${describeImports(sandbox)} Do without it.`,

  ({ code, toolNames }, failure) => {
    const isAboutAwait = /^(Type|Value)Error: .*(await|coroutine|unhashable)/.test(failure);
    const name = toolNames.find((each) => code.includes(`${each}(`));
    return (
      isAboutAwait &&
      /\bawait\b|asyncio/.test(code) &&
      name &&
      `${name}(…) is a plain function: it has run, and returned its result. Call it without await, or use \`await ${name}.aio(…)\`.`
    );
  },

  ({ code }) =>
    /^(async )?def final_answer\b/m.test(code) &&
    'You overwrote final_answer, which is built in, so no answer was given. Your variables are kept. Reply with one line of code that calls it.',

  ({ code }) =>
    globalsBoundBy(code).includes('final_answer') &&
    'You overwrote final_answer, so no answer was given. It is a function again now: call final_answer(value), and give your own variables other names.',

  ({ code, toolNames }) => {
    const defined = globalsBoundBy(code);
    const name = toolNames.find((each) => defined.includes(each));
    return (
      name &&
      `You replaced the real ${name} with your own. \`del ${name}\` brings it back for your next block.`
    );
  },

  (_, failure) => {
    const key = /^AttributeError: 'dict' object has no attribute '(\w+)'/.exec(failure)?.[1];
    return key && `That value is a dict. Read it with ["${key}"].`;
  },

  ({ toolNames }, failure) => {
    const name = /^ToolError: (?:bad arguments for |(?=\w+ has no argument))(\w+)/.exec(
      failure,
    )?.[1];
    return (
      name &&
      toolNames.includes(LOOK_UP) &&
      `If you have not seen its signature: print(${LOOK_UP}("${name}"))`
    );
  },

  ({ result }) =>
    result.status === 'timeout' &&
    'Look for a loop that never ends, or use a faster method, such as a loop in place of recursion.',

  (_, failure) =>
    failure.startsWith('EOFError') && 'Nobody can type input. Put the values in the code.',
];

/** Advice for a mistake that models often make, if this cell made one. */
export function hintFor(attempt: Attempt): string | undefined {
  const { error } = attempt.result;
  const failure = error ? `${error.name}: ${error.message.slice(0, 500)}` : '';
  for (const hint of isScript(attempt.language) ? SCRIPT_HINTS : PYTHON_HINTS) {
    const advice = hint(attempt, failure);
    if (advice) return advice;
  }
  return undefined;
}

/** The names that a cell defines or assigns outside any function or class, going by its layout. */
function globalsBoundBy(code: string): string[] {
  const names: string[] = [];
  let bodyIndent = Number.POSITIVE_INFINITY;
  let openBrackets = 0;

  for (const line of code.split('\n')) {
    const text = line.trimStart().slice(0, 500);
    const indent = line.length - line.trimStart().length;
    const isStatement = text !== '' && openBrackets <= 0;
    openBrackets = Math.max(
      0,
      openBrackets + text.split(/[([{]/).length - text.split(/[)\]}]/).length,
    );
    if (!isStatement || indent > bodyIndent) continue;

    const defined = DEFINITION.exec(text)?.[1];
    bodyIndent = defined ? indent : Number.POSITIVE_INFINITY;
    names.push(
      ...(defined ?? ASSIGNMENT.exec(text)?.[1] ?? '').split(',').map((name) => name.trim()),
    );
  }
  return names;
}
