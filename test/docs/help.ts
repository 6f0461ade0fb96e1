import { expect, vi } from 'vitest';
import { runProgram } from '../../src/cli/program.js';

/** The flags and subcommands that the real parser lists for a command, such as `['runs', 'show']`. */
export async function helpOf(command: string[]): Promise<{ flags: string[]; commands: string[] }> {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  try {
    await runProgram([...command, '--help']).catch((error) => expect(error.exitCode).toBe(0));
    const [options = '', commands = ''] = write.mock.calls
      .map(([text]) => text)
      .join('')
      .split('\nCommands:');
    return {
      flags: options.match(/(?<=^ {2}(?:-\w, )?)--[\w-]+/gm) ?? [],
      commands: commands.match(/(?<=^ {2})(?!help\b)\w+/gm) ?? [],
    };
  } finally {
    write.mockRestore();
  }
}
