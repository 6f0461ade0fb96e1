/** Makes a {@link Link} of a child process, or of streams. */
import type { ChildProcess } from 'node:child_process';
import { Socket } from 'node:net';
import { finished, type Readable, type Writable } from 'node:stream';
import { CodewrightError } from '../core/errors.js';
import type { Link } from '../kernel/backend.js';

/** The standard streams of a runner that is no child process of ours. */
export interface RunnerStreams {
  stdin: Writable;
  stdout: Readable;
  /** If the runner ends, the last of this is given as the reason. */
  stderr?: Readable;
}

const MAX_STDERR_CHARS = 2000;
// A supervisor ends its kernel's processes when its input ends. This is how long it is given.
const PARTING_MS = 3000;

/** A child's stdin and stdout as a link. If it ends, what it wrote to stderr is the reason. */
export function linkTo(child: ChildProcess): Link & { pipes: Socket[] } {
  const printed = tailOf(child.stderr);
  const ended: Link['ended'] = new Promise((resolve) => {
    const end = (reason: string) => resolve({ reason, outOfMemory: false });
    child.on('error', (error) => end(`it could not start (${error.message})`));
    child.on('close', (code, signal) =>
      end(printed() || `its process ended with ${signal ?? `code ${code}`}`),
    );
  });

  // Node leaves `stdio` unset when it has no descriptors for the pipes.
  if (!child.stdio) {
    const message = 'A kernel could not be started: too many files are open. Close some kernels.';
    throw new CodewrightError('sandbox-failed', message);
  }
  const { stdin: input, stdout: output } = child;
  if (!input || !output) {
    child.kill('SIGKILL');
    const message = "A runner's stdin and stdout must be pipes. Leave out the `stdio` of spawn.";
    throw new CodewrightError('invalid-option', message);
  }
  const pipes = child.stdio.filter((pipe) => pipe instanceof Socket);
  // A broken pipe is reported through `ended`, with its cause.
  for (const pipe of pipes) pipe.on('error', () => {});

  return {
    input,
    output,
    pipes,
    ended,
    kill: () => child.kill('SIGKILL'),
    hold(held) {
      child[held ? 'ref' : 'unref']();
      holdSockets(pipes, held);
    },
  };
}

/** Like {@link linkTo}, for a supervisor, which is given time to end its kernel's processes. */
export function linkToSupervisor(child: ChildProcess): Link {
  const link = linkTo(child);
  return { ...link, kill: () => dismiss(link, link.kill) };
}

/** Streams to a supervisor as a link, which ends when `stdout` does. */
export function linkToStreams({ stdin, stdout, stderr }: RunnerStreams): Link {
  const streams = [stdin, stdout, stderr];
  const printed = tailOf(stderr);
  const destroy = () => {
    for (const stream of streams) stream?.destroy();
  };
  // A broken stream is reported through `ended`.
  for (const stream of streams) stream?.on('error', () => {});
  const ended: Link['ended'] = new Promise((resolve) => {
    finished(stdout, { writable: false }, () => {
      destroy();
      resolve({ reason: printed() || 'its supervisor ended', outOfMemory: false });
    });
  });

  return {
    input: stdin,
    output: stdout,
    ended,
    hold: (held) => holdSockets(streams, held),
    kill() {
      // A stream does not end while it holds something unread.
      stdout.resume();
      dismiss({ input: stdin, ended }, destroy);
    },
  };
}

/** Ends a supervisor's input, and uses `force` if it has not gone soon after. */
export function dismiss({ input, ended }: Pick<Link, 'input' | 'ended'>, force: () => void): void {
  input.end();
  const timer = setTimeout(force, PARTING_MS).unref();
  void ended.then(() => clearTimeout(timer));
}

/** Has those of these streams that are sockets keep Node from exiting, or not. */
export function holdSockets(streams: readonly unknown[], held: boolean): void {
  for (const stream of streams) {
    if (stream instanceof Socket && !stream.destroyed) stream[held ? 'ref' : 'unref']();
  }
}

/** Reads a stream. The function that it gives has the last of what has come so far. */
export function tailOf(
  stream: Readable | null | undefined,
  maxChars = MAX_STDERR_CHARS,
): () => string {
  let tail = '';
  stream?.setEncoding('utf8').on('data', (text: string) => {
    tail = (tail + text).slice(-maxChars);
  });
  return () => tail.trim();
}
