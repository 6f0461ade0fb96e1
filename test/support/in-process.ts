import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { vi } from 'vitest';
import type * as Command from '../../src/cli/command.js';
import { packageRoot } from '../../src/core/paths.js';
import { environmentFor, type Finished, type StartOptions } from './processes.js';

type Options = Pick<StartOptions, 'cwd' | 'env'> & { input?: string | Uint8Array };

/**
 * Runs the built command to its end, lending it this process's folder, variables and streams, so
 * one at a time. That spares a start of Node. A test of signals, a terminal, answers typed to a
 * question or the exit itself starts the command instead.
 */
export async function command(args: string[], options: Options = {}): Promise<Finished> {
  const { runCommand }: typeof Command = await import(join(packageRoot, 'dist/cli/command.js'));
  const own = { env: process.env, cwd: process.cwd(), console };
  const seen = { stdout: '', stderr: '' };
  const recording = (name: keyof typeof seen) =>
    new Writable({
      write(chunk, _encoding, done) {
        seen[name] += chunk;
        done();
      },
    });
  const streams = {
    stdin: Readable.from([Buffer.from(options.input ?? '')], { objectMode: false }),
    stdout: recording('stdout'),
    stderr: recording('stderr'),
  };

  const lent = (['stdin', 'stdout', 'stderr'] as const).map((name) =>
    vi.spyOn(process, name, 'get').mockReturnValue(Object(streams[name])),
  );
  try {
    process.env = environmentFor(options);
    process.chdir(options.cwd ?? own.cwd);
    return { code: await runCommand(args), ...seen };
  } finally {
    for (const stream of lent) stream.mockRestore();
    process.chdir(own.cwd);
    process.env = own.env;
    globalThis.console = own.console;
  }
}
