import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { collect, deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { Agent, createSandbox, tool } from '../index.js';

const scripted = await scriptedAgents({});

describe('a handoff', () => {
  test('passes the history, files and schema on, and ends the cell', async () => {
    const replies = [
      python('final_answer("no")'),
      python(
        'open("out", "w").write("o")\nfinal_answer(len(open("in").read() + open("made").read()))',
      ),
    ];
    const analyst = scripted(replies, { name: 'analyst', description: 'Counts.' });
    const code =
      'open("made", "w").write("mm")\ntry: hand_off_to_analyst("Count them.")\nexcept Exception: pass\nprint("never")';
    const { agent, model } = scripted([python(code)], { name: 'lead', handoffs: [analyst.agent] });
    const events = await collect(
      agent.stream('How many?', {
        runId: 'r',
        files: [{ name: 'in', data: 'i' }],
        output: z.int(),
      }),
    );

    expect(model.requests[0]?.[0]?.content).toMatch(
      /def hand_off_to_analyst\(message: str = ""\) -> None:\s+"""Counts\./,
    );
    expect(JSON.stringify(analyst.model.requests[0])).toMatch(
      /How many\?.*hand_off_to_analyst.*lead wrote.*Count them\./,
    );
    const id = Object(events.find(({ type }) => type === 'handoff')).id;
    const outline = events.filter(({ type }) => /^(run-|handoff|output)/.test(type));
    expect(outline).toMatchObject([
      { type: 'run-start', runId: 'r' },
      { type: 'handoff', to: 'analyst', message: 'Count them.' },
      { type: 'run-start', runId: id, parentId: 'r', agent: 'analyst' },
      { type: 'run-end', parentId: 'r' },
      {
        type: 'run-end',
        result: { runId: 'r', answer: 3, steps: 3, files: [{ name: 'made' }, { name: 'out' }] },
      },
    ]);
    expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => index + 1));
  });

  test('in a loop is bounded, and the last agent is told to finish', async () => {
    const pass = (to: string) =>
      python(`try: hand_off_to_${to}()\nexcept ToolError as error: final_answer(str(error))`);
    const a = scripted(Array(2).fill(pass('b')), {
      name: 'a',
      handoffs: () => [b.agent],
      maxHandoffs: 3,
    });
    const b: ReturnType<typeof scripted> = scripted(Array(2).fill(pass('a')), {
      name: 'b',
      handoffs: [a.agent],
    });
    expect(await a.agent.run('Go.')).toMatchObject({
      answer: expect.stringContaining('Finish it yourself'),
      steps: 4,
    });
  });

  test('works from TypeScript, and a conversation remembers its answer', async () => {
    const expert = scripted([python('final_answer(42)')], { name: 'expert' }).agent;
    const replies = [
      '```ts\nawait hand_off_to_expert(); console.log("never")\n```',
      '```ts\nfinal_answer(0)\n```',
    ];
    const { agent, told } = scripted(replies, { language: 'typescript', handoffs: [expert] });
    expect((await agent.run('One.', { conversation: 'c' })).answer).toBe(42);
    await agent.run('Two.', { conversation: 'c' });
    expect(told(1)).toContain('expert took over, and answered: 42');
    expect(told(1)).not.toContain('never');
  });

  test('needs agents with names', () => {
    expect(() => scripted([], { handoffs: [scripted([]).agent] })).toThrow(/with a `name`/);
    expect(() => new Agent({ model: 'local' }).asTool()).toThrow(/`name`/);
  });
});

describe('an agent as a tool', () => {
  const GATHER = python(
    'import asyncio\nfinal_answer(await asyncio.gather(helper.aio("1"), helper.aio("2"), return_exceptions=True))',
  );
  const byTask = (write: (n: string) => string) => (messages: { content: string }[]) =>
    python(write(/Task: (\d)/.exec(messages[1]?.content ?? '')?.[1] ?? ''));

  test('runs several at once, and their files and tokens come back', async () => {
    let arrived = 0;
    const meet = tool({
      name: 'meet',
      description: '',
      execute() {
        arrived += 1;
        return vi.waitUntil(() => arrived === 2, 20_000);
      },
    });
    const reply = byTask((n) => `meet()\nopen("n", "w").write("${n}")\nfinal_answer(${n})`);
    const helper = scripted([reply, reply], { name: 'helper', tools: [meet] }).agent;
    const events = await collect(
      scripted([GATHER], { tools: [helper.asTool({ output: z.int() })] }).agent.stream('Go.'),
    );

    const { answer, files, usage } = Object(events.at(-1)).result;
    expect(answer).toEqual([1, 2]);
    expect(files.map(({ data }: { data: Uint8Array }) => Buffer.from(data).toString())).toEqual([
      '1',
      '2',
    ]);
    expect(usage.totalTokens).toBe(
      events.reduce(
        (sum, event) => sum + (event.type === 'reply' ? event.usage.totalTokens : 0),
        0,
      ),
    );
    const calls = events.flatMap((event) =>
      event.type === 'tool-call' && !event.parentId ? [event.id] : [],
    );
    expect(new Set(events.filter(({ parentId }) => parentId).map(({ runId }) => runId))).toEqual(
      new Set(calls),
    );
  });

  test('a pause three levels down resumes from the top, and repeats nothing', async () => {
    const { tools, made } = shopTools();
    const store = await scratchStore();
    const team = async (isFirst: boolean) => {
      const say = <Reply>(...replies: Reply[]) => (isFirst ? replies : []);
      const reply = byTask((n) => `final_answer(pay(quote(${n})) if ${n} == 2 else quote(${n}))`);
      const helper = scripted(say(reply, reply), { name: 'helper', tools }).agent;
      const middle = scripted(say(GATHER), { name: 'middle', tools: [helper.asTool()] }).agent;
      const options = { handoffs: [middle], store: await scratchStore(store.path) };
      return scripted(say(python('hand_off_to_middle()')), options).agent;
    };
    const paused = await (await team(true)).run('Go.');
    expect(paused).toMatchObject({
      status: 'paused',
      approvals: [{ tool: 'pay', input: { n: 3 } }],
    });

    const result = await (await team(false)).resume(paused.runId, deciding(paused));
    expect(result).toMatchObject({ answer: [2, 4], usage: paused.usage });
    expect(made.toSorted()).toEqual(['pay 3', 'quote 1', 'quote 2']);
    expect(await store.listRuns()).toHaveLength(1);
  });

  test("is under its caller's handler and token budget", async () => {
    const { tools, made } = shopTools();
    const helper = scripted([python('pay(1)')], { name: 'helper', tools });
    const lead = scripted([python('helper("x")')], {
      tools: [helper.agent.asTool()],
      onApproval: () => ({ approved: true }),
      // More than the lead's first call, and less than that and the helper's.
      budget: { tokens: 420 },
    });
    expect((await lead.agent.run('Go.')).status).toBe('budget');
    expect(made).toEqual(['pay 1']);
    helper.model.assertDone();
  });

  test.each(['an abort', 'the time budget'])('is stopped by %s above it', async (cause) => {
    const stop = new AbortController();
    let inner: AbortSignal | undefined;
    const hang = tool({
      name: 'hang',
      description: '',
      execute(_, { signal }) {
        inner = signal;
        if (cause === 'an abort') stop.abort('enough');
        return new Promise(() => {});
      },
    });
    const helper = scripted([python('hang()')], { name: 'helper', tools: [hang] }).agent;
    const { agent } = scripted([python('helper("x")')], {
      tools: [helper.asTool()],
      budget: { timeMs: 4000 },
    });
    const outcome = await agent
      .run('Go.', { signal: stop.signal })
      .then(({ status }) => status, String);
    expect([outcome, inner?.aborted]).toEqual([cause === 'an abort' ? 'enough' : 'budget', true]);
  });

  test('that gives no answer raises ToolError, and it works in a plain kernel too', async () => {
    const helper = scripted([python('final_answer(7)'), python('pass')], {
      name: 'helper',
      maxSteps: 1,
    }).agent;
    const sandbox = await createSandbox();
    const cell = await (await sandbox.open({ tools: [helper.asTool()] })).run(
      'print(helper("a"))\nhelper("b")',
    );
    await sandbox.close();
    expect(cell).toMatchObject({
      stdout: '7\n',
      error: { name: 'ToolError', message: expect.stringContaining('step-limit') },
    });
  });
});
