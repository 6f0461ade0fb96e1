import type { Language } from '../core/language.js';
import { codeOfBlock, endOfLine, readBody } from './block-body.js';
import { REASONING_CLOSER, REASONING_OPENER } from './markers.js';
import { CODE_CLOSER, type Opener, openerOf } from './opener.js';

/** A stretch of a reply: a line of prose, or a whole block. `text` is just as it was written. */
export type Part =
  | { type: 'prose'; text: string }
  | { type: 'block'; text: string; tag: string; language: Language | undefined; code: string };

const LEADING_REASONING = new RegExp(`[ \\t]*${REASONING_OPENER.source}`, 'iy');
const TRAILING_REASONING = new RegExp(`${REASONING_OPENER.source}$`, 'i');
const END_OF_REASONING = new RegExp(REASONING_CLOSER, 'gim');
const FENCE_NEXT = /\s{0,200}(?:```|~~~)/y;

/** Splits a reply into prose and blocks, with LF line ends, leaving out its reasoning. */
export function splitReply(original: string, untagged: Language = 'python'): Part[] {
  const reply = original.replace(/\r\n?/g, '\n');
  let parts: Part[] = [];
  let hasReasoned = false;
  // Text that is read ahead is read again. One allowance for the whole reply keeps the work linear.
  let lookAhead = 2 * reply.length + 100_000;
  let at = 0;

  while (at < reply.length) {
    if (endOfMatch(LEADING_REASONING, reply, at) !== undefined) {
      at = endOfMatch(END_OF_REASONING, reply, at) ?? reply.length;
      hasReasoned = true;
      continue;
    }

    const nextLine = endOfLine(reply, at) + 1;
    const line = reply.slice(at, nextLine - 1);
    const opener = openerOf(line, untagged);

    // Some chat templates write the opening tag themselves, so a reply may begin within reasoning.
    if (!hasReasoned && !opener?.firstLine && endsUnopenedReasoning(line)) {
      at = endOfMatch(END_OF_REASONING, reply, at) ?? nextLine;
      parts = [];
      hasReasoned = true;
    } else if (opener && !wrapsFence(opener, reply, nextLine)) {
      const body = readBody(reply, opener, nextLine, lookAhead);
      const { tag, language } = opener;
      const code = codeOfBlock(body.lines, opener);
      parts.push({ type: 'block', text: reply.slice(at, body.resumeAt), tag, language, code });
      lookAhead -= body.lookedAhead;
      at = body.resumeAt;
    } else {
      const reasoningAt = line.trimEnd().search(TRAILING_REASONING);
      const end = reasoningAt > 0 ? at + reasoningAt : nextLine;
      parts.push({ type: 'prose', text: reply.slice(at, end) });
      at = end;
    }
  }
  return parts;
}

function endsUnopenedReasoning(line: string): boolean {
  const closer = REASONING_CLOSER.exec(line);
  if (!closer) return false;

  const before = line.slice(0, closer.index);
  const after = line.slice(closer.index + closer[0].length);
  const inSentence = before.endsWith(' ') && before.trim() !== '' && after.trim() !== '';
  return !inSentence && !REASONING_OPENER.test(before);
}

function wrapsFence({ closer, firstLine }: Opener, reply: string, nextLine: number): boolean {
  const isBareTag = closer === CODE_CLOSER && firstLine === '';
  return isBareTag && endOfMatch(FENCE_NEXT, reply, nextLine) !== undefined;
}

function endOfMatch(pattern: RegExp, text: string, from: number): number | undefined {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}
