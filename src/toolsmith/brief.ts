/** What the model that writes a tool is told. */

import { toolFinder } from '../agent/tool-finder.js';
import type { Message } from '../models/model.js';
import { toIdentifier, toLiteral } from '../tools/python-syntax.js';
import type { Tool } from '../tools/tool.js';
import { foldedAmong } from '../tools/tool-groups.js';
import { openToolbox } from '../tools/toolbox.js';
import type { Problem } from './report.js';
import type { TestCase } from './tester/test-case.js';
import type { Workshop } from './workshop.js';

/** A request for a tool. */
export interface Commission {
  request: string;
  name?: string | undefined;
  /** The user's own cases, which always run. */
  tests: readonly TestCase[];
  replaceTests?: boolean | undefined;
}

const MAX_PROBLEMS_SHOWN = 8;
const MAX_CASES_SHOWN = 20;
const MAX_FOUND_SHOWN = 10;
const COUNT_WORDS = `def count_words(text: str) -> int:
    """Counts the words in a text."""
    return len(text.split())`;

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

const styleOf = (workshop: Workshop) => (workshop.model().small ? WITH_ASSERTS : WITH_JSON);

/** The messages up to the model's first reply. */
export async function briefFor(workshop: Workshop, commission: Commission): Promise<Message[]> {
  const { validator, catalogue, hostTools } = workshop;
  const { request, name, tests } = commission;
  const {
    allowedImports = (await workshop.sandbox()).policy.imports,
    blockedImports,
    forbiddenCalls,
  } = validator;
  const { packages } = await workshop.sandbox();
  const current = name !== undefined && catalogue.find(name) && catalogue.read(name).source;
  const sources = await declareHostTools(hostTools, `${request}\n${current || ''}`);

  const { format, cases, example } = styleOf(workshop);
  const system = [
    `You write one reusable Python function, with type hints and a docstring. ${format}`,
    `${cases} Write a few, whose results you are sure of.`,
    allowedImports
      ? `It may import only: ${allowedImports.join(', ') || 'nothing'}.`
      : `It may import the standard library${packages.length > 0 ? ` and ${packages.slice(0, 40).join(', ')}` : ''}, but not: ${blockedImports.join(', ') || 'nothing'}.`,
    forbiddenCalls.length > 0 && `It may not use: ${forbiddenCalls.join(', ')}.`,
    sources.length > 0 &&
      `It may call these, which are already defined:\n\n${sources.join('\n\n')}\n\nIn tests they are mocks that return None. A case can add "mocks": {"name": {"returns": value}}, and "calls": [{"tool": "name", "input": {…}}] to check every call in order.`,
  ];
  const ask = [
    `Write a tool: ${request}`,
    name && `Name it ${name}.`,
    current && `It replaces this:\n\`\`\`python\n${current}\`\`\``,
    tests.length > 0 &&
      `It must pass these cases:\n${tests.slice(0, MAX_CASES_SHOWN).map(toLiteral).join('\n')}`,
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
  const words = new Set(subject.split(/[^\p{XID_Continue}-]+/u).map(toIdentifier));
  const named = folded.filter(({ name }) => words.has(toIdentifier(name)));
  const shown = new Set([...named, ...fitting.slice(0, MAX_FOUND_SHOWN)]);
  const others = folded.filter((tool) => !shown.has(tool));

  const toolbox = await openToolbox(hostTools.filter((tool) => !others.includes(tool)));
  const sources = [...toolbox.values()].map(({ source }) => source);
  const names = others.map(({ name }) => toIdentifier(name)).join(', ');
  return names ? [...sources, `These are defined too: ${names}.`] : sources;
}

/** The form that a reply must have. */
export function formatFor(workshop: Workshop): string {
  return styleOf(workshop).format;
}

/** What went wrong, for the model to mend. */
export function feedbackOn(workshop: Workshop, errors: readonly Problem[]): string {
  const lines = errors
    .slice(0, MAX_PROBLEMS_SHOWN)
    .map(({ line, message }) => `- ${line ? `Line ${line}: ` : ''}${message}`);
  const blame = errors.some(({ rule }) => rule === 'test')
    ? 'Mend the function, or a case of your own if that is what is wrong.'
    : 'Mend that.';
  return `It was not accepted:\n${lines.join('\n')}\n${blame} ${formatFor(workshop)}`;
}
