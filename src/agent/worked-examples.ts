import type { Message } from '../models/model.js';

const ask = (content: string): Message => ({ role: 'user', content });
const act = (thought: string, code: string): Message => ({
  role: 'assistant',
  content: `${thought}\n\`\`\`python\n${code}\n\`\`\``,
});

/** Turns that a small model sees before its task. It follows these better than any rule. */
export const WORKED_EXAMPLES: readonly Message[] = [
  ask('Task: A van holds 14 crates of 6 melons. 9 melons split. How many are whole?'),
  act(
    'I will work it out step by step.',
    'melons = 14 * 6\nwhole = melons - 9\nfinal_answer(whole)',
  ),
];
