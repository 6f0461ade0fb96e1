import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from './scratch.js';

/** Writes a `codewright.yaml`, and other files beside it, to a scratch folder. Gives its path. */
export function configFile(yaml: string | Uint8Array, others: Record<string, string> = {}): string {
  const folder = scratchFolder();
  for (const [name, contents] of Object.entries({ ...others, 'codewright.yaml': yaml })) {
    writeFileSync(join(folder, name), contents);
  }
  return join(folder, 'codewright.yaml');
}

/** A reference to a variable, as a config file writes it. */
export const variable = (name: string) => `\${${name}}`;
