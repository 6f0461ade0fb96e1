/** What runs, and what is the answer, in each of the two ways of calling. */
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { type ServerReply, startModelServer } from '../../test/support/model-server.js';
import { collect, deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { type AgentOptions, tool } from '../index.js';

const scripted = await scriptedAgents();

async function served(replies: ServerReply[], options?: AgentOptions) {
  const server = await startModelServer(replies);
  onTestFinished(server.close);
  const { agent } = scripted([], { model: server.model, calling: 'tool', ...options });
  const results = (index: number) =>
    server.requests[index].messages.filter(({ role }) => role === 'tool').map((it) => it.content);
  return { agent, requests: server.requests, results };
}

const OFFER = `That would be:\n\n${python('quote(7)')}\n\n**Shall I?** Just say so.`;
const PNG = Buffer.from('89504e470d0a1a0a', 'hex');

describe('with native calls', () => {
  test('they run in order, each gets its result, and the answer streams', async () => {
    const { agent, results } = await served([
      { content: 'Let me load the data…', calls: ['n = 6', 'print(n * 7)'] },
      'It is 42, as you thought.',
    ]);
    const events = await collect(agent.stream('Multiply.'));
    const pieces = events.filter((it) => it.type === 'text-delta' && it.step === 2);

    expect(results(1)).toEqual([expect.stringContaining('(none'), 'Output:\n42']);
    expect(pieces.length).toBeGreaterThan(1);
    expect(pieces.map(({ text }) => text).join('')).toBe(events.at(-1).result.answer);
  });

  test('a reply with no call is the answer at once, and its sample does not run', async () => {
    const { made, tools } = shopTools();
    const sample = `Like this:\n${python('quote(7)')}`;
    const { agent, requests } = await served([{ content: sample }], { tools });
    expect((await agent.run('How?')).answer).toBe(sample);
    expect([made, requests.length]).toEqual([[], 1]);
  });

  test.each([
    ['1 / 0', /ZeroDivisionError/],
    [{ name: 'quote', arguments: '{"n":1}' }, /"quote" cannot be called directly/],
    [{ name: 'run_code', arguments: '{"code": "print(' }, /valid JSON/],
    [{ name: 'run_code', arguments: '{"script":"1"}' }, /"code"/],
  ])('after the bad call %j, the next does not run, and both are told', async (bad, told) => {
    const { made, tools } = shopTools();
    const { agent, results } = await served([{ calls: [bad, 'quote(1)'] }, 'Sorry.'], { tools });
    await agent.run('Go.');
    expect(results(1)).toEqual([expect.stringMatching(told), expect.stringMatching(/did not run/)]);
    expect(made).toEqual([]);
  });

  test('a fence round the code is taken off, and a call cut short never runs', async () => {
    const { made, tools } = shopTools();
    const replies = [
      { calls: ['quote(1)'], finish: 'length' },
      { calls: [python('quote(2)')] },
      'Done.',
    ];
    await (await served(replies, { tools })).agent.run('Go.');
    expect(made).toEqual(['quote 2']);
  });

  test('calls that share an id are sent back with one each', async () => {
    const call = { id: 'call_0', name: 'run_code', arguments: '{"code":"1"}' };
    const { agent, requests } = await served([{ calls: [call] }, { calls: [call] }, 'Done.']);
    await agent.run('Go.');
    const ids = requests[2].messages.flatMap((message) => message.tool_call_id ?? []);
    expect(new Set(ids).size).toBe(2);
  });

  test.each([
    [[{ calls: ['final_answer({"n": "x"})'] }, { calls: ['final_answer({"n": 4})'] }]],
    [['It is 4.', { calls: ['final_answer({"n": 4})'] }]],
    [[{ content: '```json\n{"n": 4}\n```' }]],
  ])('an output schema is met by %j', async (replies) => {
    const { agent, requests } = await served(replies);
    const { answer } = await agent.run('Count.', { output: z.object({ n: z.int() }) });
    expect([answer, requests.length]).toEqual([{ n: 4 }, replies.length]);
  });

  test.each([
    ['It might be:\n```json\n1\n```\nSend the file again?', z.int(), 2],
    ['```json\n1\n```\nNo, rather:\n```json\n3\n```', z.int(), 2],
    ['1024', z.string(), '1024'],
  ])('the typed answer of %j is only ever all of it', async (content, output, answer) => {
    const { agent } = await served([{ content }, { calls: ['final_answer(2)'] }]);
    expect((await agent.run('Count.', { output })).answer).toBe(answer);
  });

  test('an answer keeps its own tags, and loses only its leading thought', async () => {
    const answer = '<reasoning>A good fit.</reasoning>\n<thought>Kept.</thought>';
    const { agent } = await served([{ content: `<thought>Hmm.</thought>\n${answer}` }]);
    expect((await agent.run('Review.')).answer).toBe(answer);
  });

  test('a call that comes as text is no answer, and the run goes on in text', async () => {
    const leaked = '{"name": "run_code", "arguments": {"code": "final_answer(1)"}}';
    const { agent, told } = scripted([{ text: leaked, calls: [] }, python('final_answer(2)')]);
    expect((await agent.run('Go.')).answer).toBe(2);
    expect(told(1)).toMatch(/came as text.*python block/);
  });

  test('a refused message is not sent again, so the conversation can go on', async () => {
    const { agent, requests } = await served([{ finish: 'content_filter' }, 'Hello.']);
    await expect(agent.run('Forbidden.', { conversation: 'c' })).rejects.toThrow('refused');
    await agent.run('Hi.', { conversation: 'c' });
    expect(JSON.stringify(requests[1].messages)).not.toContain('Forbidden');
  });

  test('replies that are all cut off end the run well before its last step', async () => {
    const { agent, requests } = await served(Array(30).fill({ content: 'x', finish: 'length' }));
    await expect(agent.run('Go.')).rejects.toThrow('7 replies in a row');
    expect(requests).toHaveLength(7);
  });

  test('each request of a conversation begins with the one before, in a new agent too', async () => {
    const store = await scratchStore();
    const plot = 'open("plot.png", "wb").write(bytes.fromhex("89504e470d0a1a0a00"))';
    const server = await startModelServer([
      { reasoning: 'Hmm.', calls: [plot, 'x = 1'] },
      { calls: ['final_answer(x)'] },
      { reasoning: 'Easy.', content: 'You are welcome.' },
      'Bye.',
    ]);
    onTestFinished(server.close);
    for (const task of ['First.', 'Thanks.', 'Bye.']) {
      const { agent } = scripted([], { model: server.model, calling: 'tool', store });
      const files = task === 'First.' ? [{ name: 'photo.png', data: PNG }] : [];
      await agent.run(task, { conversation: 'c', files });
      await agent.close();
    }

    const sent = server.requests.map(({ messages }) => messages);
    for (const [index, messages] of sent.slice(0, -1).entries()) {
      expect(sent[index + 1].slice(0, messages.length)).toEqual(messages);
    }
    expect(JSON.stringify(sent[3]).match(/data:image\/png/g)).toHaveLength(2);
    expect(sent[3].map(({ role }) => role).join(' ')).not.toContain('tool user user');
  });

  test('a run paused between two calls goes on in a new agent, with its reasoning', async () => {
    const { made, tools } = shopTools();
    const store = await scratchStore();
    const sample = python('quote(9)');
    const first = {
      reasoning: 'Secret.',
      content: sample,
      calls: ['quote(1)', 'pay(2)', 'quote(3)'],
    };
    const before = await served([first], { tools, store });
    const paused = await before.agent.run('Pay.', { runId: 'r' });
    await before.agent.close();

    const { agent, requests, results } = await served(['Paid.'], { tools, store });
    expect((await agent.resume('r', deciding(paused))).answer).toBe('Paid.');
    expect(made).toEqual(['quote 1', 'pay 2', 'quote 3']);
    expect(results(0)).toEqual([
      'Output:\n2',
      'Output:\n3\n\nThese approved calls were run:\n- 1 × pay: returned',
      'Output:\n4',
    ]);
    expect(requests[0].messages[2].reasoning_content).toBe('Secret.');
    expect(JSON.stringify(await store.getEvents('r'))).not.toContain('Secret.');
  });

  test('a text agent that takes over is shown the calls as code', async () => {
    const { agent: clerk, model } = scripted([python('final_answer(1)')], { name: 'clerk' });
    const { agent } = await served([{ calls: ['hand_off_to_clerk("Yours.")'] }], {
      handoffs: [clerk],
    });
    await agent.run('Go.');
    expect(model.requests[0].map(({ role }) => role)).toEqual([
      'system',
      'user',
      'assistant',
      'user',
    ]);
    expect(model.requests[0][2].content).toBe(python('hand_off_to_clerk("Yours.")'));
  });

  test.each([
    [400, 'registry.ollama.ai/library/gemma3:1b does not support tools'],
    [400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'],
    [404, 'No endpoints found that support tool use.'],
    [500, 'tools param requires --jinja flag'],
    [400, 'Unrecognized request argument supplied: tools'],
  ])('a server that says %i %j is spoken to in text from then on', async (status, message) => {
    const answer = python('final_answer(1)');
    const { agent, requests } = await served([{ status, message }, answer, answer]);
    expect([(await agent.run('Go.')).answer, (await agent.run('Go.')).answer]).toEqual([1, 1]);
    expect(requests.map((request) => 'tools' in request)).toEqual([true, false, false]);
    expect(requests[1].messages[0].content).toContain('```python block');
  });

  test('a script with calls is run by native calls', async () => {
    const { agent, model } = scripted([{ calls: ['print(6 * 7)'] }, 'It is 42.']);
    expect((await agent.run('Multiply.')).answer).toBe('It is 42.');
    expect(model.requests[1].at(-1)).toEqual({ role: 'tool', content: 'Output:\n42' });
  });
});

describe('in text', () => {
  test.each([
    ['waits', 'May I ask for a quote for 7?', []],
    ['asks again', OFFER, []],
    ['confirms', python('final_answer(quote(7))'), ['quote 7']],
  ])('code before a question runs only if the model confirms: it %s', async (_, next, calls) => {
    const { made, tools } = shopTools();
    const { agent, told } = scripted([OFFER, next], { tools });
    expect((await agent.run('How?')).status).toBe('answered');
    expect([made, told(1)]).toEqual([calls, expect.stringContaining('none of its code was run')]);
  });

  test.each([
    `Shall I run this?\n${python('quote(7)')}`,
    `${python('quote(7)')}\nLet me know if you want me to go ahead.`,
  ])('code that asks for leave does not run: %j', async (offer) => {
    const { made, tools } = shopTools();
    await scripted([offer, 'I will wait.'], { tools }).agent.run('How?');
    expect(made).toEqual([]);
  });

  test('a question before the code, or a mark in an address, stops nothing', async () => {
    const reply = `What is it?\n${python('final_answer(1)')}\nSee https://a.example/?q=1`;
    expect((await scripted([reply]).agent.run('Go.')).answer).toBe(1);
  });

  test.each([
    ['Let me load the data…', 2],
    ["Good. Now I'll sum the column.", 2],
    ["I'll load the data now. This may take a moment.", 2],
    ['Here is the code:', 2],
    ['It is 1. Let me know if you need more.', 'It is 1. Let me know if you need more.'],
  ])('after a cell, the prose %j leads to the answer %j', async (prose, answer) => {
    const { agent } = scripted([python('1'), prose, python('final_answer(2)')]);
    expect((await agent.run('Go.')).answer).toBe(answer);
  });

  test('a native call runs too, and once if the text has the same code', async () => {
    const { made, tools } = shopTools();
    const replies = [{ content: python('quote(1)'), calls: ['quote(1)', 'quote(2)'] }, 'Done.'];
    const { agent, requests } = await served(replies, { tools, calling: undefined });
    await agent.run('Go.');
    expect(made).toEqual(['quote 1', 'quote 2']);
    expect(JSON.stringify(requests[1])).not.toMatch(/tool_calls|"tools"/);
  });

  test.each(['thought', 'reasoning', 'seed:think'])('a draft in <%s> does not run', async (tag) => {
    const reply = `<${tag}>\n${python('final_answer(1)')}\n</${tag}>\n${python('final_answer(2)')}`;
    expect((await scripted([reply]).agent.run('Go.')).answer).toBe(2);
  });
});

describe('the defaults', () => {
  test.each([
    [undefined, 30, 16_000],
    [8192, 8, 2048],
  ])('for a context of %s are %i steps and %i characters', async (contextTokens, steps, chars) => {
    const cells = ['print("x" * 50_000)', ...Array.from({ length: 30 }, (_, index) => `${index}`)];
    const server = await startModelServer(cells.map(python));
    onTestFinished(server.close);
    const { agent } = scripted([], { model: { ...server.model, contextTokens } });

    expect(await agent.run('Go.')).toMatchObject({ status: 'step-limit', steps });
    const told = server.requests.map(({ messages }) => String(messages.at(-1).content));
    expect(told[1].length - chars).toBeGreaterThan(0);
    expect(told[1].length - chars).toBeLessThan(200);
    expect(told.findIndex((text) => text.includes('one reply left'))).toBe(steps - 1);
  });

  test.each(['python', 'typescript'] as const)(
    'cut output can be read from %s',
    async (language) => {
      const store = await scratchStore();
      const print =
        language === 'python'
          ? 'print("a" * 500 + "b" * 500)'
          : 'console.log("a".repeat(500) + "b".repeat(500))';
      const options = { language, store, maxObservationChars: 100 };
      const first = scripted([`<code>${print}</code>`, new Error('down')], options);
      await expect(first.agent.run('Go.', { runId: 'r' })).rejects.toThrow('down');

      const read = (messages) =>
        `<code>final_answer(${/string with (.*)\./.exec(messages.at(-1).content)[1]})</code>`;
      const { answer } = await scripted([read], options).agent.resume('r');
      expect(answer).toBe('a'.repeat(500) + 'b'.repeat(500));
    },
  );

  test('the prompt mentions the shell only where there is one', async () => {
    const prompts: string[] = [];
    for (const backend of ['local', 'wasm'] as const) {
      const { agent, model } = scripted([python('final_answer(1)')], { sandbox: { backend } });
      await agent.run('Go.');
      prompts.push(model.requests[0][0].content);
    }
    expect(prompts.map((prompt) => prompt.includes('There is a shell'))).toEqual([true, false]);
  });
});

describe('for one run', () => {
  test('the prompt is made from its context, once', async () => {
    const instructions = vi.fn(async ({ user }: { user: string }) => `Serve ${user}.`);
    const systemPrompt = vi.fn((usual: string) => `${usual}\nBe brief.`);
    const { agent, model } = scripted([python('1'), 'One.'], { instructions, systemPrompt });
    await agent.run('Go.', { context: { user: 'ada' } });
    expect(model.requests[1][0].content).toMatch(/^You solve.*Serve ada\.\nBe brief\.$/s);
    expect([instructions.mock.calls.length, systemPrompt.mock.calls.length]).toEqual([1, 1]);
  });

  test('a prompt function that returns nothing is named', async () => {
    const { agent } = scripted([], { systemPrompt: () => undefined as never });
    await expect(agent.run('Go.')).rejects.toThrow('`systemPrompt` must return a string');
  });

  test("its tools are not the next turn's, and the variables still are", async () => {
    const whoami = (name: string) => tool({ name: 'whoami', description: '', execute: () => name });
    const ask = python('seen = [*globals().get("seen", []), whoami()]\nfinal_answer(seen)');
    const { agent } = scripted([ask, ask, ask], { tools: [whoami('nobody')] });
    await agent.run('One.', { conversation: 'c', tools: [whoami('ada')] });
    await agent.run('Two.', { conversation: 'c', tools: [whoami('bo')] });
    expect((await agent.run('Three.', { conversation: 'c' })).answer).toEqual([
      'ada',
      'bo',
      'nobody',
    ]);
  });

  test('its tools are given again to resume it', async () => {
    const { made, tools } = shopTools();
    const { agent } = scripted([python('final_answer(pay(1))')], { store: await scratchStore() });
    const paused = await agent.run('Pay.', { runId: 'r', tools });
    await expect(agent.resume('r', deciding(paused))).rejects.toThrow('Give it the same tools');
    expect((await agent.resume('r', { ...deciding(paused), tools })).answer).toBe(2);
    expect(made).toEqual(['pay 1']);
  });
});
