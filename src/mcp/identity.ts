import { packageVersion } from '../core/paths.js';

/** How Codewright introduces itself, as a client and as a server. */
export function identity(): { name: string; version: string } {
  return { name: 'codewright', version: packageVersion() };
}
