import type { Policy } from '../../backends/options.js';
import { CodewrightError } from '../../core/errors.js';
import { normaliseLanguage } from '../../core/language.js';
import type { AgentLanguage, Dialect } from './dialect.js';
import { python } from './python.js';
import { typescript } from './typescript.js';

/** The dialect that was asked for, or else the first that the policy allows. Throws if refused. */
export function chooseDialect(asked: AgentLanguage | undefined, { languages }: Policy): Dialect {
  const candidates = [python, typescript].filter(
    ({ language }) => (asked ?? language) === language,
  );
  const chosen = candidates.find(
    ({ language }) => languages?.map(normaliseLanguage).includes(language) ?? true,
  );
  if (chosen) return chosen;

  const wanted = candidates.map(({ language }) => language).join(' or ');
  const advice = `Add ${wanted} to it${asked ? ', or change `language`' : ''}.`;
  throw new CodewrightError(
    'invalid-option',
    `The agent writes ${wanted}, but policy.languages allows: ${languages?.join(', ') || 'none'}. ${advice}`,
  );
}
