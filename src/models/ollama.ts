/**
 * Calling Ollama by its own API. Its chat completions endpoint has no way to set the context's
 * size, and silently cuts a prompt that does not fit.
 */
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import * as z from 'zod';
import { fieldOf, tryJson } from '../core/unknown-values.js';
import type { AiSdkCall, Route } from './ai-sdk.js';
import type { AiSdkMessage } from './ai-sdk-prompt.js';
import type { Endpoint } from './chat-completions.js';
import type { ModelContext, Traits } from './model.js';

/** The most that is asked for by default, as Ollama takes the memory for all of it at once. */
const MAX_CONTEXT_TOKENS = 32_768;
const SHOW_TIMEOUT_MS = 10_000;

const shown = z.object({
  capabilities: z.array(z.string()).default([]),
  parameters: z.string().default(''),
  model_info: z.record(z.string(), z.unknown()).default({}),
});

const chunk = z.object({
  error: z.string().optional(),
  message: z
    .object({
      content: z.string().default(''),
      thinking: z.string().default(''),
      tool_calls: z
        .array(
          z.object({
            id: z.string().default(() => randomUUID()),
            function: z.object({ name: z.string(), arguments: z.unknown() }),
          }),
        )
        .default([]),
    })
    .prefault({}),
  done: z.boolean().optional(),
  done_reason: z.string().default('stop'),
  prompt_eval_count: z.number().optional(),
  eval_count: z.number().optional(),
});

const ownOptions = z.looseObject({
  options: z.looseObject({ num_ctx: z.int().positive().optional() }).optional().catch(undefined),
});

/** The route to a model of Ollama's, and a way to fill in its `traits`. */
export function ollama(endpoint: Endpoint, traits: Traits, context: ModelContext) {
  const { modelId: model, apiKey } = endpoint;
  const given = ownOptions.parse(context.providerOptions?.ollama ?? {});
  let hasLearnt = false;

  async function post(path: string, body: object, signal?: AbortSignal, send = fetch) {
    const response = await send(`${endpoint.baseUrl.replace(/\/v1$/, '')}/api/${path}`, {
      method: 'POST',
      headers: { ...(apiKey && { authorization: `Bearer ${apiKey}` }), ...context.headers },
      body: JSON.stringify({ model, ...body }),
      signal,
    });
    if (response.ok) return response;

    // In the shape of the AI SDK's errors, which is what `diagnose` reads.
    const text = await response.text();
    const error = new Error(String(fieldOf(tryJson(text), 'error') ?? text));
    const responseHeaders = Object.fromEntries(response.headers);
    throw Object.assign(error, { statusCode: response.status, responseHeaders });
  }

  async function learn(signal: AbortSignal | undefined): Promise<void> {
    if (hasLearnt) return;
    const response = await post('show', {}, signal);
    const { capabilities, parameters, model_info: facts } = shown.parse(await response.json());
    const longest = Number(facts[`${facts['general.architecture']}.context_length`]);
    const inModelfile = Number(/^num_ctx\s+(\d+)/m.exec(parameters)?.[1]);
    const wanted = given.options?.num_ctx ?? (inModelfile || MAX_CONTEXT_TOKENS);

    traits.calling = capabilities.includes('tools') ? 'tool' : 'text';
    traits.takesImages = capabilities.includes('vision');
    traits.contextTokens = Math.min(wanted, longest || wanted);
    hasLearnt = true;
  }

  const route: Route = async ({ prompt, tools, abortSignal }: AiSdkCall<'v3'>, send) => {
    await learn(abortSignal);
    const body = {
      // Without these, Ollama makes room by dropping the start of the conversation.
      truncate: false,
      shift: false,
      ...given,
      options: { ...given.options, num_ctx: traits.contextTokens },
      messages: prompt.flatMap(toMessages),
      tools: tools?.map(({ type, name, description, inputSchema: parameters }) => ({
        type,
        function: { name, description, parameters },
      })),
    };
    const response = await post('chat', body, abortSignal, send);
    return { stream: Readable.toWeb(Readable.from(partsOf(response))) };
  };

  const learnTraits = (signal: AbortSignal) =>
    learn(AbortSignal.any([signal, AbortSignal.timeout(SHOW_TIMEOUT_MS)])).catch(() => {});
  return { route, learnTraits };
}

function toMessages({ role, content }: AiSdkMessage<Uint8Array>): object[] {
  if (role === 'system') return [{ role, content }];
  if (role === 'tool') {
    return content.map(({ output, toolName, toolCallId }) => ({
      role,
      content: output.value,
      tool_name: toolName,
      tool_call_id: toolCallId,
    }));
  }

  const message = { role, content: '', thinking: '' };
  const images: string[] = [];
  const calls: object[] = [];
  for (const part of content) {
    if (part.type === 'file') images.push(Buffer.from(part.data).toString('base64'));
    else if (part.type === 'tool-call') {
      calls.push({ id: part.toolCallId, function: { name: part.toolName, arguments: part.input } });
    } else message[part.type === 'text' ? 'content' : 'thinking'] += part.text;
  }
  return [{ ...message, images, tool_calls: calls }];
}

/** Ollama's lines of JSON, as the parts that an AI SDK model streams. */
async function* partsOf({ body }: Response): AsyncGenerator<object> {
  for await (const line of createInterface({ input: Readable.from(body ?? []) })) {
    if (line.trim() === '') continue;
    const { error, message, done, done_reason: raw, ...counts } = chunk.parse(JSON.parse(line));
    if (error) throw new Error(error);

    if (message.thinking) yield { type: 'reasoning-delta', delta: message.thinking };
    if (message.content) yield { type: 'text-delta', delta: message.content };
    for (const { id, function: call } of message.tool_calls) {
      const input = JSON.stringify(call.arguments ?? {});
      yield { type: 'tool-call', toolCallId: id, toolName: call.name, input };
    }
    if (!done) continue;
    const usage = {
      inputTokens: { total: counts.prompt_eval_count },
      outputTokens: { total: counts.eval_count },
    };
    yield { type: 'finish', finishReason: { unified: 'other', raw }, usage };
  }
}
