import { randomInt } from 'node:crypto';
import type { Message } from '../../model.js';

const OPENING_FENCE = '```python';
const MAX_THOUGHT_CHARS = 200;

/**
 * In llama.cpp's GBNF: an optional line of thought, one non-empty Python block, and no more.
 * The thought can open no fence or tag, and no line of code can start with a backtick (`\x60`).
 */
export const REPLY_GRAMMAR = String.raw`
root    ::= thought? "${OPENING_FENCE}\n" line (line | blank)* "\x60\x60\x60"
thought ::= [^\x60<~ \t\r\n] [^\x60<\r\n]{0,${MAX_THOUGHT_CHARS - 1}} "\n" "\n"?
line    ::= [ \t]* [^\x60 \t\r\n] [^\r\n]* "\n"
blank   ::= [ \t]* "\n"
`;

const TEMPERATURE_PER_REPEAT = 0.6;
const MAX_TEMPERATURE = 1.2;

/**
 * The likeliest token makes the best code, but a small model that always takes it can write the
 * same failing code for ever. So sampling gets freer each time the latest code has come before.
 */
export function samplingFor(messages: readonly Message[]): { temperature: number; seed: number } {
  const attempts = messages.filter(({ role }) => role === 'assistant').map(codeOf);
  const latest = attempts.pop();
  const repeats = attempts.filter((code) => code === latest).length;

  return {
    temperature: Math.min(repeats * TEMPERATURE_PER_REPEAT, MAX_TEMPERATURE),
    // The library's default seed changes only once a second.
    seed: randomInt(2 ** 31),
  };
}

function codeOf({ content }: Message): string {
  return content.slice(Math.max(0, content.indexOf(OPENING_FENCE))).trim();
}
