/** `toUIMessageResponse` and `toAgUiResponse`, as the real clients read them. */
import { HttpAgent } from '@ag-ui/client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { type AgentEvent, tool } from '../../src/index.js';
import { toAgUiResponse, toUIMessageResponse } from '../../src/ui.js';
import { python, scriptedAgents } from '../support/agents.js';
import { Chat, listen } from '../support/chats.js';
import { gate } from '../support/gate.js';
import { scratchStore, shopTools } from '../support/stores.js';

const scripted = await scriptedAgents();

async function chatWith(events: () => AsyncIterable<AgentEvent>, onError = () => {}) {
  const chat = new Chat(await listen(() => toUIMessageResponse(events(), { onError })));
  await chat.sendMessage({ text: 'Go.' });
  return chat;
}

test('a run shows its words, its code, what that printed, and its files', async () => {
  const { agent } = scripted([
    { text: 'Let me see.', calls: ['print(2 ** 70)\nopen("a.txt", "w").write("hi")'] },
    { calls: ['1 / 0'] },
    'Use this:\n```python\nprint(1)\n```\nIt is <b>short</b>.',
  ]);
  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.shown).toEqual([
    'Let me see.',
    'code ok 1180591620717411303424\n2',
    expect.stringMatching(/^code error .*ZeroDivisionError/s),
    'Use this:\n```python\nprint(1)\n```\nIt is <b>short</b>.',
    'file a.txt',
  ]);
  expect(chat.parts.at(-1)).toMatchObject({ url: 'data:text/plain;base64,aGk=' });
});

test('code in a reply is shown as a call and not as text, and reasoning is not shown', async () => {
  const { agent } = scripted([
    `First this.\n${python('x = 1')}`,
    `<think>Hm.</think>${python('final_answer("Done.")')}`,
  ]);
  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.shown).toEqual(['First this.\n', 'code ok', 'code ok', 'Done.']);
});

test('an answer is shown unless it is all that the model has just said', async () => {
  const { agent } = scripted([
    { text: 'I will count the orders of 2024', calls: ['final_answer(4)'] },
    { text: 'Done.', calls: ['final_answer("Done.")'] },
  ]);
  const shown = async () => (await chatWith(() => agent.stream('Go.'))).shown;
  expect(await shown()).toEqual(['I will count the orders of 2024', 'code ok', '4']);
  expect(await shown()).toEqual(['Done.', 'code ok']);
});

test('an API key is masked though it comes in pieces', async () => {
  vi.stubEnv('SHOP_API_KEY', 'sk-4f9a1c7e2b8d6035');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { agent } = scripted(['It is sk-4f9a1c7e2b8d6035, not sk-4']);
  async function* letterByLetter(): AsyncGenerator<AgentEvent> {
    for await (const event of agent.stream('Go.')) {
      if (event.type !== 'text-delta') yield event;
      else for (const text of event.text) yield { ...event, text };
    }
  }
  const chat = await chatWith(letterByLetter);
  expect(chat.shown).toEqual([expect.stringMatching(/^It is \[API key \w+\], not sk-4$/)]);
});

test('output is shown while its cell runs', async () => {
  const { open, opened } = gate();
  const wait = tool({ name: 'wait', description: '', execute: () => opened });
  const { agent } = scripted(
    [{ calls: ['print("so far", end="", flush=True)\nwait()'] }, 'Done.'],
    { tools: [wait] },
  );
  const chat = new Chat(await listen(() => toUIMessageResponse(agent.stream('Go.'))));
  const sent = chat.sendMessage({ text: 'Go.' });
  await expect.poll(() => chat.shown).toEqual(['code running so far']);
  open();
  await sent;
});

test('values that JSON lacks come as text', async () => {
  const code = 'final_answer({"n": 2 ** 70, "x": float("nan"), "b": b"hi", "$cw": 1})';
  const { agent } = scripted([python(code), python(code)]);
  const answer = { n: '1180591620717411303424', x: 'NaN', b: 'aGk=', $cw: 1 };

  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.lastMessage?.metadata).toEqual({ status: 'answered', answer });
  expect(JSON.parse(chat.shown.at(-1) ?? '')).toEqual(answer);
  const client = new HttpAgent({ url: await listen(() => toAgUiResponse(agent.stream('Go.'))) });
  expect((await client.runAgent()).result).toEqual(answer);
});

test('a typed answer that the model has written out is not written again', async () => {
  const { agent } = scripted(['{"n": 1}'], { calling: 'tool' });
  const chat = await chatWith(() => agent.stream('Go.', { output: z.object({ n: z.number() }) }));
  expect(chat.shown).toEqual(['{"n": 1}']);
  expect(chat.lastMessage?.metadata).toMatchObject({ answer: { n: 1 } });
});

test('a paused run goes on in the same message', async () => {
  const { tools, made } = shopTools();
  const { agent } = scripted([{ calls: ['print(quote(1), pay(2))'] }, 'Paid.'], {
    tools,
    store: await scratchStore(),
  });
  const chat: Chat = await chatWith(() => {
    const call = made.length > 0 && chat.parts.find((part) => part.type === 'dynamic-tool');
    if (!call) return agent.stream('Go.', { runId: 'r' });
    return agent.resumeStream('r', { approvals: { [call.toolCallId]: { approved: true } } });
  });
  expect(chat.shown).toEqual(['code paused', 'pay approval-requested']);
  await chat.decide(true);
  expect(chat.shown).toEqual(['code ok 2 3', 'pay output-available', 'Paid.']);
});

test('a call that the server decides is never put to the user', async () => {
  const { agent } = scripted([{ calls: ['print(pay(2))'] }, 'Paid.'], {
    tools: shopTools().tools,
    onApproval: () => ({ approved: true }),
  });
  const stream = await toUIMessageResponse(agent.stream('Go.')).text();
  expect(stream).toContain('"toolName":"pay"');
  expect(stream).not.toContain('tool-approval-request');
});

test('an agent that is handed the task is heard, and one that is a tool is not', async () => {
  const helper = scripted([python('final_answer("aside")')], {
    name: 'helper',
    description: 'Helps.',
  }).agent;
  const expert = scripted([{ calls: ['print(7)'] }, 'Seven.'], {
    name: 'expert',
    description: 'Knows.',
  }).agent;
  const { agent } = scripted([{ calls: ['_ = helper(task="Help.")\nhand_off_to_expert()'] }], {
    tools: [helper.asTool()],
    handoffs: [expert],
  });
  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.shown).toEqual(['code ok', 'code ok 7', 'Seven.']);
});

test("a failure's cause goes to onError, and not to the page", async () => {
  const failure = new Error('postgres://admin:hunter2@db');
  const { agent } = scripted([failure, failure]);
  const onError = vi.fn();
  const chat = await chatWith(() => agent.stream('Go.'), onError);
  expect(chat.error?.message).toBe("The run failed. The server's log has the cause.");

  const stream = await toAgUiResponse(agent.stream('Go.'), { onError }).text();
  expect(stream).toMatch(/RUN_STARTED.*RUN_ERROR/s);
  expect(stream).not.toContain('hunter2');
  expect(onError.mock.calls.map(String)).toEqual(Array(2).fill(expect.stringContaining('hunter2')));
});

test('an API key that code prints is masked', async () => {
  vi.stubEnv('SOME_API_KEY', 'sk-0123456789abcdef');
  const leak = tool({
    name: 'leak',
    description: '',
    input: z.object({}),
    execute: () => 'sk-0123456789abcdef',
  });
  const { agent } = scripted([{ calls: ['leak()'] }, 'Done.'], { tools: [leak] });
  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.shown[0]).toMatch(/^code ok '\[API key \w+\]'$/);
});

test('a run that reaches a limit says so', async () => {
  const { agent } = scripted([{ calls: ['1'] }], { maxSteps: 1 });
  const chat = await chatWith(() => agent.stream('Go.'));
  expect(chat.error?.message).toMatch(/limit on steps/);
});

test('a client that leaves aborts the run', async () => {
  const store = await scratchStore();
  const code = 'import time\nwhile True:\n  print(1, flush=True)\n  time.sleep(0.05)';
  const { agent } = scripted([{ calls: [code] }], { store });
  const chat = new Chat(
    await listen(() => toUIMessageResponse(agent.stream('Go.', { runId: 'r' }))),
  );
  chat.sendMessage({ text: 'Go.' });
  await expect.poll(() => chat.shown[0]).toMatch(/^code running/);
  await chat.stop();
  await expect.poll(async () => (await store.getRun('r'))?.status).toBe('interrupted');
});

test('anything but events is refused', () => {
  // @ts-expect-error: as if it were the promise of `agent.run`
  expect(() => toUIMessageResponse(Promise.resolve())).toThrow(/events of agent\.stream/);
});
