/** A model drafts a tool: what it is told, and how its reply is read. */
import { foldedAmong, toolFinder } from '../agent/look-up-tools.js';
import { splitReply } from '../code/split-reply.js';
import { messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import type { Message, Reply } from '../models/model.js';
import { toPythonName } from '../tools/syntax.js';
import { declarationOf, type Tool } from '../tools/tool.js';
import { openToolbox } from '../tools/toolbox.js';
import type { ToolMaking } from './options.js';
import { dependantsOf } from './registry/dependencies.js';
import type { Problem } from './report.js';
import { showCase, type TestCase, testCases } from './tester/test-case.js';
import { readAsserts, readCases } from './validator/facts.js';

/** A request for a tool. */
export interface ToolRequest {
  request: string;
  name?: string | undefined;
  /** The user's own cases, which always run. */
  tests: readonly TestCase[];
  replaceTests?: boolean | undefined;
  /** More for the model to read. Unlike the request, it is not saved with the tool. */
  evidence?: string;
}

const MAX_PROBLEMS_SHOWN = 8;
const MAX_CASES_SHOWN = 20;
const MAX_FOUND_SHOWN = 10;
const MAX_PACKAGES_NAMED = 40;
const MAX_SAVED_SHOWN = 5;

const COUNT_WORDS = `def count_words(text: str) -> int:
    """Counts the words in a text."""
    return len(text.split())`;

const ON_REAL_DATA =
  'It may read and write files in the working folder. A case can add "files": {"name": text} for it to find there, and "expectedFiles": {"name": text} for those it must write. Give a DataFrame, as an argument or a result, as a list of records.';

const ON_PACKAGES = `Declare any package that it needs and that may not be installed, on its first lines:
# /// script
# dependencies = ["openpyxl"]
# ///`;

const WITH_JSON = {
  format:
    'Reply with one ```python block that holds the function, then one ```json block that holds its test cases.',
  cases:
    'A case is {"input": {each argument by name}, "expected": the result}, or {"input": {…}, "raises": "ValueError"}.',
  example: `\`\`\`python\n${COUNT_WORDS}\n\`\`\`
\`\`\`json
[
  {"input": {"text": "one two"}, "expected": 2},
  {"input": {"text": ""}, "expected": 0}
]
\`\`\``,
};

// The embedded model is stopped at the end of its first block.
const WITH_ASSERTS = {
  format: 'Reply with one ```python block that holds the function, and below it its test cases.',
  cases: 'A case is a line such as: assert name(argument) == result',
  example: `\`\`\`python\n${COUNT_WORDS}

assert count_words("one two") == 2
assert count_words("") == 0
\`\`\``,
};

const styleOf = (making: ToolMaking) => (making.model().small ? WITH_ASSERTS : WITH_JSON);

/** The messages up to the model's first reply. */
export async function promptFor(making: ToolMaking, job: ToolRequest): Promise<Message[]> {
  const { request, name, tests, evidence } = job;
  const { validator, folder, hostTools } = making;
  const { packages, policy, installs } = await making.sandbox();
  const { allowedImports = policy.imports, blockedImports, forbiddenCalls } = validator;
  const installed =
    packages.length > 0 ? ` and ${packages.slice(0, MAX_PACKAGES_NAMED).join(', ')}` : '';
  const current = name !== undefined && folder.find(name) && folder.read(name).source;
  const sources = await declareHostTools(hostTools, `${request}\n${current || ''}`);

  // A small model does worse for all that it is told.
  const isLarge = !making.model().small;
  const own = name === undefined ? [] : [name, ...dependantsOf(name, folder.catalogue.tools)];
  const saved = isLarge
    ? folder.search(
        `${request} ${current || ''}`,
        MAX_SAVED_SHOWN,
        (each) => !each.edited && !own.includes(each.name),
      )
    : [];

  const { format, cases, example } = styleOf(making);
  const system = [
    `You write one reusable Python function, with type hints and a docstring. ${format}`,
    `${cases} Write a few, whose results you are sure of.`,
    allowedImports
      ? `It may import only: ${allowedImports.join(', ') || 'nothing'}.`
      : `It may import the standard library${installed}, but not: ${blockedImports.join(', ') || 'nothing'}.`,
    forbiddenCalls.length > 0 && `It may not use: ${forbiddenCalls.join(', ')}.`,
    isLarge && ON_REAL_DATA,
    isLarge && installs && ON_PACKAGES,
    saved.length > 0 &&
      `It may call these saved functions, with no import:\n\n${saved.map(declarationOf).join('\n\n')}`,
    sources.length > 0 &&
      `It may call these, which are already defined:\n\n${sources.join('\n\n')}\n\nIn tests they are mocks that return None. A case can add "mocks": {"name": {"returns": value}}, and "calls": [{"tool": "name", "input": {…}}] to check every call in order.`,
  ];
  const ask = [
    `Write a tool: ${request}`,
    name && `Name it ${name}.`,
    current && `It replaces this:\n\`\`\`python\n${current}\`\`\``,
    tests.length > 0 &&
      `It must pass these cases:\n${tests.slice(0, MAX_CASES_SHOWN).map(showCase).join('\n')}`,
    evidence,
  ];
  return [
    { role: 'system', content: system.filter(Boolean).join('\n\n') },
    { role: 'user', content: 'Write a tool: count the words in a text.' },
    { role: 'assistant', content: example },
    { role: 'user', content: ask.filter(Boolean).join('\n\n') },
  ];
}

/**
 * Their definitions. Of many that came in bulk, only those that `subject` names or fits best are
 * given in full, and the rest by name.
 */
async function declareHostTools(hostTools: readonly Tool[], subject: string): Promise<string[]> {
  const folded = foldedAmong(hostTools);
  const fitting = folded.length > 0 ? await toolFinder(folded)(subject) : [];
  const words = new Set(subject.split(/[^\p{XID_Continue}-]+/u).map(toPythonName));
  const named = folded.filter(({ name }) => words.has(toPythonName(name)));
  const shown = new Set([...named, ...fitting.slice(0, MAX_FOUND_SHOWN)]);
  const others = folded.filter((tool) => !shown.has(tool));

  const toolbox = await openToolbox(hostTools.filter((tool) => !others.includes(tool)));
  const sources = [...toolbox.values()].map(({ source }) => source);
  const names = others.map(({ name }) => toPythonName(name)).join(', ');
  return names ? [...sources, `These are defined too: ${names}.`] : sources;
}

/** What went wrong, for the model to mend. */
export function feedbackOn(making: ToolMaking, errors: readonly Problem[]): string {
  const lines = errors
    .slice(0, MAX_PROBLEMS_SHOWN)
    .map(({ line, message }) => `- ${line ? `Line ${line}: ` : ''}${message}`);
  const blame = errors.some(({ rule }) => rule === 'test')
    ? 'Mend the function, or a case of your own if that is what is wrong.'
    : 'Mend that.';
  return `It was not accepted:\n${lines.join('\n')}\n${blame} ${styleOf(making).format}`;
}

/** What a model has written so far. */
export interface Written {
  code: string;
  tests: TestCase[];
  /** The function that its cases are of. */
  name?: string | undefined;
  helperTests?: TestCase[] | undefined;
  /** Why it cannot be tried. */
  problem?: string;
}

type Block = { tag: string; language: string | undefined; code: string };

const DEFINES = /^(async )?def (?!test_)/m;
const DEFINES_ANY = /^(async )?def /m;
const ASSERTS = /(^|[:;])\s*assert\b|\.assert[A-Z_]|\braises\(|\braise AssertionError\b/m;
const CASE_KEY = /["'](input|literals|expected|raises|calls|script)["']\s*:/;

/** The code and cases in a reply. What it leaves out is taken from the reply before. */
export async function readDraft(
  making: ToolMaking,
  reply: Reply,
  { name, before }: { name: string | undefined; before: Written },
): Promise<Written> {
  const earlier = { code: before.code, tests: before.tests };
  if (reply.finish !== 'complete') {
    return { ...earlier, problem: 'Your reply was cut off. Write less.' };
  }
  const blocks = splitReply(reply.text, 'python').filter((part) => part.type === 'block');

  const python = blocks.filter((block) => block.language === 'python' && !isData(block));
  const defining = (pattern: RegExp) => python.find(({ code }) => pattern.test(code))?.code;
  const main = defining(DEFINES) ?? defining(DEFINES_ANY) ?? before.code;
  if (!main)
    return { ...earlier, problem: `Your reply had no function. ${styleOf(making).format}` };
  const others = python
    .map(({ code }) => code)
    .filter((each) => each !== main && ASSERTS.test(each));
  const code = [main, ...others].join('\n\n');

  const sandbox = await making.sandbox();
  const split = await readAsserts(sandbox, code, name);
  const asserted = split?.cases ?? [];
  const draft = { ...earlier, code: split?.code ?? code, name: split?.name };
  try {
    const texts = caseBlocks(blocks, asserted.length > 0).map(({ code }) => code);
    const listed = await Promise.all(
      texts.map((text) => readCases(sandbox, text, split?.signature)),
    );
    if (listed.length + asserted.length > 0) {
      draft.tests = parseOptions(testCases, [...listed.flat(), ...asserted], 'The cases');
    }
    const helperTests = parseOptions(testCases, split?.helperCases ?? [], 'The asserts');

    if (!split?.unread.length) return { ...draft, helperTests };
    const problem = `Nothing runs the asserts in ${split.unread.join(' and ')}. Write them as plain assert lines.`;
    return { ...draft, problem };
  } catch (error) {
    return { ...draft, problem: messageOf(error) };
  }
}

function isData({ tag, code }: Block): boolean {
  return /^json/.test(tag) || (/^[[{]/.test(code) && !ASSERTS.test(code));
}

/** Other data is sample output, unless it is JSON and there is nothing else that could be cases. */
function caseBlocks(blocks: Block[], hasAsserts: boolean): Block[] {
  const cases = blocks.filter((block) => isData(block) && CASE_KEY.test(block.code));
  if (cases.length > 0 || hasAsserts) return cases;
  return blocks.filter(({ tag }) => /^json/.test(tag)).slice(0, 1);
}
