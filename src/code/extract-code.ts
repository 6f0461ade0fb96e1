import { CodewrightError } from '../core/errors.js';
import type { Language } from '../core/language.js';
import { tryJson } from '../core/unknown-values.js';
import {
  announcedOutput,
  asksForLeave,
  beginsObservation,
  endsInForecast,
  LEADING_THOUGHT,
} from './markers.js';
import { type Part, splitReply } from './split-reply.js';

/** A piece of code to run. With `string` for `Name`, its language may be any that a fence names. */
export interface CodeBlock<Name extends string = Language> {
  language: Name;
  code: string;
}

/**
 * The blocks to run in a model's reply, in order: Markdown fences and `<code>` tags, untagged ones
 * being Python. Drafts inside `<think>` are left out, and so is all that follows a result that
 * the model made up. The time taken is linear in the reply's length.
 */
export function extractCode(reply: string): CodeBlock[] {
  if (typeof reply !== 'string') {
    throw new CodewrightError('invalid-option', "extractCode: pass the reply's text, as a string.");
  }
  return blocksOf(reply, 'python');
}

/** Like {@link extractCode}, with `untagged` as the language of a block that names none. */
export function blocksOf(reply: string, untagged: Language): CodeBlock[] {
  return readAction(reply, untagged).blocks;
}

/**
 * Prose as a block, if its last line calls final_answer: that is code whose fence was forgotten.
 */
export function unfencedBlocksOf(prose: string, language: Language): CodeBlock[] {
  const lastLine = prose.slice(prose.lastIndexOf('\n') + 1);
  return /^final_answer\(.*\);?$/.test(lastLine) ? [{ language, code: prose }] : [];
}

/** The reply without its reasoning, trimmed. It is empty if the model did nothing but reason. */
export function proseOf(reply: string, untagged?: Language): string {
  return textOf(splitReply(reply, untagged));
}

/** The reply as the history should keep it: without reasoning, and cut before a made-up result. */
export function actionOf(reply: string, untagged?: Language): string {
  return textOf(readAction(reply, untagged).parts);
}

/** A reply as an answer. Only the tags that models think in are taken out: others may be its own. */
export function answerOf(reply: string, untagged?: Language): string {
  return /<\/?think(?:ing)?>/i.test(reply)
    ? proseOf(reply, untagged)
    : reply.replace(LEADING_THOUGHT, '').trim();
}

/** What an answer may stand for, likeliest first: its JSON, if that is all of it, and its text. */
export function valuesIn(answer: string): unknown[] {
  const [, fenced] = /^```(?:json)?[ \t]*\r?\n(.*)\n```$/s.exec(answer) ?? [];
  const value = tryJson(fenced ?? answer);
  return value === undefined ? [answer] : [value, answer];
}

/** Whether a reply only offers its code: it goes on to ask something, or anywhere asks for leave. */
export function offersCode(reply: string, untagged: Language): boolean {
  const { parts } = readAction(reply, untagged);
  const ending = parts.slice(parts.findLastIndex(({ type }) => type === 'block') + 1);
  const prose = parts.filter(({ type }) => type === 'prose');
  return /\?(?![\w=&])|[？؟]/.test(textOf(ending)) || asksForLeave(textOf(prose));
}

function readAction(reply: string, untagged?: Language): { parts: Part[]; blocks: CodeBlock[] } {
  const parts = splitReply(reply, untagged);
  const blocks: CodeBlock[] = [];
  const cutAt = (index: number) => ({ parts: parts.slice(0, index), blocks });
  let label = { index: 0, text: '' };
  let tagsItsCode = false;

  for (const [index, part] of parts.entries()) {
    // Until there is code, nothing can be its result: the model is only recalling an earlier one.
    const hasCode = blocks.length > 0;

    if (part.type === 'prose') {
      if (hasCode && beginsObservation(part.text)) return cutAt(index);
      if (part.text.trim() !== '') label = { index, text: part.text };
      continue;
    }

    const { tag, language, code, text } = part;
    const isUntaggedFence = tag === '' && !text.trimStart().startsWith('<');
    const output = isUntaggedFence ? announcedOutput(label.text) : undefined;
    if (hasCode && output === 'gave') return cutAt(label.index);
    // Such words may also introduce code, but hardly in a bare fence after a tagged one.
    const isForetold = isUntaggedFence && tagsItsCode && endsInForecast(label.text);
    if (language && code && !output && !isForetold) {
      blocks.push({ language, code });
      tagsItsCode ||= tag !== '';
    }
    label = { index, text: '' };
  }
  return { parts, blocks };
}

function textOf(parts: readonly Part[]): string {
  const texts = parts.map((part) => part.text);
  return texts.join('').trim();
}
