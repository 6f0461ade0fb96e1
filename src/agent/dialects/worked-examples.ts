import type { Message } from '../../models/model.js';
import type { AgentLanguage, Dialect } from './dialect.js';

/** The lines of code that solve each example, and the signature of the tool that `ages` calls. */
interface Solutions {
  melons: string[];
  palindromes: string[];
  ages: string[];
  toolHeader: string;
}

/** The same few tasks, solved in one language. */
export function workedExamples(
  language: AgentLanguage,
  { melons, palindromes, ages, toolHeader }: Solutions,
): Pick<Dialect, 'examples' | 'toolExample'> {
  const example = (task: string, code: string[]): Message[] => [
    { role: 'user', content: `Task: ${task}` },
    { role: 'assistant', content: [`\`\`\`${language}`, ...code, '```'].join('\n') },
  ];
  return {
    examples: [
      ...example('A van holds 14 crates of 6 melons. 9 melons split. How many are whole?', melons),
      ...example('Calculate the sum of cubes of the first 20 palindromic numbers.', palindromes),
    ],
    toolExample: example(`How much older is Ada than Bo?\n\n${toolReminder([toolHeader])}`, ages),
  };
}

/** Said beside each task, as a small model that only sees a definition tends to write it again. */
export function toolReminder(headers: string[]): string {
  return ['You can call:', ...headers.map((header) => `- ${header}`)].join('\n');
}
