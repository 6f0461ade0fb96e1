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
  ...example('What is the mean of the first 20 numbers whose digits add up to 9?', [
    'import statistics',
    '',
    'def digit_sum(n):',
    '    return sum(int(digit) for digit in str(n))',
    '',
    'found = []',
    'n = 1',
    'while len(found) < 20:',
    '    if digit_sum(n) == 9:',
    '        found.append(n)',
    '    n += 1',
    'final_answer(statistics.mean(found))',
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
