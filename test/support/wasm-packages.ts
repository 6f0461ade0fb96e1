import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { cacheFolder } from '../../src/core/paths.js';
import { createSandbox, type SandboxOptions } from '../../src/index.js';

const USUAL_IMAGES = join(cacheFolder(), 'wasm');

/** A test's own cache is empty, and the bare image takes seconds to make. */
export function shareBareImages(): void {
  mkdirSync(USUAL_IMAGES, { recursive: true, mode: 0o700 });
  symlinkSync(USUAL_IMAGES, join(cacheFolder(), 'wasm'), 'junction');
}

/** A new `wasm` sandbox, which is closed when the test ends, and a kernel of it. */
export async function openWith(packages: string[], options?: SandboxOptions) {
  const sandbox = await createSandbox({ backend: 'wasm', packages, onProgress() {}, ...options });
  onTestFinished(() => sandbox.close());
  return { sandbox, kernel: await sandbox.open() };
}
