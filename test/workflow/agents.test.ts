import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { workflow } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { forEachEngine, onTemporal } from '../support/engines.js';
import { deciding, shopTools } from '../support/stores.js';
import { hasTemporal } from '../support/temporal.js';

const agentWith = await scriptedAgents();
const answering = (...answers: string[]) => answers.map((code) => python(`final_answer(${code})`));

forEachEngine('agents', (serve) => {
  function paying() {
    const { tools, made } = shopTools();
    const { agent, model } = agentWith(
      [python('final_answer(pay(n=quote(n=1)))'), ...answering('"refused"')],
      { tools },
    );
    const flow = workflow({ name: 'pay' })
      .phase('first', { run: () => made.push('first') })
      .phase('buy', { run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer })
      .phase('last', { run: ({ results }) => [results.buy] });
    return { flow, made, model };
  }

  test.for([
    { approved: true, last: [3], calls: ['first', 'quote 1', 'pay 2'], asked: 1 },
    { approved: false, last: ['refused'], calls: ['first', 'quote 1'], asked: 2 },
  ])(
    'pause the workflow for an approval (approved: $approved)',
    async ({ approved, last, calls, asked }) => {
      const { flow, made, model } = paying();
      const options = await serve(flow);

      const paused = await flow.run({}, options);
      expect(paused).toMatchObject({
        status: 'paused',
        approvals: [{ tool: 'pay', input: { n: 2 } }],
      });
      const id = paused.status === 'paused' ? (paused.approvals[0]?.id ?? '') : '';
      expect((await flow.resume(paused.runId, options)).status).toBe('paused');
      await expect(
        flow.resume(paused.runId, { ...options, approvals: { other: { approved } } }),
      ).rejects.toThrow(/other/);
      const done = await flow.resume(paused.runId, {
        ...options,
        approvals: { [id]: { approved } },
      });

      expect([done.results.last, made, model.requests.length]).toEqual([last, calls, asked]);
    },
  );

  test("use the run's onApproval", async () => {
    const { flow } = paying();
    const { results } = await flow.run(
      {},
      { ...(await serve(flow)), onApproval: () => ({ approved: true }) },
    );
    expect(results.last).toEqual([3]);
  });

  test('take a throw from onApproval as a denial', async () => {
    const { tools, made } = shopTools();
    const code = 'try: pay(1)\nexcept ToolError as error: final_answer(str(error))';
    const { agent } = agentWith([python(code)], { tools });
    const flow = workflow({ name: 'denied' }).phase('pay', {
      run: async ({ ask }) => (await ask(agent, 'Pay.')).answer,
    });
    const onApproval = () => Promise.reject(new Error('no terminal'));

    const { results } = await flow.run({}, { ...(await serve(flow)), onApproval });
    expect([results.pay, made]).toEqual(['the call to pay was denied: no terminal', []]);
  });

  test('that are asked something else on resuming fail the phase, and do nothing', async () => {
    const { tools, made } = shopTools();
    const { agent, model } = agentWith(answering('pay(1)'), { tools });
    const flow = workflow({ name: 'drift' }).phase('pay', {
      retries: 1,
      run: ({ ask }) => ask(agent, `Pay. ${Math.random()}`),
    });
    const options = await serve(flow);
    const paused = await flow.run({}, options);
    const { error } = await flow.resume(paused.runId, {
      ...options,
      ...deciding(Object(paused)),
    });
    expect([error?.message, made]).toEqual([
      expect.stringContaining("Keep a task's text the same"),
      [],
    ]);
    model.assertDone();
  });

  test("wait for a person outside the phase's time limit", async () => {
    const { agent } = agentWith(answering('pay(1)'), { tools: shopTools().tools });
    const flow = workflow({ name: 'patient' }).phase('pay', {
      timeoutMs: 4000,
      run: async ({ ask }) => (await ask(agent, 'Pay.')).answer,
    });
    const onApproval = () => sleep(4100, { approved: true });
    expect((await flow.run({}, { ...(await serve(flow)), onApproval })).results).toEqual({
      pay: 2,
    });
  });

  test('take turns on a channel until the check passes', async () => {
    const writer = agentWith(answering('"draft"', '"final"'), {
      name: 'writer',
      description: 'Writes.',
    });
    const critic = agentWith(answering('"too short"'), {
      name: 'critic',
      description: 'Reads.',
    });
    const flow = workflow({ name: 'talk' }).phase('talk', {
      run: ({ discuss }) =>
        discuss({
          agents: [writer.agent, critic.agent],
          task: 'Write it.',
          until: ({ messages }) => messages.at(-1)?.text === 'final',
        }),
    });

    const { results } = await flow.run({}, await serve(flow));

    expect(results.talk).toEqual({
      task: 'Write it.',
      status: 'completed',
      messages: [
        { from: 'writer', text: 'draft' },
        { from: 'critic', text: 'too short' },
        { from: 'writer', text: 'final' },
      ],
    });
    expect(writer.told(1)).toContain('critic: too short');
  });

  test('stop after 10 iterations', async () => {
    const { agent, model, told } = agentWith(answering(...Array(11).fill('1')));
    const flow = workflow({ name: 'talk' }).phase('talk', {
      run: ({ discuss }) => discuss({ agents: [agent], task: 'Try.', until: () => 'still wrong' }),
    });

    const { results } = await flow.run({}, await serve(flow));

    expect([results.talk?.status, model.requests.length]).toEqual(['failed', 10]);
    expect(told(1)).toContain('check: still wrong');
  });
});

test.runIf(hasTemporal)(
  'on Temporal, an abort that cuts onApproval short ends the asking',
  async () => {
    const code = 'import asyncio\nawait asyncio.gather(pay.aio(1), pay.aio(2))';
    const { agent } = agentWith([python(code)], { tools: shopTools().tools });
    const flow = workflow({ name: 'stopped' }).phase('pay', {
      run: ({ ask }) => ask(agent, 'Pay.'),
    });
    const stop = new AbortController();
    const onApproval = vi.fn(() => {
      stop.abort(new Error('stopped'));
      throw stop.signal.reason;
    });

    const run = flow.run({}, { ...(await onTemporal(flow)), signal: stop.signal, onApproval });
    await expect(run).rejects.toThrow('stopped');
    expect(onApproval).toHaveBeenCalledOnce();
  },
);
