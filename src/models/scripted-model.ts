import { CodewrightError } from '../core/errors.js';
import type { AiSdkCall, AiSdkModelOf } from './ai-sdk.js';
import type { AiSdkMessage } from './ai-sdk-prompt.js';
import { type Calling, estimatePromptTokens, estimateTokens, type Message } from './model.js';

interface Written {
  text?: string;
  /** The code of each native call to `run_code`. */
  calls?: string[];
  finish?: 'length';
}

type FixedReply = string | Written | Error;

/** Text, native calls, a reply that the token limit cut, an error, or a function that gives one. */
export type ScriptedReply =
  FixedReply | ((messages: Message[]) => FixedReply | PromiseLike<FixedReply>);

/** A model for tests. Pass it wherever a model goes. */
export interface ScriptedModel extends AiSdkModelOf<'v3'> {
  /** An agent's default with it: `tool` if the script has a reply with `calls`. */
  readonly calling: Calling;
  /** The messages of each call so far. Only one that came with images has `images`. */
  readonly requests: readonly Message[][];
  /** Throws unless the model was called exactly once for each reply. */
  assertDone(): void;
}

/** Short, so that a test meets text that is split in the middle of a word or a fence. */
const PIECE = /.{1,8}/gsu;

/** A model that streams the given replies in order, and fails if it is asked for one more. */
export function scriptedModel(replies: readonly ScriptedReply[]): ScriptedModel {
  const script = [...replies];
  const requests: Message[][] = [];

  async function doStream({ prompt }: AiSdkCall<'v3'>) {
    const messages = prompt.flatMap(toMessages);
    const next = script[requests.length];
    requests.push(messages);

    if (next === undefined) {
      const problem = `The scripted model has no reply for call ${requests.length}`;
      const lastMessage = `The last message was:\n${messages.at(-1)?.content}`;
      const message = `${problem}: its script holds ${script.length}. ${lastMessage}`;
      throw new CodewrightError('model-failed', message);
    }

    const reply = typeof next === 'function' ? await next(messages) : next;
    if (reply instanceof Error) throw reply;
    return { stream: streamOf(typeof reply === 'string' ? { text: reply } : reply, messages) };
  }

  function assertDone(): void {
    if (requests.length === script.length) return;
    const message = `The scripted model expected ${script.length} calls and got ${requests.length}.`;
    throw new CodewrightError('model-failed', message);
  }

  return {
    specificationVersion: 'v3',
    provider: 'codewright',
    modelId: 'scripted',
    doStream,
    calling: script.some((reply) => typeof reply === 'object' && 'calls' in reply)
      ? 'tool'
      : 'text',
    requests,
    assertDone,
  };
}

function toMessages({ role, content }: AiSdkMessage<Uint8Array>): Message[] {
  if (role === 'system') return [{ role, content }];
  if (role === 'tool') return content.map(({ output }) => ({ role, content: output.value }));

  const message: Message = { role, content: '' };
  for (const part of content) {
    if (part.type === 'text') message.content += part.text;
    if (part.type === 'file') {
      message.images = [...(message.images ?? []), { data: part.data, mediaType: part.mediaType }];
    }
    if (part.type === 'tool-call') {
      const call = { id: part.toolCallId, name: part.toolName, input: JSON.stringify(part.input) };
      message.calls = [...(message.calls ?? []), call];
    }
  }
  return [message];
}

function streamOf(
  { text = '', calls = [], finish }: Written,
  messages: readonly Message[],
): ReadableStream<unknown> {
  const id = 'text';
  const usage = {
    inputTokens: { total: estimatePromptTokens(messages) },
    outputTokens: { total: estimateTokens(text + calls.join('')) },
  };
  const parts = [
    { type: 'stream-start', warnings: [] },
    { type: 'text-start', id },
    ...(text.match(PIECE) ?? []).map((delta) => ({ type: 'text-delta', id, delta })),
    { type: 'text-end', id },
    ...calls.map((code, index) => ({
      type: 'tool-call',
      toolCallId: `call_${messages.length}_${index}`,
      toolName: 'run_code',
      input: JSON.stringify({ code }),
    })),
    { type: 'finish', finishReason: { unified: finish ?? 'stop', raw: finish }, usage },
  ].values();

  return new ReadableStream({
    pull(controller) {
      const { done, value } = parts.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
}
