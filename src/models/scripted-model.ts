import { CodewrightError } from '../core/errors.js';
import type { AiSdkCall, AiSdkMessage, AiSdkModelOf } from './ai-sdk.js';
import { estimatePromptTokens, estimateTokens, type Message } from './model.js';

type FixedReply = string | { text: string; finish?: 'length' } | Error;

/** Text, text that the token limit cut, an error to throw, or a function that gives one of them. */
export type ScriptedReply =
  FixedReply | ((messages: Message[]) => FixedReply | PromiseLike<FixedReply>);

/** A model for tests. Pass it wherever a model goes. */
export interface ScriptedModel extends AiSdkModelOf<'v3'> {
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
    const messages = prompt.map(toMessage);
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
    requests,
    assertDone,
  };
}

function toMessage({ role, content }: AiSdkMessage<Uint8Array>): Message {
  if (typeof content === 'string') return { role, content };

  const text = content.map((part) => (part.type === 'text' ? part.text : '')).join('');
  const images = content.flatMap((part) =>
    part.type === 'file' ? [{ data: part.data, mediaType: part.mediaType }] : [],
  );
  return images.length > 0 ? { role, content: text, images } : { role, content: text };
}

function streamOf(
  { text, finish = 'stop' }: { text: string; finish?: 'length' | 'stop' },
  messages: readonly Message[],
): ReadableStream<unknown> {
  const id = 'text';
  const usage = {
    inputTokens: { total: estimatePromptTokens(messages) },
    outputTokens: { total: estimateTokens(text) },
  };
  const parts = [
    { type: 'stream-start', warnings: [] },
    { type: 'text-start', id },
    ...(text.match(PIECE) ?? []).map((delta) => ({ type: 'text-delta', id, delta })),
    { type: 'text-end', id },
    { type: 'finish', finishReason: { unified: finish, raw: finish }, usage },
  ].values();

  return new ReadableStream({
    pull(controller) {
      const { done, value } = parts.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
}
