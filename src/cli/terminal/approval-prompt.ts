import { clip, printable } from '../../core/text.js';
import { isRecord } from '../../core/values.js';
import type { ApprovalHandler, ToolCall } from '../../kernel/mediator.js';
import { toLiteral } from '../../tools/python-syntax.js';
import type { Screen } from './screen.js';

const MAX_ARGUMENT_CHARS = 20_000;

/** A call's arguments, one to a line, and safe for a terminal. */
export function argumentLines({ input }: ToolCall): string[] {
  const entries = isRecord(input) ? Object.entries(input) : [['input', input]];
  return entries.map(([key, value]) => {
    const name = /^[\w-]+$/.test(String(key)) ? key : toLiteral(key);
    return printable(`    ${name} = ${clip(toLiteral(value), MAX_ARGUMENT_CHARS)}`);
  });
}

/** Asks the person at the terminal, a call at a time. Undefined if nobody is there. */
export function approvalPrompt(screen: Screen): ApprovalHandler | undefined {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return undefined;
  const { bold, yellow, dim } = screen.colors;

  return async (call) => {
    const answer = await screen.ask([
      `  ${yellow('?')} ${bold(printable(call.tool))} needs approval`,
      ...argumentLines(call),
      `  Allow it? ${dim('[y, n, or say why not]')} `,
    ]);
    if (/^y(es)?$/i.test(answer)) return { approved: true };
    return { approved: false, reason: /^(no?)?$/i.test(answer) ? 'the user said no' : answer };
  };
}
