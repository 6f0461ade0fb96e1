import type { ChildProcess } from 'node:child_process';
import { Socket } from 'node:net';
import { CodewrightError } from '../core/errors.js';
import type { Link } from '../kernel/backend.js';

const MAX_STDERR_CHARS = 2000;

/** A child's stdin and stdout as a link. If it ends, what it wrote to stderr is the reason. */
export function linkTo(child: ChildProcess): Link & { pipes: Socket[] } {
  let stderr = '';
  const ended: Link['ended'] = new Promise((resolve) => {
    const end = (reason: string) => resolve({ reason, outOfMemory: false });
    child.on('error', (error) => end(`it could not start (${error.message})`));
    child.on('close', (code, signal) =>
      end(stderr.trim() || `its process ended with ${signal ?? `code ${code}`}`),
    );
  });

  const pipes = (child.stdio ?? []).filter((pipe) => pipe instanceof Socket);
  const [input, output, errors] = pipes;
  if (!input || !output || !errors) {
    const message = 'A kernel could not be started: too many files are open. Close some kernels.';
    throw new CodewrightError('sandbox-failed', message);
  }
  // A broken pipe is reported through `ended`, with its cause.
  for (const pipe of pipes) pipe.on('error', () => {});
  errors.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(-MAX_STDERR_CHARS);
  });

  return {
    input,
    output,
    pipes,
    ended,
    kill: () => child.kill('SIGKILL'),
    hold(held) {
      for (const handle of [child, ...pipes.filter((pipe) => !pipe.destroyed)]) {
        if (held) handle.ref();
        else handle.unref();
      }
    },
  };
}

// A supervisor ends its kernel's processes when its input ends. This is how long it is given.
const PARTING_MS = 3000;

/** Ends a supervisor's input, and uses `force` if it has not gone soon after. */
export function dismiss({ input, ended }: Pick<Link, 'input' | 'ended'>, force: () => void): void {
  input.end();
  const timer = setTimeout(force, PARTING_MS).unref();
  void ended.then(() => clearTimeout(timer));
}
