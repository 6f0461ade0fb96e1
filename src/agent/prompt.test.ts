import { expect, test } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { tool } from '../index.js';

const scripted = await scriptedAgents();

test('a task ends with a reminder to answer from code', async () => {
  const { agent, told } = scripted([python('final_answer(2)')]);
  await agent.run('Add.');
  expect(told(0)).toMatch(/^Task: Add\.\n\n.*built-in:\nfinal_answer\(result\)$/);
});

test("an answer's type takes the reminder's place", async () => {
  const { agent, told } = scripted([python('final_answer(2)')]);
  await agent.run('Add.', { output: z.number() });
  expect(told(0)).toBe('Task: Add.\n\nIn your code, call final_answer with a value of type float.');
});

test('in text mode a task names the tools again, as a weak model would write them itself', async () => {
  const tools = [tool({ name: 'count', description: '', output: z.int(), execute: () => 2 })];
  const text = scripted([python('final_answer(count())')], { tools });
  const native = scripted([{ calls: ['final_answer(count())'] }], { tools });
  await Promise.all([text.agent.run('Count.'), native.agent.run('Count.')]);
  expect(text.told(0)).toContain('You can call:\n- count() -> int\n\nThey exist already');
  expect(native.told(0)).toBe('Count.');
});
