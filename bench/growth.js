/** How each operation's time grows when its size does tenfold, against what its job allows. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { kernelGrowth } from './growth/kernels.js';
import { storeGrowth } from './growth/stores.js';

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchGrowth() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    return [...(await storeGrowth(folder)), ...(await kernelGrowth(folder))];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
