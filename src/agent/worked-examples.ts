import type { Message } from '../models/model.js';

function example(task: string, code: string[]): Message[] {
  return [
    { role: 'user', content: `Task: ${task}` },
    { role: 'assistant', content: ['```python', ...code, '```'].join('\n') },
  ];
}

/** Turns that a small model sees before its task. It follows these better than any rule. */
export const WORKED_EXAMPLES: readonly Message[] = [
  ...example('A van holds 14 crates of 6 melons. 9 melons split. How many are whole?', [
    'melons = 14 * 6',
    'whole = melons - 9',
    'final_answer(whole)',
  ]),
  ...example('Calculate the sum of cubes of the first 20 palindromic numbers.', [
    'def is_palindrome(n):',
    '    return str(n) == str(n)[::-1]',
    '',
    'palindromes = []',
    'n = 1',
    'while len(palindromes) < 20:',
    '    if is_palindrome(n):',
    '        palindromes.append(n)',
    '    n += 1',
    'final_answer(sum(p**3 for p in palindromes))',
  ]),
];

/** Said beside each task, as a small model that only sees a `def` tends to write it out again. */
export function toolReminder(headers: string[]): string {
  return ['You can call:', ...headers.map((header) => `- ${header}`)].join('\n');
}

/** One more turn, for a small model that has tools. */
export const WORKED_TOOL_EXAMPLE: readonly Message[] = example(
  `How much older is Ada than Bo?\n\n${toolReminder(['find_person(name: str) -> FindPersonResult'])}`,
  ['ada = find_person("Ada")', 'bo = find_person("Bo")', 'final_answer(ada["age"] - bo["age"])'],
);
