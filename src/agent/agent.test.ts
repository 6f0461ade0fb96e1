import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, expectTypeOf, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { watchDescendants } from '../../test/support/processes.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { Agent, type AgentEvent, tool } from '../index.js';

const scripted = await scriptedAgents();
// There a kernel is one process, and with a mount none is kept in reserve.
const onWasm = await scriptedAgents({ backend: 'wasm', mounts: [import.meta.filename] });
const FOREVER = python('print("busy")\nwhile True: pass');
const weather = tool({
  name: 'get-weather',
  description: 'Weather now.',
  input: z.object({ city: z.string() }),
  execute: (_, { runId }) => ({ celsius: 4, runId }),
});

describe('a run', () => {
  test('streams numbered events, and ends with its result', async () => {
    const replies = [
      python('w = get_weather("Oslo")\nprint(w["celsius"])'),
      python('final_answer(w)'),
    ];
    const { agent, model, told } = scripted(replies, {
      tools: [{ ...weather, needsApproval: true }],
      onApproval: () => ({ approved: true }),
    });
    const events: AgentEvent[] = [];
    for await (const event of agent.stream('Weather?', { runId: 'r1' })) events.push(event);

    const types = events
      .map(({ type }) => type)
      .filter((type, index, all) => type !== all[index - 1]);
    expect(types.join(' ')).toBe(
      'run-start text-delta reply cell-start approval-request approval-result tool-call tool-result output cell-end ' +
        'text-delta reply cell-start cell-end run-end',
    );
    expect(events.map(({ seq, runId }) => [seq, runId])).toEqual(
      events.map((_, index) => [index + 1, 'r1']),
    );

    const spent = events.reduce(
      (sum, event) => sum + (event.type === 'reply' ? event.usage.totalTokens : 0),
      0,
    );
    expect(spent).toBeGreaterThan(0);
    expect(events.at(-1)).toMatchObject({
      result: {
        status: 'answered',
        answer: { celsius: 4, runId: 'r1' },
        steps: 2,
        usage: { totalTokens: spent },
      },
    });
    expect(told(1)).toBe(
      'Output:\n4\n\nThese approved calls were run:\n- 1 × get_weather: returned',
    );
    model.assertDone();
  });

  test('starts its kernel while the model is still writing', async () => {
    const started = watchDescendants();
    const { agent } = onWasm([
      async () => {
        await vi.waitUntil(() => started().length > 0, { timeout: 60_000 });
        return python('final_answer(1)');
      },
    ]);
    expect((await agent.run('Go.')).answer).toBe(1);
  });

  test('runs blocks in order, up to the first failure', async () => {
    const { agent, told } = scripted([
      ['print(1)', '1 / 0', 'print(3)'].map(python).join('\n'),
      'Done.',
    ]);
    await agent.run('Go.');
    expect(told(1)).toMatch(/^Output:\n1\nTraceback.*ZeroDivisionError.*1 later block/s);
  });

  test('has a kernel of its own', async () => {
    const { agent } = scripted([
      python('x = 1\nfinal_answer(x)'),
      python('final_answer("x" in globals())'),
    ]);
    await agent.run('One.');
    expect((await agent.run('Two.')).answer).toBe(false);
  });

  test('shares history and variables with its conversation, in turn', async () => {
    const { agent, model } = scripted([
      python('x = 20\nfinal_answer(x)'),
      python('final_answer(x + 1)'),
    ]);
    const results = await Promise.all(
      ['First.', 'Second.'].map((task) => agent.run(task, { conversation: 'c' })),
    );
    expect(results.map(({ answer }) => answer)).toEqual([20, 21]);
    expect(model.requests[1]?.map(({ role }) => role)).toEqual([
      'system',
      'user',
      'assistant',
      'user',
    ]);
    expect(JSON.stringify(model.requests[1])).toMatch(/First\..*You answered: 20.*Second\./);
  });
});

describe('replies with no code', () => {
  test.each([
    [
      'after a cell, prose is the answer',
      [python('print(18)'), '<think>hm</think> It is 18.'],
      'It is 18.',
    ],
    ['before one, only a second such reply is', ['Maybe 5.', 'It is 6.'], 'It is 6.'],
    ['code that answers is run, though it has no fence', ['n = 9 + 5\nfinal_answer(n)\n'], 14],
    [
      'a call that is only mentioned is prose',
      [python('n = 1'), 'I would call final_answer(n)'],
      'I would call final_answer(n)',
    ],
    ['an empty reply is not', [python('pass'), '', '<think>hm</think>', 'Now.'], 'Now.'],
    [
      'a cut reply is never run',
      [{ text: python('final_answer(1)'), finish: 'length' as const }, python('final_answer(2)')],
      2,
    ],
  ])('%s', async (_, replies, answer) => {
    expect(await scripted(replies).agent.run('Go.')).toMatchObject({
      answer,
      steps: replies.length,
    });
  });

  test('a sentence that ends in a call fails, and the model is told why it was run', async () => {
    const { agent, told } = scripted(['The sum is 4.\nfinal_answer(4)', python('final_answer(4)')]);
    expect((await agent.run('Go.')).answer).toBe(4);
    expect(told(1)).toMatch(/SyntaxError.*had no fence.*```python block/s);
  });

  test('the model is told what was wrong', async () => {
    const { agent, told } = scripted(['', { text: 'The', finish: 'length' }, 'Hello.', 'Hello.']);
    await agent.run('Go.');
    expect([told(1), told(2), told(3)]).toEqual(
      [/empty/, /token limit/, /no code/].map((each) => expect.stringMatching(each)),
    );
  });
});

test('an output schema is shown, types the answer, and sends a wrong one back', async () => {
  const replies = [
    python('final_answer({"total": "many"})'),
    'It is 4.',
    python('final_answer({"total": 4})'),
  ];
  const { agent, told } = scripted(replies);
  const result = await agent.run('Count.', {
    output: z.object({ total: z.number(), unit: z.string().default('kg') }),
  });

  expect(result.answer).toEqual({ total: 4, unit: 'kg' });
  if (result.status === 'answered')
    expectTypeOf(result.answer).toEqualTypeOf<{ total: number; unit: string }>();
  expect(told(0)).toContain('class Answer(TypedDict):\n    total: float');
  expect(told(1)).toMatch(/wrong shape: total: /);
});

describe('limits', () => {
  test('steps', async () => {
    const { agent, model } = scripted([python('pass'), python('pass')], { maxSteps: 2 });
    expect(await agent.run('Go.')).toMatchObject({ status: 'step-limit', steps: 2 });
    model.assertDone();
  });

  test('tokens', async () => {
    const { agent } = scripted([python('pass')], { budget: { tokens: 10 } });
    expect(await agent.run('Go.')).toMatchObject({ status: 'budget', steps: 1 });
  });

  test('time, in a model call', async () => {
    const { agent } = scripted([() => new Promise(() => {})], { budget: { timeMs: 100 } });
    expect(await agent.run('Go.')).toMatchObject({ status: 'budget', steps: 0 });
  });

  test('time, in a cell, keeping its files', async () => {
    const replies = [python('final_answer(0)'), python('open("a", "w").close()\nwhile True: pass')];
    const { agent } = scripted(replies, { budget: { timeMs: 3000 } });
    // The first run starts the kernel, which a slow machine may take the whole budget to do.
    await agent.run('Warm up.', { conversation: 'c' });
    expect(await agent.run('Go.', { conversation: 'c' })).toMatchObject({
      status: 'budget',
      files: [{ name: 'a' }],
    });
  });
});

describe('stopping', () => {
  test("an abort throws the signal's reason", async () => {
    const stop = new AbortController();
    const consume = async () => {
      for await (const event of scripted([FOREVER]).agent.stream('Go.', { signal: stop.signal })) {
        if (event.type === 'output') stop.abort('enough');
      }
    };
    await expect(consume()).rejects.toBe('enough');
    await expect(scripted([]).agent.run('Go.', { signal: stop.signal })).rejects.toBe('enough');
  });

  test('leaving the stream closes the kernel', async () => {
    const started = watchDescendants();
    for await (const event of onWasm([FOREVER]).agent.stream('Go.'))
      if (event.type === 'output') break;
    expect(started()).toEqual([]);
  });

  test('closing aborts runs, and leaves a shared sandbox open', async () => {
    const { agent } = scripted([() => agent.close().then(() => '')]);
    await expect(agent.run('Go.')).rejects.toMatchObject({ code: 'closed' });
    await expect(agent.run('Go.')).rejects.toMatchObject({ code: 'closed' });
    expect((await scripted([python('final_answer(1)')]).agent.run('Go.')).answer).toBe(1);
  });
});

describe('files', () => {
  test('go in by path or as data, and come out as they stand at the end', async () => {
    const path = join(scratchFolder(), 'my sales.csv');
    writeFileSync(path, '4');
    const { agent, told } = scripted([
      python('from pathlib import Path\nPath("sum.txt").write_text("draft")\nPath("temp").touch()'),
      python(
        'Path("temp").unlink()\nPath("sum.txt").write_text(Path("my sales.csv").read_text() + Path("b/c.txt").read_text())\nfinal_answer(0)',
      ),
    ]);
    const { files } = await agent.run('Go.', { files: [path, { name: 'b/c.txt', data: '5' }] });

    expect(told(0)).toMatch(/"my sales.csv" \(1 B\).*"b\/c.txt"/s);
    expect(told(1)).toContain('Files written: "sum.txt", "temp"');
    expect(files).toEqual([
      { name: 'sum.txt', size: 2, mediaType: 'text/plain', data: new Uint8Array([52, 53]) },
    ]);
  });

  test.each([
    [['no-such-file.csv'], /no such file/],
    [['.'], /it is a folder/],
    [['/dev/zero'], /limits.diskMb/],
    [
      [
        { name: 'a', data: '' },
        { name: './a', data: '' },
      ],
      /Two files are named "a"/,
    ],
    [[{ name: '../a', data: '' }], /inside the working folder/],
  ])('%j is refused before the model is called', async (files, message) => {
    const { agent, model } = scripted([], { sandbox: { limits: { diskMb: 1 } } });
    await expect(agent.run('Go.', { files })).rejects.toThrow(message);
    model.assertDone();
  });
});

test('misuse is refused at once', async () => {
  expect(() => new Agent({ maxSteps: 0 })).toThrow(/maxSteps/);
  expect(() => new Agent({ tools: [weather, weather] })).toThrow(/Rename one/);
  expect(() => new Agent(JSON.parse('{"sandbox": {"limit": {}}}'))).toThrow(
    /unknown option "limit"/,
  );
  await expect(scripted([]).agent.run('  ')).rejects.toThrow(/task is empty/);
});
