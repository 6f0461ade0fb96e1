/** Gathering the parts of a provider's stream into a reply. */
import { CallFailure, diagnose } from './diagnose.js';
import {
  addUsage,
  type Echo,
  estimatePromptTokens,
  estimateTokens,
  type FullReply,
  type ModelRequest,
  mergeData,
  type NativeCall,
  noUsage,
  type Reply,
} from './model.js';
import type { StreamPart } from './stream-parts.js';

/** The most that one reply may hold, reasoning included. It stops a model that never would. */
export const MAX_REPLY_CHARS = 1_000_000;

type Finish = Extract<StreamPart, { type: 'finish' }>;
type Part = Echo['parts'][number];

/** Reads a stream to its end. One that ends without saying why is a {@link CallFailure}. */
export async function readReply(
  stream: AsyncIterable<StreamPart>,
  request: ModelRequest,
  model: string,
): Promise<FullReply> {
  const parts: Part[] = [];
  const calls: NativeCall[] = [];
  const open = new Map<string, Part>();
  let lastSpoken: Part | undefined;
  let room = MAX_REPLY_CHARS;
  const end = (finish: Reply['finish'], last?: Finish) =>
    replyOf({ model, parts, calls, request }, finish, last);

  try {
    for await (const each of stream) {
      if (each.type === 'finish') return end(finishOf(each.finishReason), each);
      if (each.type === 'tool-call') {
        if (each.providerExecuted) continue;
        calls.push({ id: each.toolCallId, name: each.toolName, input: each.input });
        parts.push({ type: 'call', text: '', data: each.providerMetadata });
        continue;
      }

      const piece = each.delta.slice(0, room);
      room -= each.delta.length;
      if (each.type !== 'tool-input-delta') {
        const type = each.type.startsWith('text') ? 'text' : 'reasoning';
        const key = `${type} ${each.id}`;
        const part = open.get(key) ?? { type, text: '' };
        if (!open.has(key)) parts.push(part);
        part.text += piece;
        part.data = mergeData(part.data, each.providerMetadata);
        if (each.type.endsWith('end')) open.delete(key);
        else open.set(key, part);

        if (type === 'text' && piece !== '') {
          request.onText?.(gapBetween(lastSpoken, part) + piece);
          lastSpoken = part;
        }
      }
      if (room < 0) return end('length');
    }
  } catch (failure) {
    // The model's own mistake, which it can mend if it is told.
    if (failure instanceof CallFailure && diagnose(failure).isMalformed) return end('malformed');
    throw failure;
  }
  throw unfinished();
}

function replyOf(
  {
    model,
    parts,
    calls,
    request,
  }: Omit<Echo, 'data'> & { calls: NativeCall[]; request: ModelRequest },
  finish: Reply['finish'],
  last: Finish | undefined,
): FullReply {
  const spoken = parts.filter(({ type, text }) => type === 'text' && text !== '');
  const commentary = textOf(spoken.filter((part) => phaseOf(part) === 'commentary'));
  const text = textOf(spoken.filter((part) => phaseOf(part) !== 'commentary'));

  const written = [...parts.map((part) => part.text), ...calls.map(({ input }) => input)];
  const { inputTokens: read, outputTokens: wrote } = last?.usage ?? {};
  const inputTokens = read?.total ?? estimatePromptTokens(request.messages);
  const outputTokens = wrote?.total ?? estimateTokens(written.join(''));
  const usage = noUsage();
  addUsage(usage, {
    inputTokens,
    outputTokens,
    totalTokens: inputTokens + outputTokens,
    cachedInputTokens: read?.cacheRead,
    cacheWriteTokens: read?.cacheWrite,
    reasoningTokens: wrote?.reasoning,
  });

  const reply = { text, ...(commentary && { commentary }), ...(calls.length > 0 && { calls }) };
  if (!request.tool) return { ...reply, finish, usage };

  // What a chat-completions server wants back on the message as a whole.
  const { openaiCompatible } = last?.providerMetadata ?? {};
  const data = openaiCompatible?.reasoning_details ? { openaiCompatible } : undefined;
  // Anthropic refuses text that is blank.
  const kept = parts.filter((part) => part.type !== 'text' || part.text.trim() !== '');
  const isNeeded = data || kept.some((part) => part.type === 'reasoning' || part.data);
  const echo = isNeeded ? { model, parts: kept, data } : undefined;
  return { ...reply, calling: 'tool', finish, usage, echo };
}

/** OpenAI's Responses API marks each of a reply's messages as `commentary` or `final_answer`. */
function phaseOf({ data = {} }: Part): unknown {
  return Object.values(data).find(({ phase }) => phase)?.phase;
}

/** Whole messages are set apart. Other parts may split a sentence, as around a citation. */
function gapBetween(before: Part | undefined, part: Part): string {
  return before && before !== part && phaseOf(part) ? '\n\n' : '';
}

function textOf(parts: Part[]): string {
  return parts.map((part, index) => gapBetween(parts[index - 1], part) + part.text).join('');
}

function finishOf({ unified, raw }: Finish['finishReason']): Reply['finish'] {
  const says = (words: RegExp) => words.test(raw ?? '');
  if (says(/malformed_function_call|unexpected_tool_call/i)) return 'malformed';
  if (says(/context_window/i)) {
    const full = new Error('The reply exceeds the context window.');
    throw new CallFailure(full, { interrupted: false });
  }
  if (unified === 'length' || says(/length|max_tokens/i)) return 'length';
  if (unified === 'content-filter' || says(/refusal|sensitive|safety/i)) return 'filtered';
  if (unified === 'stop' || unified === 'tool-calls') return 'complete';
  // Any other reason may have cut the reply, as DeepSeek's `insufficient_system_resource` does.
  if (unified === 'other' && says(/^(?:stop|eos|end|complete|finish|tool)/i)) return 'complete';
  throw unfinished(raw);
}

function unfinished(reason?: string | null): CallFailure {
  const message = `The reply broke off before its end${reason ? ` (${reason})` : ''}.`;
  return new CallFailure(new Error(message), { interrupted: true });
}
