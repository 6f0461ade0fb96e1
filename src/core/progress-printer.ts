import type { ProgressListener } from './progress.js';
import { formatBytes, printable } from './terminal-text.js';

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
