/** The code that a reply asks to have run: in its native calls, or in its text. */
import {
  actionOf,
  answerOf,
  blocksOf,
  type CodeBlock,
  offersCode,
  unfencedBlocksOf,
} from '../code/extract-code.js';
import { truncate } from '../core/text.js';
import { fieldOf, tryJson } from '../core/unknown-values.js';
import type { NativeCall, NativeTool, Reply } from '../models/model.js';
import type { Dialect } from './dialects.js';

/** The one function that a model is offered. */
export const RUN_CODE = 'run_code';

const MAX_NAME_CHARS = 80;

/** Code that gets one result: that of a native call, or all that is in a reply's text. */
export interface Action {
  blocks: CodeBlock[];
  /** Which of the reply's calls it is. */
  call?: number;
  /** Why that call cannot be run. */
  problem?: string;
  /** The whole reply was taken for code. */
  isUnfenced?: boolean;
}

/** What a reply comes to. */
export interface Reading {
  /** Its last words, without reasoning. */
  prose: string;
  /** All of it as text, with each call's code in a fence. */
  written: string;
  actions: Action[];
  /** Its text has code, but asks the user something, so that code may be only an offer. */
  isOffer: boolean;
}

/** The definition of `run_code`. */
export function runCodeTool({ title }: Dialect): NativeTool {
  const code = { type: 'string', description: `The ${title} to run, with no fence.` };
  return {
    name: RUN_CODE,
    description: `Runs ${title}, and returns what it prints and the value of its last expression.`,
    inputSchema: {
      type: 'object',
      properties: { code },
      required: ['code'],
      additionalProperties: false,
    },
  };
}

/** Reads a reply by the rules of the mode in which it was asked for. */
export function readActions(reply: Reply, dialect: Dialect): Reading {
  const { text, commentary = '', calls = [], calling } = reply;
  const { language } = dialect;
  const prose = answerOf(text, language);
  const called = calls.map((call, index) => ({ ...actionFor(call, dialect), call: index }));
  const inCalls = called.flatMap(({ blocks }) => blocks);
  const inText = calling === 'tool' ? [] : blocksIn(reply, dialect);
  // A model may say the same block in words and in a call.
  const fenced = without(inText, inCalls);
  const isOffer = fenced.length > 0 && offersCode(`${commentary}\n\n${text}`, language);
  const unfenced =
    calling || calls.length + fenced.length > 0 ? [] : unfencedBlocksOf(prose, language);

  const actions: Action[] = [...called];
  if (fenced.length > 0 && !isOffer) actions.unshift({ blocks: fenced });
  if (unfenced.length > 0) actions.push({ blocks: unfenced, isUnfenced: true });

  const said = [commentary, text].map((each) => (calling ? answerOf : actionOf)(each, language));
  const code = without(inCalls, inText).map(fence);
  const written = [...new Set(said), ...code].filter(Boolean).join('\n\n');
  return { prose, written, actions, isOffer };
}

/** OpenAI's models may give a block in their commentary, and again in their final text. */
function blocksIn({ text, commentary = '' }: Reply, { language }: Dialect): CodeBlock[] {
  const final = blocksOf(text, language);
  return [...without(blocksOf(commentary, language), final), ...final];
}

function without(blocks: CodeBlock[], others: CodeBlock[]): CodeBlock[] {
  return blocks.filter(({ code }) => !others.some((other) => other.code.trim() === code.trim()));
}

function actionFor({ name, input }: NativeCall, { language, title }: Dialect): Action {
  const code = fieldOf(tryJson(input), 'code');
  if (name !== RUN_CODE) {
    const problem = `Nothing ran: ${JSON.stringify(truncate(name, MAX_NAME_CHARS))} cannot be called directly. Call ${RUN_CODE}, with ${title} that does what you need.`;
    return { blocks: [], problem };
  }
  if (typeof code !== 'string' || code.trim() === '') {
    const problem = `Nothing ran: the arguments must be valid JSON, with the ${title} as the string "code".`;
    return { blocks: [], problem };
  }
  const fenced = code.trimStart().startsWith('```') ? blocksOf(code, language) : [];
  return { blocks: fenced.length > 0 ? fenced : [{ language, code }] };
}

/** A block as Markdown, in a fence that nothing in it can close. */
export function fence({ language, code }: CodeBlock<string>): string {
  const longestRun = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const marks = '`'.repeat(longestRun + 1);
  return `${marks}${language}\n${code}\n${marks}`;
}
