/** News of slow work, and how it is printed by default. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { formatBytes, printable } from './text.js';

/** News of slow set-up work, such as a download, or of a retry. */
export type Progress =
  /** Something to say once and leave on the screen. */
  | { type: 'notice'; message: string }
  /** Work under way. It is reported many times, the last with `doneBytes === totalBytes`. */
  | { type: 'bytes'; message: string; doneBytes: number; totalBytes: number };

/** Receives {@link Progress}. */
export type ProgressListener = (progress: Progress) => void;

/** What slow work needs: a way to be stopped, and someone to tell how it is going. */
export interface Job {
  signal: AbortSignal;
  onProgress: ProgressListener;
}

/** What one piece of work is waiting for. It names no host and no path, so any user may see it. */
export interface Waiting {
  message: string;
  doneBytes?: number | undefined;
  totalBytes?: number | undefined;
}

const REPORT_INTERVAL_MS = 100;

const watchers = new AsyncLocalStorage<(waiting: Waiting | undefined) => void>();

/** Does some work, and tells `watcher` of the installs and downloads that it causes, however deep. */
export function watchWaiting<Result>(
  watcher: (waiting: Waiting | undefined) => void,
  work: () => Result,
): Result {
  return watchers.run(watcher, work);
}

/** Tells whoever watches the work under way. Undefined says that the wait is over. */
export function tellWaiting(waiting: Waiting | undefined): void {
  watchers.getStore()?.(waiting);
}

/** Says that some slow work begins, to its own listener and to whoever waits for it. */
export function announce(onProgress: ProgressListener, message: string): void {
  onProgress({ type: 'notice', message });
  tellWaiting({ message });
}

/** Returns a function to call with the bytes done so far, as often as is convenient. */
export function trackBytes(
  { onProgress }: Job,
  message: string,
  totalBytes: number,
): (doneBytes: number) => void {
  let reportedAt = Number.NEGATIVE_INFINITY;

  return (doneBytes) => {
    const now = performance.now();
    if (doneBytes < totalBytes && now - reportedAt < REPORT_INTERVAL_MS) return;
    reportedAt = now;
    onProgress({ type: 'bytes', message, doneBytes, totalBytes });
    tellWaiting({ message, doneBytes, totalBytes });
  };
}

const BAR_CELLS = 20;

/** Takes a terminal's cursor to the start of its line, and wipes that. */
export const CLEAR_LINE = '\r\x1b[2K';

/** Prints progress as a bar on a terminal, and elsewhere as a line for each tenth. */
export function progressPrinter(
  stream: Pick<NodeJS.WriteStream, 'write' | 'isTTY' | 'columns'>,
): ProgressListener {
  const clear = stream.isTTY ? CLEAR_LINE : '';
  let lastTenth = '';

  return (progress) => {
    const message = printable(progress.message);
    if (progress.type === 'notice') {
      stream.write(`${clear}${message}\n`);
      return;
    }

    const { doneBytes, totalBytes } = progress;
    const share = totalBytes > 0 ? Math.min(1, doneBytes / totalBytes) : 1;
    const amount = `${Math.floor(share * 100)}% of ${formatBytes(totalBytes)}`;
    if (stream.isTTY) {
      const bar = '█'.repeat(Math.round(share * BAR_CELLS)).padEnd(BAR_CELLS, '░');
      const line = `${bar} ${amount}  ${message}`.slice(0, (stream.columns || 80) - 1);
      stream.write(`${clear}${line}${share === 1 ? '\n' : ''}`);
      return;
    }

    const tenth = `${message} ${Math.floor(share * 10)}`;
    if (tenth !== lastTenth) stream.write(`${message}: ${amount}\n`);
    lastTenth = tenth;
  };
}
