import type { Message } from '../models/model.js';

const tell = (content: string): Message => ({ role: 'user', content });
const act = (thought: string, code: string[]): Message => ({
  role: 'assistant',
  content: [thought, '```python', ...code, '```'].join('\n'),
});

/** Turns that a small model sees before its task. It follows these better than any rule. */
export const WORKED_EXAMPLES: readonly Message[] = [
  tell('Task: A van holds 14 crates of 6 melons. 9 melons split. How many are whole?'),
  act('I will compute each quantity in turn.', [
    'melons = 14 * 6',
    'whole = melons - 9',
    'final_answer(whole)',
  ]),
  tell('Task: What is the mean of the first 20 numbers whose digits add up to 9?'),
  act('I will collect numbers until I have 20, then take their mean.', [
    'def digit_sum(n):',
    '    return sum(int(digit) for digit in str(n))',
    '',
    'found = []',
    'n = 1',
    'while len(found) < 20:',
    '    if digit_sum(n) == 9:',
    '        found.append(n)',
    '    n += 1',
    'final_answer(sum(found) / len(found))',
  ]),
];
