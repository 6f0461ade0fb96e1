import type { CellResult } from '../../src/index.js';

/**
 * Runs a cell that prints and then never ends, with a short time limit. A busy machine may stop it
 * before it prints, so then it is run again with a longer one.
 */
export async function stoppedOncePrinting(
  run: (timeoutMs: number) => Promise<CellResult>,
): Promise<CellResult> {
  for (let timeoutMs = 250; ; timeoutMs *= 2) {
    const cell = await run(timeoutMs);
    const cameTooSoon = cell.status === 'timeout' && cell.state === 'restored' && !cell.stdout;
    if (!cameTooSoon || timeoutMs >= 4000) return cell;
  }
}
