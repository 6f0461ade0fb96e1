import { setTimeout as sleep } from 'node:timers/promises';
import { diag, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { SimpleSpanProcessor, type SpanProcessor } from '@opentelemetry/sdk-trace-node';
import * as conventions from '@opentelemetry/semantic-conventions/incubating';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { python, scriptedAgents } from '../../../test/support/agents.js';
import { startModelServer } from '../../../test/support/model-server.js';
import { collect, deciding, scratchStore, shopTools } from '../../../test/support/stores.js';
import { scale, toolReply, toolsmiths } from '../../../test/support/toolsmiths.js';
import { millisecondsOf, ownSpan, recordSpans } from '../../../test/support/tracing.js';
import { CodewrightError, type Tool, tool } from '../../index.js';
import { modelAttributes } from './attributes.js';

const scripted = await scriptedAgents();
const { workshop } = await toolsmiths();

const CHAT = 'chat scripted';
const DONE = python('final_answer(1)');
const never = () => new Promise<never>(() => {});
const toolOf = (name: string, execute: Tool['execute']) =>
  tool({ name, description: '', input: { type: 'object', properties: { x: {} } }, execute });

describe('a run', () => {
  test("is a tree under the user's span, with the conventions' names", async () => {
    const spans = recordSpans();
    const { tools } = shopTools();
    const replies = [{ text: 'cut', finish: 'length' } as const, python('final_answer(quote(1))')];
    const { agent } = scripted(replies, { name: 'clerk', tools, sandbox: { backend: 'wasm' } });

    // The stream is read only after the user's span has stopped being the active one.
    const stream = trace.getTracer('user').startActiveSpan('request', (span) => {
      span.end();
      return agent.stream('Quote.', { runId: 'r', conversation: 'c' });
    });
    const { usage } = Object((await collect(stream)).at(-1)).result;

    expect(spans.tree()).toEqual([
      'request',
      '  invoke_agent clerk',
      `    ${CHAT}`,
      `    ${CHAT}`,
      '    cell python',
      '      execute_tool quote',
    ]);
    const [, run, cut, chat, , call] = spans.all();
    expect(run?.status.code).toBe(SpanStatusCode.UNSET);
    expect(run?.attributes).toEqual({
      'gen_ai.operation.name': conventions.GEN_AI_OPERATION_NAME_VALUE_INVOKE_AGENT,
      'gen_ai.agent.name': 'clerk',
      'gen_ai.conversation.id': 'c',
      'gen_ai.provider.name': 'codewright',
      'gen_ai.request.model': 'scripted',
      'gen_ai.usage.input_tokens': usage.inputTokens,
      'gen_ai.usage.output_tokens': usage.outputTokens,
      'codewright.run.id': 'r',
      'codewright.run.steps': 2,
      'codewright.sandbox.backend': 'wasm',
      'codewright.status': 'answered',
    });
    expect(cut?.attributes['gen_ai.response.finish_reasons']).toEqual(['length']);
    expect(chat?.kind).toBe(SpanKind.CLIENT);
    expect(chat?.attributes).toMatchObject({
      'gen_ai.operation.name': conventions.GEN_AI_OPERATION_NAME_VALUE_CHAT,
      'gen_ai.response.finish_reasons': ['stop'],
      'gen_ai.conversation.id': 'c',
      'codewright.step': 2,
    });
    expect(call?.attributes).toMatchObject({
      'gen_ai.operation.name': conventions.GEN_AI_OPERATION_NAME_VALUE_EXECUTE_TOOL,
      'gen_ai.tool.name': 'quote',
      'gen_ai.tool.call.id': expect.any(String),
    });
  });

  test('dates a model call from its request, not its first word', async () => {
    const spans = recordSpans();
    await scripted([() => sleep(150, DONE)]).agent.run('Go.');
    const [chat] = spans.named(CHAT);
    expect(millisecondsOf(chat?.duration ?? [0, 0])).toBeGreaterThan(140);
    expect(chat?.attributes['gen_ai.response.time_to_first_chunk']).toBeGreaterThan(0.14);
  });

  test("names a server's model whole, with its address, and notes a retry", async () => {
    const spans = recordSpans();
    const server = await startModelServer([{ content: 'Hm', fault: 'end' }, DONE]);
    onTestFinished(server.close);
    await scripted([], { model: { ...server.model, name: 'org/model' } }).agent.run('Go.');

    const [chat] = spans.named('chat org/model');
    expect(chat?.events.map(({ name }) => name)).toEqual(['codewright.retry']);
    expect(chat?.attributes).toMatchObject({
      'gen_ai.provider.name': 'openai-compatible',
      'gen_ai.usage.input_tokens': 10,
      'gen_ai.usage.output_tokens': 5,
      'server.address': '127.0.0.1',
      'server.port': Number(new URL(server.model.baseUrl).port),
    });
  });

  test.for([
    ['openai/gpt-4o', conventions.GEN_AI_PROVIDER_NAME_VALUE_OPENAI, 'gpt-4o'],
    ['anthropic.messages/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_ANTHROPIC, 'm'],
    ['google.generative-ai/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_GCP_GEMINI, 'm'],
    ['google.vertex.chat/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_GCP_VERTEX_AI, 'm'],
    ['amazon-bedrock/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_AWS_BEDROCK, 'm'],
    ['azure.chat/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_AZURE_AI_OPENAI, 'm'],
    ['mistral.chat/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_MISTRAL_AI, 'm'],
    ['xai.chat/m', conventions.GEN_AI_PROVIDER_NAME_VALUE_X_AI, 'm'],
    ['openrouter/org/m', 'openrouter', 'org/m'],
    ['local', 'local', 'local'],
  ] as const)('takes %s to be from %s', ([name, provider, model]) => {
    expect(Object.values(modelAttributes(name))).toEqual([provider, model]);
  });

  test('gives parallel calls a span each, which is active inside the tool', async () => {
    const spans = recordSpans();
    const wait = toolOf('wait', async (input) => {
      const { x } = Object(input);
      await sleep(x);
      ownSpan(`after ${x}`);
      if (x === 1) throw new RangeError('too soon');
    });
    const code =
      'import asyncio\nawait asyncio.gather(wait.aio(200), wait.aio(1), return_exceptions=True)';
    await scripted([python(`${code}\nfinal_answer(1)`)], { tools: [wait] }).agent.run('Go.');

    expect(spans.tree().slice(2)).toEqual([
      '  cell python',
      '    execute_tool wait',
      '      after 200',
      '    execute_tool wait !RangeError',
      '      after 1',
    ]);
  });

  test('keeps to its own trace beside other runs, and on a kernel that one before it opened', async () => {
    const spans = recordSpans();
    const mark = toolOf('mark', (_, { runId }) => ownSpan(`in ${runId}`));
    const { agent } = scripted(Array(3).fill(python('mark()\nfinal_answer(1)')), { tools: [mark] });
    await Promise.all(['a', 'b'].map((runId) => agent.run('Go.', { runId, conversation: runId })));
    await agent.run('Go.', { runId: 'c', conversation: 'a' });

    for (const run of spans.named('invoke_agent')) {
      const own = spans
        .all()
        .filter((span) => span.spanContext().traceId === run.spanContext().traceId);
      expect(own.map(({ name }) => name).slice(1)).toEqual([
        CHAT,
        'cell python',
        'execute_tool mark',
        `in ${run.attributes['codewright.run.id']}`,
      ]);
    }
  });
});

describe('a nested run', () => {
  test('is under its call, or after a handoff under the run, and its tokens add up', async () => {
    const spans = recordSpans();
    const analyst = scripted([DONE], { name: 'analyst' }).agent;
    const closer = scripted([DONE], { name: 'closer' }).agent;
    const { agent } = scripted([python('analyst("Look.")\nhand_off_to_closer()')], {
      tools: [analyst.asTool()],
      handoffs: [closer],
    });
    const { usage } = await agent.run('Go.');

    expect(spans.tree()).toEqual([
      'invoke_agent',
      `  ${CHAT}`,
      '  cell python',
      '    execute_tool analyst',
      '      invoke_agent analyst',
      `        ${CHAT}`,
      '        cell python',
      '    execute_tool hand_off_to_closer',
      '  invoke_agent closer',
      `    ${CHAT}`,
      '    cell python',
    ]);
    const tokens = (name: string) =>
      spans
        .named(name)
        .reduce((sum, span) => sum + Number(span.attributes['gen_ai.usage.input_tokens']), 0);
    expect([tokens('invoke_agent'), tokens(CHAT)]).toEqual([usage.inputTokens, usage.inputTokens]);
  });

  test('that fails ends with its call, and the outer run goes on', async () => {
    const spans = recordSpans();
    const analyst = scripted([new CodewrightError('model-auth', 'No.')], { name: 'analyst' }).agent;
    await scripted([python('analyst("Look.")'), DONE], { tools: [analyst.asTool()] }).agent.run(
      'Go.',
    );

    expect(spans.tree().slice(0, 7)).toEqual([
      'invoke_agent',
      `  ${CHAT}`,
      '  cell python !ToolError',
      '    execute_tool analyst !model-auth',
      '      invoke_agent analyst !model-auth',
      `        ${CHAT} !model-auth`,
      `  ${CHAT}`,
    ]);
  });

  test("of the toolsmith's is under create_tool", async () => {
    const spans = recordSpans();
    const { registry } = await workshop();
    const replies = [
      python('create_tool("double")\nfinal_answer(1)'),
      toolReply(scale('return a * 2')),
    ];
    await scripted(replies, { registry }).agent.run('Go.');
    expect(spans.tree().slice(3)).toEqual([
      '    execute_tool create_tool',
      '      invoke_agent toolsmith',
      `        ${CHAT}`,
      '        cell python',
      '          execute_tool register_tool',
    ]);
  });
});

describe('every span ends', () => {
  test('when the model fails before its first word, with the call shown once', async () => {
    const spans = recordSpans();
    const closer = scripted([new CodewrightError('model-quota', 'No.')], { name: 'closer' }).agent;
    const { agent } = scripted([python('hand_off_to_closer()')], { handoffs: [closer] });
    await expect(agent.run('Go.')).rejects.toThrow('No.');

    expect(spans.tree()).toEqual([
      'invoke_agent !model-quota',
      `  ${CHAT}`,
      '  cell python',
      '    execute_tool hand_off_to_closer',
      '  invoke_agent closer !model-quota',
      `    ${CHAT} !model-quota`,
    ]);
    expect(spans.all()[0]?.status).toEqual({ code: SpanStatusCode.ERROR });
  });

  test('when the run fails before its first event', async () => {
    const spans = recordSpans();
    const { agent } = scripted([]);
    await expect(agent.run('Go.', { files: ['/no/such/file'] })).rejects.toThrow();
    expect(spans.tree()).toEqual(['invoke_agent !file-error']);
  });

  test('on an abort while the model is silent', async () => {
    const spans = recordSpans();
    const stop = new AbortController();
    const silence = () => {
      stop.abort();
      return never();
    };
    const { agent } = scripted([silence]);
    await expect(agent.run('Go.', { signal: stop.signal })).rejects.toThrow();
    expect(spans.tree()).toEqual(['invoke_agent !AbortError', `  ${CHAT} !AbortError`]);
    expect(spans.all()[0]?.attributes['codewright.status']).toBe('aborted');
  });

  test('when the stream is left during a tool call', async () => {
    const spans = recordSpans();
    const { agent } = scripted([python('hang()')], { tools: [toolOf('hang', never)] });
    for await (const event of agent.stream('Go.')) if (event.type === 'tool-call') break;
    expect(spans.tree()).toEqual([
      'invoke_agent !AbortError',
      `  ${CHAT}`,
      '  cell python !AbortError',
      '    execute_tool hang !AbortError',
    ]);
  });

  test('at a limit, and a failed cell is named for a built-in exception only', async () => {
    const spans = recordSpans();
    const replies = ['1 / 0', 'class Hunter2Error(Exception): pass\nraise Hunter2Error'].map(
      python,
    );
    await scripted(replies, { maxSteps: 2 }).agent.run('Go.');
    expect(spans.tree()).toEqual([
      'invoke_agent !step-limit',
      `  ${CHAT}`,
      '  cell python !ZeroDivisionError',
      `  ${CHAT}`,
      `  cell python !${conventions.ERROR_TYPE_VALUE_OTHER}`,
    ]);
  });

  test('on a pause, and resuming shows only what is new', async () => {
    const spans = recordSpans();
    const { tools } = shopTools();
    const buyer = scripted([python('final_answer(pay(quote(1)))')], { name: 'buyer', tools }).agent;
    const { agent } = scripted([python('buyer("Buy.")'), DONE], {
      tools: [buyer.asTool()],
      store: await scratchStore(),
    });
    const paused = await agent.run('Go.', { conversation: 'c' });
    expect(spans.tree()).toEqual([
      'invoke_agent (paused)',
      `  ${CHAT}`,
      '  cell python (paused)',
      '    execute_tool buyer (paused)',
      '      invoke_agent buyer (paused)',
      `        ${CHAT}`,
      '        cell python (paused)',
      '          execute_tool quote',
    ]);
    expect(spans.named('cell python')[1]?.events[0]?.name).toBe('codewright.approval.request');

    spans.clear();
    await agent.resume(paused.runId, deciding(paused));
    expect(spans.tree()).toEqual([
      'invoke_agent',
      '  cell python',
      '    execute_tool buyer',
      '      invoke_agent buyer',
      '        cell python',
      '          execute_tool pay',
      `  ${CHAT}`,
      '  cell python',
    ]);
    expect(spans.all()[0]).toMatchObject({
      attributes: {
        'codewright.run.id': paused.runId,
        'codewright.run.resumed': true,
        'gen_ai.conversation.id': 'c',
      },
      events: [{ name: 'codewright.approval.result', attributes: { 'codewright.approved': true } }],
    });

    spans.clear();
    await agent.resume(paused.runId);
    expect(spans.all()).toMatchObject([{ attributes: { 'gen_ai.usage.input_tokens': 0 } }]);
  });
});

describe('content', () => {
  const WORD = 'Hunter2';

  async function runQuoting(word: string, apiKey?: string) {
    const echo = toolOf('echo', (input) => ({ [word]: input }));
    const fail = toolOf('fail', () => Promise.reject(new Error(word)));
    const server = await startModelServer([]);
    onTestFinished(server.close);
    const helper = scripted([], { name: 'helper', model: { ...server.model, apiKey } }).agent;
    const { agent } = scripted(
      [python(`print(echo("${word}"))\nfail()`), new CodewrightError('model-failed', word)],
      { tools: [echo, fail, helper.asTool()] },
    );
    await expect(agent.run(`Say ${word}.`)).rejects.toThrow(word);
    await scripted([python(`final_answer(["${word}"])`)], { handoffs: [helper] }).agent.run('Go.');
  }

  test.for(['', 'false', 'NO_CONTENT', 'EVENT_ONLY'])('is left out with "%s"', async (capture) => {
    const spans = recordSpans({ capture });
    await runQuoting(WORD);
    expect(spans.all()).toHaveLength(9);
    expect(spans.text()).not.toContain(WORD);
  });

  test.for(['true', 'SPAN_ONLY'])('is there with "%s"', async (capture) => {
    const spans = recordSpans({ capture });
    await runQuoting(WORD);
    const [run, , cell, echo, fail, , answered] = spans.all();

    expect(JSON.parse(String(run?.attributes['gen_ai.input.messages']))).toEqual([
      { role: 'user', parts: [{ type: 'text', content: `Say ${WORD}.` }] },
    ]);
    expect(JSON.parse(String(answered?.attributes['gen_ai.output.messages']))).toEqual([
      {
        role: 'assistant',
        parts: [{ type: 'text', content: `["${WORD}"]` }],
        finish_reason: 'stop',
      },
    ]);
    for (const name of ['code', 'stdout', 'traceback'])
      expect(cell?.attributes[`codewright.cell.${name}`]).toContain(WORD);
    expect(echo?.attributes).toMatchObject({
      'gen_ai.tool.call.arguments': `{"x":"${WORD}"}`,
      'gen_ai.tool.call.result': `{"${WORD}":{"x":"${WORD}"}}`,
    });
    expect(fail?.status.message).toBe(WORD);

    const keys = new Set(spans.all().flatMap(({ attributes }) => Object.keys(attributes)));
    const borrowed = [...keys].filter((key) => !key.startsWith('codewright.'));
    expect(Object.values(conventions)).toEqual(expect.arrayContaining(borrowed));
  });

  test("has no API key, be it a variable's or a nested agent's", async () => {
    const spans = recordSpans({ capture: 'true' });
    vi.stubEnv('SOME_API_KEY', 'sk-from-a-variable');
    await runQuoting('sk-from-a-variable');
    await runQuoting('sk-a-helper', 'sk-a-helper');
    expect(spans.text()).toContain('[API key');
    expect(spans.text()).not.toMatch(/sk-(from|a-)/);
  });

  test('is cut short, and stays JSON', async () => {
    const spans = recordSpans({ capture: 'true' });
    const big = toolOf('big', () => Array(50_000).fill(1n << 70n));
    await scripted([python('print(big())\nfinal_answer(1)')], { tools: [big] }).agent.run('Go.');
    const result = spans.named('execute_tool big')[0]?.attributes['gen_ai.tool.call.result'];
    expect(JSON.parse(String(result))).toContain('characters cut');
    expect(spans.text().length).toBeLessThan(60_000);
  });
});

describe('a run is not harmed by', () => {
  const fail = () => {
    throw new Error('broken');
  };
  const quiet = { onStart() {}, onEnd() {}, forceFlush: async () => {}, shutdown: async () => {} };
  const BROKEN: Record<string, SpanProcessor> = {
    'a processor that throws as a span starts': { ...quiet, onStart: fail },
    'a processor that throws as a span ends': { ...quiet, onEnd: fail },
    'an exporter that throws': new SimpleSpanProcessor({ export: fail, shutdown: quiet.shutdown }),
  };

  test.for(Object.entries(BROKEN))('%s', async ([, processor]) => {
    recordSpans({ capture: 'true', also: [processor] });
    const error = vi.fn();
    diag.setLogger({ error, warn() {}, info() {}, debug() {}, verbose() {} });
    const { agent } = scripted([python('final_answer(quote(1))')], { tools: shopTools().tools });
    expect(await agent.run('Go.')).toMatchObject({ answer: 2 });
    expect(error).toHaveBeenCalled();
  });

  test('a provider that throws', async () => {
    trace.setGlobalTracerProvider({ getTracer: fail });
    onTestFinished(() => trace.disable());
    expect(await scripted([DONE]).agent.run('Go.')).toMatchObject({ answer: 1 });
  });
});
