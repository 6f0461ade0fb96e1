/** Which languages a kernel will run. */

import type { Policy } from '../backends/options.js';
import { normaliseLanguage } from '../core/language.js';
import type { Capability } from './capabilities.js';
import { type CellResult, notRun } from './cell-result.js';

/** The usual name of a language, or the tag itself if it is none of ours. */
export function plainLanguage(tag: string): string {
  return normaliseLanguage(tag) ?? tag;
}

/** Takes a language's usual name. */
export function isAllowed(language: string, { languages }: Policy): boolean {
  return languages?.map(plainLanguage).includes(language) ?? true;
}

/** The result of a cell whose language is not allowed, or not on offer. */
export function refuseLanguage(
  language: string,
  policy: Policy,
  capabilities: readonly Capability[],
): CellResult | undefined {
  if (!isAllowed(language, policy)) {
    const allowed = policy.languages?.join(', ') || 'none';
    const message = `${language} is not allowed. Allowed languages: ${allowed}`;
    return notRun('error', 'PolicyError', message);
  }

  const shell = capabilities.includes('shell') ? ['bash'] : [];
  const offered = ['python', ...shell, 'javascript', 'typescript'];
  if (offered.includes(language)) return undefined;
  const message = `this kernel cannot run ${language}. It runs: ${offered.join(', ')}`;
  return notRun('error', 'LanguageError', message);
}
