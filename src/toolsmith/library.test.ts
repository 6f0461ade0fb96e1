import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { collect, deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { DOUBLES, scale, toolReply, toolsmiths } from '../../test/support/toolsmiths.js';
import { openRegistry } from '../index.js';
import { scriptedModel } from '../testing.js';

const { workshop } = await toolsmiths();
const scripted = await scriptedAgents({});

test('an agent makes a tool and calls it in one cell, and a later run has it with no more said', async () => {
  const { registry } = await workshop();
  const first = scripted(
    [
      python('print(create_tool("double"))\nfinal_answer(scale(5))'),
      toolReply(scale('return a * 2')),
    ],
    { registry },
  );
  const events = await collect(first.agent.stream('Make a doubler.'));
  const { answer, usage } = Object(events.at(-1)).result;
  expect(answer).toBe(10);
  expect(events).toContainEqual(
    expect.objectContaining({ type: 'run-start', agent: 'toolsmith', parentId: events[0]?.runId }),
  );
  expect(usage.totalTokens).toBe(
    events.reduce((sum, event) => sum + (event.type === 'reply' ? event.usage.totalTokens : 0), 0),
  );

  const later = scripted([python('final_answer(scale(7))')], { registry, createTools: false });
  expect((await later.agent.run('Double 7.')).answer).toBe(14);
  expect(later.model.requests[0]?.[0]?.content).toContain('def scale(a: int) -> int:');
  expect(later.model.requests[0]?.[0]?.content).not.toContain('create_tool');
  expect((await registry.versions('scale'))[0]?.usage.calls).toBe(2);
});

test('a large registry is searched, and what the agent could not call is not found', async () => {
  const { tools } = shopTools();
  const { registry, smith } = await workshop({ tools });
  const names = [...'abcdefghijk'].map((letter) => `filler_${letter}`);
  for (const name of [...names, 'roman_numeral', 'leap_year'])
    await smith.submit({ code: scale('return 4', name), tests: DOUBLES });
  await smith.submit({ code: scale('pay(1); return 4', 'leap_fee'), tests: DOUBLES });

  const { agent, model } = scripted(
    [python('final_answer([search_tools("leap years"), leap_year(0), roman_numeral(0)])')],
    { registry },
  );
  expect((await agent.run('Use Roman numerals.')).answer).toEqual([
    [expect.stringContaining('def leap_year(')],
    4,
    4,
  ]);
  expect(model.requests[0]?.[0]?.content).toContain('def roman_numeral');
  expect(model.requests[0]?.[0]?.content).not.toMatch(/filler|leap/);
});

test('a registration and a call inside the tool each pause, and resume with no new reply', async () => {
  const { tools, made } = shopTools();
  const { smith, registry } = await workshop({ needsApproval: true });
  const options = { registry: smith, tools, store: await scratchStore() };
  const cases = [{ input: { a: 2 }, calls: [{ tool: 'pay', input: { n: 2 } }] }];
  const replies = [
    python('create_tool("pay")\nfinal_answer(scale(5))'),
    'Hm.',
    toolReply(scale('return pay(a)'), cases),
  ];

  const first = await scripted(replies, options).agent.run('Go.');
  expect(first).toMatchObject({
    approvals: [{ tool: 'register_tool', input: { code: expect.stringContaining('pay(a)') } }],
  });
  expect(await registry.list()).toEqual([]);
  const second = await scripted([], options).agent.resume(first.runId, deciding(first));
  expect([second, made]).toMatchObject([{ approvals: [{ tool: 'pay', input: { n: 5 } }] }, []]);

  expect((await scripted([], options).agent.resume(first.runId, deciding(second))).answer).toBe(6);
  expect(await registry.versions('scale')).toMatchObject([{ usage: { calls: 1 } }]);
});

test('a resumed run keeps to the version that it began with', async () => {
  const { smith, registry } = await workshop();
  await smith.submit({ code: scale('return a * 2'), tests: DOUBLES });
  const options = { registry, tools: shopTools().tools, store: await scratchStore() };
  const paused = await scripted(
    [python('n = scale(5)'), python('pay(1)\nfinal_answer(n)')],
    options,
  ).agent.run('Go.');
  await smith.submit({ code: scale('return a * a') });
  expect((await scripted([], options).agent.resume(paused.runId, deciding(paused))).answer).toBe(
    10,
  );
});

test('a tool that fails or is denied raises ToolError', async () => {
  const { smith } = await workshop({ needsApproval: true, maxAttempts: 1 });
  const attempt = python(
    'try: create_tool("double")\nexcept ToolError as error: final_answer(str(error))',
  );
  const { agent } = scripted(
    [attempt, toolReply(scale('return 0')), attempt, toolReply(scale('return 4'))],
    { registry: smith },
  );
  expect((await agent.run('One.')).answer).toContain('No tool was registered: scale(a=2) gave 0');
  expect((await agent.run('Two.')).answer).toContain('denied');
});

test('the toolsmith can be handed off to', async () => {
  const model = scriptedModel([toolReply(scale('return a * 2'))]);
  const { smith } = await workshop({ model });
  const { agent } = scripted([python('hand_off_to_toolsmith("For whole numbers.")')], {
    handoffs: [smith],
  });
  expect(await agent.run('Make a doubler.')).toMatchObject({
    answer: expect.stringContaining('Registered scale as version 1'),
    steps: 2,
  });
  expect(model.requests[0]?.at(-1)?.content).toBe(
    'Write a tool: Make a doubler.\nFor whole numbers.',
  );
});

test('a variable is not overwritten by a tool of its name, in a cell or between turns', async () => {
  const { smith, registry } = await workshop();
  const { agent, model } = scripted(
    [
      python('total = 100\nfinal_answer(total)'),
      python('search_tools("total")\nprint(total)'),
      python('kept = total\ndel total'),
      python('final_answer([kept, total(2)])'),
    ],
    { registry },
  );
  await agent.run('One.', { conversation: 'c' });
  await smith.submit({ code: scale('return a * 2', 'total'), tests: DOUBLES });
  expect((await agent.run('Two.', { conversation: 'c' })).answer).toEqual([100, 4]);
  expect(model.requests[2]?.at(-1)?.content).toContain('Your own `total` hides the saved tool');
});

test('a conversation follows a rollback, and loses a deleted tool under any name', async () => {
  const { smith, registry } = await workshop();
  for (const body of ['return a * 2', 'return a * a'])
    await smith.submit({ code: scale(body), tests: DOUBLES });
  const attempt = (call: string) =>
    python(`try: final_answer(${call})\nexcept Exception as error: final_answer(str(error))`);
  const { agent } = scripted(
    ['scale(5)', '(alias := scale)(5)', 'scale(5)', 'alias(5)'].map(attempt),
    { registry },
  );
  const turn = async () => (await agent.run('Go.', { conversation: 'c' })).answer;

  expect(await turn()).toBe(25);
  await registry.rollback('scale', 1);
  expect(await turn()).toBe(10);
  await registry.delete('scale');
  expect(await turn()).toBe("name 'scale' is not defined");
  expect(await turn()).toBe('version 1 of scale was deleted or replaced');
});

test('create_tool needs the approval that a toolsmith among the handoffs does', async () => {
  const { smith, folder } = await workshop({ needsApproval: true });
  const link = join(scratchFolder(), 'link');
  symlinkSync(folder, link);
  const registry = await openRegistry(link);
  const { agent } = scripted(
    [python('create_tool("double")\nfinal_answer(scale(5))'), toolReply(scale('return a * 2'))],
    { registry, handoffs: [smith], store: await scratchStore() },
  );
  const paused = await agent.run('Go.');
  expect(paused).toMatchObject({ status: 'paused', approvals: [{ tool: 'register_tool' }] });
  expect(await registry.list()).toEqual([]);
  expect((await agent.resume(paused.runId, deciding(paused))).answer).toBe(10);
});

test('create_tool does not hand over a tool that calls what the agent lacks', async () => {
  const { smith } = await workshop({ tools: shopTools().tools });
  const { agent } = scripted(
    [
      python(
        'try: create_tool("pay")\nexcept ToolError as error: final_answer([str(error), "scale" in dir()])',
      ),
      toolReply(scale('pay(a); return 4')),
    ],
    { registry: smith },
  );
  expect((await agent.run('Go.')).answer).toEqual([
    expect.stringContaining('scale was saved, but it calls pay, which is not among the `tools`'),
    false,
  ]);
});

test('an agent that writes TypeScript cannot have one', async () => {
  const { registry } = await workshop();
  await expect(scripted([], { registry, language: 'typescript' }).agent.run('Go.')).rejects.toThrow(
    'writes Python',
  );
});
