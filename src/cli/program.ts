import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { packageRoot } from '../core/package-root.js';
import { Exit } from './exit.js';
import { addAgentFlags, addBackendFlags, addSandboxFlags, wholeNumber } from './flags.js';

/** Parses the arguments and runs the command. Gives its exit status. */
export async function runProgram(args: string[]): Promise<number> {
  const { version } = JSON.parse(readFileSync(join(packageRoot, 'package.json'), 'utf8'));
  const program = new Command('codewright')
    .description('Agents that act by writing Python, which runs confined.')
    .version(version)
    .showHelpAfterError('Add --help to see the usage.')
    .exitOverride();
  let exitCode: number = Exit.done;

  addAgentFlags(program.command('run'))
    .description('solve a task, showing each step, and print the answer')
    .argument('<task...>', 'what to do; - reads it from stdin')
    .option('--json', 'print the result as one line of JSON')
    .action(async (words, flags) => {
      exitCode = await (await import('./run.js')).run(words.join(' '), flags);
    });

  addSandboxFlags(program.command('exec'))
    .description('run a script, or the blocks of a Markdown file, in the sandbox with no model')
    .argument(
      '[file]',
      'Python, shell, JavaScript, TypeScript or Markdown; without it, or as -, stdin',
    )
    .option('--language <name>', "which of those it is; by default its extension's, or python")
    .option('--retries <count>', 'how often to retry a sandbox that fails to start', wholeNumber)
    .option('--json', 'print the result as one line of JSON')
    .action(async (script, flags) => {
      exitCode = await (await import('./exec.js')).exec(script, flags);
    });

  addAgentFlags(program.command('chat'))
    .description('talk to an agent that keeps its variables between turns')
    .option('--json', "print each turn's result as one line of JSON")
    .action(async (flags) => {
      exitCode = await (await import('./chat.js')).chat(flags);
    });

  addBackendFlags(program.command('doctor'))
    .description('check the sandbox and the model set-up')
    .option('--json', 'print the findings as one line of JSON')
    .action(async (flags) => {
      exitCode = await (await import('./doctor.js')).doctor(flags);
    });

  await program.parseAsync(args, { from: 'user' });
  return exitCode;
}
