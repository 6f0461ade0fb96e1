import { toScriptName } from '../tools/script-syntax.js';
import type { Hint } from './attempt.js';

const DECLARATION = /^(?:export )?(?:const|let|var|class|(?:async )?function) (\w+)/gm;
const NODE_GLOBAL = /^ReferenceError: (fetch|process|Buffer|fs|URL|module|__dirname) is not/;
const LOOKS_LIKE_PYTHON = /^(?:def \w+\(|from [\w.]+ import |import \w+$|print\(|for \w+ in .*:$)/m;

/** Advice for JavaScript and TypeScript cells. The first that applies is given. */
export const SCRIPT_HINTS: Hint[] = [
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

  ({ code }) =>
    declaredBy(code).includes('final_answer') &&
    'You overwrote final_answer, so no answer was given. It is a function again now: call final_answer(value), and give your own variables other names.',

  ({ code, toolNames }) => {
    const declared = declaredBy(code);
    const name = toolNames.map(toScriptName).find((each) => declared.includes(each));
    return (
      name &&
      `You replaced the real ${name} with your own. \`delete globalThis.${name}\` brings it back for your next block.`
    );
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

/** The names that a cell declares at the top level, going by its layout. */
function declaredBy(code: string): (string | undefined)[] {
  return [...code.matchAll(DECLARATION)].map(([, name]) => name);
}
