import { expect, test } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { tool } from '../index.js';
import { chooseDialect } from './dialects.js';

const scripted = await scriptedAgents();
const block = (code: string, tag = 'ts') => `\`\`\`${tag}\n${code}\n\`\`\``;
const tools = [
  tool({
    name: 'find-person',
    description: 'Finds someone.',
    input: z.object({ name: z.string() }),
    output: z.object({ age: z.number() }),
    execute: ({ name }) => ({ age: name.length, city: 'Oslo' }),
  }),
];
const options = { language: 'typescript', tools } as const;

test('a TypeScript agent reads files, calls tools and answers, with no word of Python', async () => {
  const { agent, model, told } = scripted(
    [
      'Thinking.',
      block("const [{ str }] = JSON.parse(await readFile('people.json', 'utf8'));", ''),
      block("await writeFile('out.txt', str);\nfinal_answer(await find_person({ name: str }));"),
    ],
    options,
  );
  const result = await agent.run('How old?', {
    files: [
      { name: 'people.json', data: '[{"str": "Ada", "n": 1}, {"str": null, "n": 1.5}]' },
      { name: 'prices.csv', data: 'item;price\nlamp;1,5\ndesk;20,25\n' },
    ],
    output: z.object({ age: z.number() }),
  });
  expect(result).toMatchObject({ answer: { age: 3 }, files: [{ name: 'out.txt', size: 3 }] });

  expect(model.requests[0]?.[0]?.content).toContain(
    'declare function find_person(input: { name: string }): Promise<{ age: number }>;',
  );
  expect(told(0)).toContain('As JSON: [{"str": string | null, "n": number}]');
  expect(told(0)).toContain('a value of type { age: number }.');
  expect(told(1)).toContain('```typescript');
  expect(JSON.stringify(model.requests)).not.toMatch(/python|dict/i);
});

test.each([
  ['import fs from "fs"', 'Nothing can be imported'],
  ['await fetch("x")', 'there is no fetch'],
  ['print(1)', 'console.log'],
  ['const p = find_person({ name: "a" }); p.age.toFixed()', '`await find_person(…)`'],
  ['const final_answer = 1', 'You overwrote final_answer'],
  ['function find_person() {}', 'You replaced the real find_person'],
])('%s gets a hint', async (code, hint) => {
  const { agent, told } = scripted([block(code), block('final_answer(0)')], options);
  expect((await agent.run('Go.')).answer).toBe(0);
  expect(told(1)).toContain(hint);
});

test('the worked examples run', async () => {
  const { melons, city } = chooseDialect('typescript', {}).examples;
  const replies = [melons, city].map((lines) => block(lines.join('\n')));
  const { agent } = scripted(replies, options);
  for (const answer of [75, 'Oslo']) {
    expect((await agent.run('Go.', { conversation: 'one' })).answer).toBe(answer);
  }
});

test('a policy that allows only TypeScript chooses it, and refuses a Python block', async () => {
  const sandbox = { policy: { languages: ['ts'] } } as const;
  const replies = [python('final_answer(1)'), block('final_answer(2 as number)', '')];
  const { agent, model, told } = scripted(replies, { sandbox });
  expect((await agent.run('Go.')).answer).toBe(2);
  expect(model.requests[0]?.[0]?.content).toMatch(/writing TypeScript.*are allowed: ts\./s);
  expect(told(1)).toContain('python is not allowed');
});

test.each([
  ['typescript', 'python'],
  [undefined, 'bash'],
] as const)('language %s under a policy of %s calls no model', async (language, allowed) => {
  const sandbox = { policy: { languages: [allowed] } } as const;
  const { agent, model } = scripted([], { language, sandbox });
  await expect(agent.run('Go.')).rejects.toMatchObject({
    code: 'invalid-option',
    message: expect.stringContaining(`policy.languages allows: ${allowed}`),
  });
  expect(model.requests).toEqual([]);
});
