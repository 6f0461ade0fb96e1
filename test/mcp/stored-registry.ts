import { cpSync } from 'node:fs';
import { scratchFolder } from '../support/scratch.js';

/** The folder of a registry that has `twice`, and `settle`, which calls the host tool `pay`. */
export function copyOfRegistry(): string {
  const folder = scratchFolder();
  cpSync('test/fixtures/registry-1', folder, { recursive: true });
  return folder;
}
