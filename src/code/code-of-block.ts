import type { Language } from '../core/language.js';
import type { Opener } from './opener.js';

type Fence = Pick<Opener, 'tag' | 'language' | 'indent'>;

interface Prompts {
  first: RegExp;
  continuation: RegExp;
}

const PROMPTS: Partial<Record<Language, Prompts>> = {
  python: { first: /^>>>(?: |$)/, continuation: /^\.\.\.(?: |$)/ },
  bash: { first: /^\$(?: |$)/, continuation: /^>(?: |$)/ },
};

/** A block's code, without the margin of a list or the prompts and output of a transcript. */
export function codeOfBlock(body: readonly string[], opener: Fence): string {
  const lines = removeMargin(trimBlankLines(body), opener);
  const prompts = opener.language && PROMPTS[opener.language];
  const firstStatement = lines.find((line) => !isBlank(line) && !line.startsWith('#')) ?? '';

  if (prompts?.first.test(firstStatement)) {
    return trimBlankLines(typedLines(lines, prompts)).join('\n');
  }
  // A terminal session in which nothing was typed is all output.
  return /^console$|-session$/.test(opener.tag) ? '' : lines.join('\n');
}

function trimBlankLines(lines: readonly string[]): string[] {
  const first = lines.findIndex((line) => !isBlank(line));
  return lines.slice(first, lines.findLastIndex((line) => !isBlank(line)) + 1);
}

function removeMargin(lines: string[], { indent, language }: Fence): string[] {
  const first = indentOf(lines[0] ?? '');
  // Python cannot begin indented, so there an indent that every line shares is margin too.
  const shared =
    language === 'python' && lines.every((line) => isBlank(line) || indentOf(line) >= first);
  const margin = shared ? first : Math.min(first, indent);
  return lines.map((line) => line.slice(Math.min(margin, indentOf(line))));
}

function typedLines(lines: readonly string[], { first, continuation }: Prompts): string[] {
  const typed: string[] = [];
  let previous: string | undefined;

  for (const line of lines) {
    if (first.test(line)) {
      previous = line.replace(first, '');
    } else if (previous !== undefined && (continuation.test(line) || previous.endsWith('\\'))) {
      previous = line.replace(continuation, '');
    } else {
      previous = undefined;
    }
    if (previous !== undefined) typed.push(previous);
  }
  return typed;
}

function indentOf(line: string): number {
  return /^[ \t]*/.exec(line)?.[0].length ?? 0;
}

function isBlank(line: string): boolean {
  return line.trim() === '';
}
