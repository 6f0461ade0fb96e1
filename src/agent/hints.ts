/** Advice on the mistakes that models often make in a cell. */

import type { Sandbox } from '../backends/sandbox.js';
import { isScript } from '../kernel/backend.js';
import type { CellResult } from '../kernel/cell-result.js';
import { toScriptName } from '../tools/syntax.js';
import { describeImports, describeInstalls } from './dialects.js';
import { LOOK_UP } from './look-up-tools.js';

/** A cell that has run, and where. */
interface Attempt {
  language: string;
  code: string;
  result: CellResult;
  sandbox: Sandbox;
  /** As Python has them. */
  toolNames: string[];
}

/** Advice, if it applies. `failure` is the error's name and message, or empty. */
type Hint = (attempt: Attempt, failure: string) => string | false | undefined;

/** The first hint that applies to the cell, if any does. */
export function hintFor(attempt: Attempt): string | undefined {
  const { error } = attempt.result;
  const failure = error ? `${error.name}: ${error.message.slice(0, 500)}` : '';
  for (const hint of isScript(attempt.language) ? SCRIPT_HINTS : PYTHON_HINTS) {
    const advice = hint(attempt, failure);
    if (advice) return advice;
  }
  return undefined;
}

/** For a cell that has bound these names. `undo` begins the statement that unbinds one. */
function warnOfRebinding(bound: (string | undefined)[], toolNames: string[], undo: string) {
  if (bound.includes('final_answer')) {
    return 'You overwrote final_answer, so no answer was given. It is a function again now: call final_answer(value), and give your own variables other names.';
  }
  const name = toolNames.find((each) => bound.includes(each));
  if (!name) return undefined;
  return `You replaced the real ${name} with your own. \`${undo}${name}\` brings it back for your next block.`;
}

const PIP_INSTALL = /^[ \t]*[!%]?(python3? -m |uv )?(pip3?|conda) install\b|["']pip["']/m;
const RUNS_PIP = /\b(system|popen|run|call|Popen)\([^\n]{0,200}\bpip3?\b/;
const DEFINITION = /^(?:async )?(?:def|class) (\w+)/;
const ASSIGNMENT = /^([\w, ]+)(?::[^=]+)?=(?!=)/;

const PYTHON_HINTS: Hint[] = [
  ({ code, sandbox }, failure) =>
    ((failure !== '' && !sandbox.installs && PIP_INSTALL.test(code)) || RUNS_PIP.test(code)) &&
    (describeInstalls(sandbox) ||
      `Packages cannot be installed here, so leave pip out. ${describeImports(sandbox)}`),

  ({ code }, failure) =>
    failure.startsWith('SyntaxError') &&
    /^[!%]/m.test(code) &&
    'This is plain Python, with no ! or % commands.',

  ({ toolNames }, failure) => {
    const name = /^(?:ModuleNotFoundError|ImportError).*?'(\w+)'/.exec(failure)?.[1];
    const isDefined = name !== undefined && [...toolNames, 'final_answer'].includes(name);
    return isDefined && `${name} is already defined. Call it without importing it.`;
  },

  (_, failure) =>
    failure.startsWith("ModuleNotFoundError: No module named 'IPython'") &&
    'display is built in, so leave that import out. For HTML or Markdown, save a file.',

  ({ sandbox }, failure) =>
    failure.startsWith('ModuleNotFoundError') &&
    (describeInstalls(sandbox) ||
      `That module is not here, and cannot be installed. ${describeImports(sandbox)} Do without it.`),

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

  ({ code, toolNames }) => warnOfRebinding(globalsBoundBy(code), toolNames, 'del '),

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

  ({ sandbox }, failure) =>
    (/^(FileNotFound|Permission|OS)Error: .*['"]\/(?!tmp\/|work\/)/.test(failure) ||
      (sandbox.jail === 'landlock' && /^\w+Error: .*['"]\/work\//.test(failure))) &&
    'Your files are in the working folder, so use a relative path, such as "report.csv".',

  ({ result }) =>
    result.status === 'timeout' &&
    'Look for a loop that never ends, or use a faster method, such as a loop in place of recursion.',

  (_, failure) =>
    failure.startsWith('EOFError') && 'Nobody can type input. Put the values in the code.',
];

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

const DECLARATION = /^(?:export )?(?:const|let|var|class|(?:async )?function) (\w+)/gm;
const NODE_GLOBAL = /^ReferenceError: (fetch|process|Buffer|fs|URL|module|__dirname) is not/;
const LOOKS_LIKE_PYTHON = /^(?:def \w+\(|from [\w.]+ import |import \w+$|print\(|for \w+ in .*:$)/m;

const SCRIPT_HINTS: Hint[] = [
  ({ code, language }, failure) =>
    /^(Syntax|Reference)Error/.test(failure) &&
    LOOKS_LIKE_PYTHON.test(code) &&
    `That looks like Python, but it ran as ${language}. Print with console.log.`,

  (_, failure) =>
    failure.startsWith('ModuleNotFoundError') &&
    'Nothing can be imported or installed. Leave the import out, and use the language itself.',

  (_, failure) => {
    const name = NODE_GLOBAL.exec(failure)?.[1];
    return name && `This is not Node or a browser, so there is no ${name}. Do without it.`;
  },

  ({ code, toolNames }) => {
    const declared = [...code.matchAll(DECLARATION)].map(([, name]) => name);
    return warnOfRebinding(declared, toolNames.map(toScriptName), 'delete globalThis.');
  },

  ({ code, result, toolNames }, failure) => {
    const showsPromise = /Promise \{|\[object Promise\]/.test(`${result.stdout} ${result.value}`);
    const name = [...toolNames.map(toScriptName), 'readFile'].find((each) =>
      code.includes(`= ${each}(`),
    );
    if (name && failure.startsWith('TypeError')) {
      return `${name} is async: write \`await ${name}(…)\`.`;
    }
    return showsPromise && 'That is a promise. Put await before the call to get its value.';
  },

  ({ result }) =>
    result.status === 'timeout' &&
    'Look for a loop that never ends, a promise that never settles or an interval that is never cleared, or use a faster method.',
];
