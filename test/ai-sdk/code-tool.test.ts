import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import {
  convertToModelMessages,
  generateText,
  readUIMessageStream,
  stepCountIs,
  streamText,
  type UIMessage,
} from 'ai';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { type CodeToolOptions, createCodeTool, createSandbox, tool } from '../../src/index.js';
import { lateApproval } from '../support/late-approval.js';
import { modelRunning, shownTo } from './scripted-model.js';

async function codeTool(options?: CodeToolOptions) {
  const runCode = await createCodeTool(options);
  onTestFinished(runCode.close);
  return runCode;
}

async function converse(cells: string[], options?: CodeToolOptions) {
  const runCode = await codeTool(options);
  await runCode.kernel.writeFile('n.txt', '20');
  const model = modelRunning(...cells);
  const result = await generateText({
    model,
    prompt: 'Go.',
    tools: { runCode },
    stopWhen: stepCountIs(9),
  });

  const last = model.doGenerateCalls.at(-1);
  const parts = last?.prompt.flatMap((message) => (message.role === 'tool' ? message.content : []));
  return {
    result,
    offered: last?.tools?.[0],
    shown: parts?.map((part) => Object(part).output.value),
  };
}

const double = tool({
  name: 'double',
  description: 'Twice n.',
  input: z.object({ n: z.int() }),
  execute: ({ n }) => n * 2,
});

test('a generateText loop gains an interpreter that keeps its state', async () => {
  const cells = [
    'n = int(open("n.txt").read())',
    'n = double(0)\nwhile True: pass',
    '1 / 0',
    'final_answer(double(n) * 10 ** 20)',
  ];
  const sandbox = { limits: { timeoutMs: 1000 } };
  const { result, offered, shown } = await converse(cells, { tools: [double], sandbox });

  expect(result.text).toBe('done');
  expect(offered).toMatchObject({
    description: expect.stringMatching(/^Runs Python.*def double\(n: int\)/s),
    inputSchema: { properties: { code: { type: 'string' } }, required: ['code'] },
  });
  expect(shown).toEqual([
    expect.stringContaining('(none'),
    expect.stringMatching(/time limit.*undone.*double\(\{"n": 0\}\): gave 0/s),
    expect.stringContaining('ZeroDivisionError'),
    'Output:\n4000000000000000000000',
  ]);
  expect(result.steps[3]?.toolResults[0]?.output).toMatchObject({
    answer: { value: 40n * 10n ** 20n },
  });
});

test('it can take TypeScript, and leaves a shared sandbox open', async () => {
  const sandbox = await createSandbox();
  onTestFinished(() => sandbox.close());
  const options = { sandbox, tools: [double], language: 'typescript' } as const;
  const { offered, shown } = await converse(['await double({ n: 4 as number })'], options);
  expect(Object(offered).description).toContain('declare function double');
  expect(shown).toEqual(['Output:\n8']);

  const runCode = await createCodeTool({ sandbox });
  const abortSignal = AbortSignal.timeout(50);
  await expect(runCode.execute({ code: 'while True: pass' }, { abortSignal })).rejects.toThrow(
    /timeout/,
  );
  await runCode.close();
  await expect(runCode.execute({ code: '1' })).rejects.toMatchObject({ code: 'closed' });
  expect((await (await sandbox.open()).run('1')).value).toBe('1');
});

const PNG =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const PLOT = `import base64
open("plot.png", "wb").write(base64.b64decode("${PNG}"))
open("fake.png", "w").write("not a picture")`;

/** The body of the request that follows a plot, as a real provider writes it. */
async function requestAfterPlot(api: 'anthropic' | 'chat', movesPictures = false) {
  const runCode = await codeTool();
  let body = '';
  const settings = {
    name: 'mine',
    apiKey: 'none',
    baseURL: 'http://127.0.0.1/v1',
    async fetch(_: unknown, init?: RequestInit) {
      body = String(init?.body);
      return new Response('{}', { status: 400 });
    },
  };
  const real =
    api === 'chat'
      ? createOpenAICompatible(settings)('qwen3')
      : createAnthropic(settings)('claude-sonnet-4-5');

  const loop = generateText({
    model: modelRunning(PLOT),
    prompt: 'Plot.',
    tools: { runCode },
    stopWhen: stepCountIs(2),
    prepareStep: (step) => ({
      ...(movesPictures && runCode.prepareStep(step)),
      ...(step.stepNumber > 0 && { model: real }),
    }),
  });
  await expect(loop).rejects.toMatchObject({ statusCode: 400 });
  return JSON.parse(body).messages.slice(2);
}

test('a provider that takes pictures in results is sent them, with no warning', async () => {
  const warn = vi.fn();
  vi.stubGlobal('AI_SDK_LOG_WARNINGS', warn);
  const [{ content }] = await requestAfterPlot('anthropic');
  expect(content[0].content).toEqual([
    { type: 'text', text: expect.stringContaining('plot.png') },
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PNG } },
  ]);

  const tools = { runCode: await codeTool() };
  await generateText({
    model: modelRunning(PLOT),
    prompt: 'Plot.',
    tools,
    stopWhen: stepCountIs(2),
  });
  expect(JSON.stringify(warn.mock.calls)).not.toContain('tool-result');
});

test('Chat Completions is never sent a picture as text, and gets it with prepareStep', async () => {
  const [plain] = await requestAfterPlot('chat');
  expect(plain.content).toMatch(/plot\.png.*cannot be shown/s);
  expect(plain.content).not.toContain(PNG);

  const [result, pictures] = await requestAfterPlot('chat', true);
  expect(result).toMatchObject({ role: 'tool', content: expect.stringMatching(/^Output:/) });
  expect(pictures).toMatchObject({
    role: 'user',
    content: [{ type: 'text' }, { image_url: { url: `data:image/png;base64,${PNG}` } }],
  });
});

test('prepareStep shows each picture once, and the kernel is kept past it', async () => {
  const runCode = await codeTool();
  const model = modelRunning(`x = 7\n${PLOT}`, 'x', 'x + 1');
  const { prepareStep } = runCode;
  await generateText({
    model,
    prompt: 'Go.',
    tools: { runCode },
    prepareStep,
    stopWhen: stepCountIs(9),
  });

  expect(shownTo(model).slice(1)).toEqual(['Output:\n7', 'Output:\n8']);
  expect(JSON.stringify(model.doGenerateCalls.at(-1)?.prompt).split(`"${PNG}"`)).toHaveLength(2);
});

test('with `images: false` a result has none', async () => {
  const { result, shown } = await converse([PLOT], { images: false });
  expect(shown).toEqual([expect.stringContaining('plot.png')]);
  expect(result.steps[0]?.toolResults[0]?.output).not.toHaveProperty('images');
});

test.each([true, false])(
  'a chat gets plots and big integers, and goes on from JSON (given the tools: %s)',
  async (isGivenTools) => {
    const tools = { runCode: await codeTool() };
    const asked: UIMessage = { id: 'a', role: 'user', parts: [{ type: 'text', text: 'Go.' }] };
    const turn = async (messages: UIMessage[], model: ReturnType<typeof modelRunning>) =>
      streamText({
        model,
        tools,
        messages: await convertToModelMessages(messages, isGivenTools ? { tools } : {}),
        stopWhen: stepCountIs(9),
      });
    const cells = ['x = 7', `${PLOT}\nfinal_answer({"n": [10 ** 30]})`];

    let stored = '';
    const response = (await turn([asked], modelRunning(...cells))).toUIMessageStreamResponse({
      originalMessages: [asked],
      onFinish({ messages }) {
        stored = JSON.stringify(messages);
      },
    });
    const sent = await response.text();
    expect(sent).toContain(`"answer":{"value":{"n":["${10n ** 30n}"]}}`);
    expect(sent).toContain(`{"name":"plot.png","data":"${PNG}","mediaType":"image/png"}`);
    expect(sent).not.toContain('error');

    const next = modelRunning('x * 6');
    await (await turn([...JSON.parse(stored), asked], next)).consumeStream();
    expect(shownTo(next).at(-1)).toBe('Output:\n42');

    const stream = (await turn([asked], modelRunning(...cells))).toUIMessageStream();
    let copy = '';
    for await (const message of readUIMessageStream({ stream })) copy = JSON.stringify(message);
    expect(copy).toContain(String(10n ** 30n));
  },
);

test('the model hears of a call that was approved after the code gave up on it', async () => {
  const cell =
    'import asyncio\ntry: await asyncio.wait_for(pay.aio(1), 0.01)\nexcept asyncio.TimeoutError: print("failed")\n_ = go_on()';
  expect((await converse([cell], lateApproval())).shown).toEqual([
    'Output:\nfailed\n\nThese approved calls were run:\n- 1 × pay: returned',
  ]);
});
