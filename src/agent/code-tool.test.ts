import { generateText, stepCountIs } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { type CodeToolOptions, createCodeTool, createSandbox, tool } from '../index.js';

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Calls the tool once with each cell, and then says "done". */
function modelRunning(cells: string[]) {
  const left = [...cells];
  return new MockLanguageModelV3({
    async doGenerate() {
      const code = left.shift();
      const call = {
        toolCallId: `call-${left.length}`,
        toolName: 'runCode',
        input: JSON.stringify({ code }),
      };
      return {
        content: [code ? { type: 'tool-call', ...call } : { type: 'text', text: 'done' }],
        finishReason: { unified: code ? 'tool-calls' : 'stop', raw: undefined },
        usage,
        warnings: [],
      };
    },
  });
}

async function converse(cells: string[], options?: CodeToolOptions) {
  const runCode = await createCodeTool(options);
  onTestFinished(runCode.close);
  await runCode.kernel.writeFile('n.txt', '20');
  const model = modelRunning(cells);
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
