import { setTimeout as sleep } from 'node:timers/promises';
import { trace } from '@opentelemetry/api';
import * as conventions from '@opentelemetry/semantic-conventions/incubating';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { startModelServer } from '../../test/support/model-server.js';
import { scratchStore, shopTools } from '../../test/support/stores.js';
import { ownSpan, recordSpans } from '../../test/support/tracing.js';
import { Agent } from '../agent/agent.js';
import { traceAgent } from '../agent/tracing/trace-agent.js';
import { CodewrightError, type WorkflowEvent, workflow } from '../index.js';
import { openModel } from '../models/open-model.js';
import type { AgentEvent } from '../runs/events.js';
import { scriptedModel } from '../testing.js';
import { localEngine } from './local-engine.js';

const scripted = await scriptedAgents();

const DONE = python('final_answer(1)');
const named = (name: string) => scripted([DONE], { name }).agent;
const withoutSteps = (tree: string[]) => tree.filter((line) => !/^ *(chat|cell)/.test(line));

test('agents are under their phases, be those parallel, nested or fanned out', async () => {
  const spans = recordSpans();
  const inner = workflow({ name: 'inner' }).phase('deep', {
    run: ({ ask }) => ask(named('diver'), 'Go.'),
  });
  const flow = workflow({ name: 'outer' })
    .phase('slow', { run: ({ ask }) => sleep(50).then(() => ask(named('late'), 'Go.')) })
    .phase('own', {
      after: [],
      run: () =>
        named('plain')
          .run('Go.')
          .then(() => ownSpan('query')),
    })
    .phase('sub', { after: [], workflow: inner })
    .phase('each', { over: () => [1, 2], run: ({ ask }) => ask(named('item'), 'Go.') })
    .phase('never', { when: () => false, run() {} });

  await trace.getTracer('user').startActiveSpan('request', async (span) => {
    await flow.run({}, { runId: 'r' });
    span.end();
  });

  expect(withoutSteps(spans.tree())).toEqual([
    'request',
    '  invoke_workflow outer',
    '    phase slow',
    '      invoke_agent late',
    '    phase own',
    '      invoke_agent plain',
    '      query',
    '    phase sub',
    '      phase sub/deep',
    '        invoke_agent diver',
    '    phase each',
    '      invoke_agent item',
    '      invoke_agent item',
    '    phase never (skipped)',
  ]);
  expect(spans.named('invoke_workflow outer')[0]?.attributes).toEqual({
    'gen_ai.operation.name': conventions.GEN_AI_OPERATION_NAME_VALUE_INVOKE_WORKFLOW,
    [conventions.ATTR_GEN_AI_WORKFLOW_NAME]: 'outer',
    'codewright.run.id': 'r',
    'codewright.status': 'completed',
  });
  expect(spans.named('phase each')[0]?.attributes['codewright.phase.items']).toBe(2);
});

test('a failure has its type, and its message only if content is wanted', async () => {
  const spans = recordSpans();
  const { agent } = scripted([new CodewrightError('model-auth', 'Hunter2')], { name: 'locked' });
  const inner = workflow({ name: 'inner' }).phase('bad', {
    retries: 1,
    run: () => Promise.reject(new RangeError('Hunter2')),
  });
  const flow = workflow({ name: 'w' })
    .phase('caught', { run: ({ ask }) => ask(agent, 'Hunter2').catch(() => 'Hunter2') })
    .phase('sub', { workflow: inner });
  await flow.run({ word: 'Hunter2' });

  expect(spans.tree()).toEqual([
    'invoke_workflow w !RangeError',
    '  phase caught',
    '    invoke_agent locked !model-auth',
    '      chat scripted !model-auth',
    '  phase sub !RangeError',
    '    phase sub/bad !RangeError',
  ]);
  expect(spans.named('phase sub/bad')[0]?.events).toMatchObject([
    { name: 'codewright.retry', attributes: { 'codewright.phase.attempt': 2 } },
  ]);
  expect(spans.text()).not.toContain('Hunter2');
});

test('its content lacks the key of an agent that a phase asks', async () => {
  const spans = recordSpans({ capture: 'true' });
  const apiKey = 'sk-of-a-helper';
  const server = await startModelServer([]);
  onTestFinished(server.close);
  const helper = scripted([], {
    name: 'h',
    model: { ...server.model, apiKey },
  });
  const { agent } = scripted([DONE], { handoffs: [helper.agent] });
  const flow = workflow({ name: 'w' }).phase('a', {
    run: ({ ask }) => ask(agent, apiKey).then(() => apiKey),
  });
  await flow.run({ apiKey });

  const { attributes = {} } = spans.named('invoke_workflow w')[0] ?? {};
  expect(attributes['gen_ai.input.messages']).toContain('[API key');
  expect(attributes['gen_ai.output.messages']).toContain('[API key');
  expect(spans.text()).not.toContain(apiKey);
});

test('an abort ends every span', async () => {
  const spans = recordSpans();
  const stop = new AbortController();
  const { agent } = scripted([python('while True: pass')]);
  const flow = workflow({ name: 'w' }).phase('a', { run: ({ ask }) => ask(agent, 'Go.') });
  const onEvent = ({ type }: WorkflowEvent) => type === 'cell-start' && stop.abort();
  await expect(flow.run({}, { signal: stop.signal, onEvent })).rejects.toThrow();

  expect(spans.tree()).toEqual([
    'invoke_workflow w !AbortError',
    '  phase a !AbortError',
    '    invoke_agent !AbortError',
    '      chat scripted',
    '      cell python !AbortError',
  ]);
});

test('a pause is no error, and resuming shows only what is new', async () => {
  const spans = recordSpans();
  const store = await scratchStore();
  const { agent } = scripted([python('final_answer(pay(1))')], { tools: shopTools().tools });
  const flow = workflow({ name: 'w' })
    .phase('first', { run: () => 1 })
    .phase('buy', { run: ({ ask }) => ask(agent, 'Go.') });

  const paused = await flow.run({}, { store });
  expect(withoutSteps(spans.tree())).toEqual([
    'invoke_workflow w (paused)',
    '  phase first',
    '  phase buy (paused)',
    '    invoke_agent (paused)',
  ]);

  spans.clear();
  const approvals = { [Object(paused).approvals[0].id]: { approved: true } };
  await flow.resume(paused.runId, { store, approvals });
  expect(spans.tree()).toEqual([
    'invoke_workflow w',
    '  phase buy',
    '    invoke_agent',
    '      cell python',
    '        execute_tool pay',
  ]);
  expect(spans.all()[0]?.attributes['codewright.run.resumed']).toBe(true);
});

test('any prefix of the events, even with gaps, leaves no span open or outside its parent', async () => {
  const shop = { tools: shopTools().tools };
  const team = () => {
    const analyst = scripted([python('quote(1)\n1 / 0'), DONE], { name: 'analyst', ...shop });
    const code = 'await asyncio.gather(analyst.aio("Look."), quote.aio(2), pay.aio(3))';
    return scripted([python(`import asyncio\n${code}\nhand_off_to_closer()`)], {
      tools: [...shop.tools, analyst.agent.asTool()],
      handoffs: [named('closer')],
      onApproval: () => ({ approved: true }),
    }).agent;
  };
  const inner = workflow({ name: 'inner' }).phase('b', { run: ({ ask }) => ask(team(), 'Go.') });
  const flow = workflow({ name: 'w' })
    .phase('a', { run: ({ ask }) => ask(team(), 'Go.') })
    .phase('sub', { after: [], workflow: inner });

  const ofFlow: WorkflowEvent[] = [];
  const ofAgent: AgentEvent[] = [];
  const result = await flow.run({}, { onEvent: (event) => ofFlow.push(event) });
  for await (const event of team().stream('Go.', { runId: 'r' })) ofAgent.push(event);
  expect([result.status, Object(ofAgent.at(-1)).result.answer]).toEqual(['completed', 1]);

  const spans = recordSpans({ capture: 'true' });
  const model = scriptedModel([]);
  const [idle, opened] = [new Agent({ model }), openModel(model, { onProgress() {} })];
  const cut = new Error('cut');
  const replayFlow = (events: WorkflowEvent[]) => {
    const start: typeof localEngine.start = async ({ listener }) => {
      for (const event of events) listener?.onEvent(event);
      throw cut;
    };
    return flow.run({}, { engine: { ...localEngine, start } });
  };
  const replayAgent = (events: AgentEvent[]) =>
    traceAgent(
      idle,
      opened,
      { runId: 'r', signals: [] },
      () => {},
      async ({ onEvent }) => {
        for (const event of events) onEvent(event);
        throw cut;
      },
    );

  async function check<Event>(all: Event[], replay: (events: Event[]) => Promise<unknown>) {
    const place = fc.nat(all.length);
    const property = fc.asyncProperty(place, fc.array(place), async (length, gaps) => {
      spans.clear();
      const events = all.slice(0, length).filter((_, index) => !gaps.includes(index));
      await expect(replay(events)).rejects.toBe(cut);

      expect(spans.open.size).toBe(0);
      expect(spans.tree().filter((line) => !line.startsWith(' '))).toHaveLength(1);
      expect(spans.tree()).toHaveLength(spans.all().length);
    });
    const examples = [...all.keys(), all.length].map((length): [number, number[]] => [length, []]);
    await fc.assert(property, { seed: 1, numRuns: examples.length + 200, examples });
  }
  await check(ofFlow, replayFlow);
  await check(ofAgent, replayAgent);
});
