import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/**
 * A command's usage and flags, then those of its subcommands, as `--help` gives them. The prose is
 * left out, as it is no promise, and so is the order.
 * @param {string[]} words
 * @returns {Promise<string>}
 */
export async function commandReport(words = []) {
  const args = ['dist/cli/main.js', ...words, '--help'];
  const { stdout: help } = await promisify(execFile)(process.execPath, args);
  const usage = /^Usage: (.*)/.exec(help)?.[1];
  if (!usage) throw new Error(`\`${args.join(' ')}\` printed no usage:\n${help}`);

  // A long description goes on in lines that are indented further.
  const entries = help.replace(/\n {3,}/g, ' ');
  const flags = [...entries.matchAll(/^ {2}(-.*?)(?: {2,}(.*))?$/gm)].map(
    ([, flag, about = '']) => {
      const values = /\((?:choices|default): .*\)$/.exec(about)?.[0];
      return values ? `  ${flag} ${values}` : `  ${flag}`;
    },
  );

  const [, listed = ''] = entries.split('\nCommands:\n');
  const names = listed.match(/(?<=^ {2})[\w-]+/gm)?.filter((name) => name !== 'help') ?? [];
  const below = [];
  for (const name of names.sort()) below.push(await commandReport([...words, name]));
  return [`${[usage, ...flags.sort()].join('\n')}\n`, ...below].join('\n');
}
