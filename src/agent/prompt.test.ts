import { expect, test } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';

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
