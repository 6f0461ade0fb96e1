/** Our messages as a prompt of the AI SDK's model specification. */
import { createHash } from 'node:crypto';
import { tryJson } from '../core/unknown-values.js';
import { isRecord } from '../core/values.js';
import type { Message, NativeCall, ProviderData } from './model.js';

// The specification's own type for this admits only JSON. So does any that we pass on.
// biome-ignore lint/suspicious/noExplicitAny: it must fit every version of that type
type Options = { providerOptions?: any };

type TextPart = { type: 'text'; text: string } & Options;
type FilePart<Data> = { type: 'file'; data: Data; mediaType: string };
type CallPart = { type: 'tool-call'; toolCallId: string; toolName: string; input: unknown };
type AssistantPart = TextPart | (({ type: 'reasoning'; text: string } | CallPart) & Options);
type ResultPart = Pick<CallPart, 'toolCallId' | 'toolName'> & {
  type: 'tool-result';
  output: { type: 'text'; value: string };
};

/** A message of a prompt. `Data` is the form that an image's bytes take. */
export type AiSdkMessage<Data> = Options &
  (
    | { role: 'system'; content: string }
    | { role: 'user'; content: (TextPart | FilePart<Data>)[] }
    | { role: 'assistant'; content: AssistantPart[] }
    | { role: 'tool'; content: ResultPart[] }
  );

/** Who a prompt is for. */
export interface Reader {
  name: string;
  /** For the system message. */
  systemOptions?: ProviderData | undefined;
  /** The bytes of the images, and the echoes, that the provider has refused. */
  refused: WeakSet<object>;
}

const PLAIN_ID = /^[\w-]{1,40}$/;
const IMAGES_LEFT_OUT = '(There is a picture here that you cannot be shown.)';

/** The prompt for one model, which is given no other's reasoning. */
export function toPrompt<Data>(
  messages: readonly Message[],
  reader: Reader,
  toFileData: (bytes: Uint8Array) => Data,
): AiSdkMessage<Data>[] {
  const prompt: AiSdkMessage<Data>[] = [];
  const usedIds = new Set<string>();
  let unanswered: CallPart[] = [];

  for (const { role, content, images = [], calls = [], echo } of messages) {
    const text = { type: 'text', text: content } as const;
    if (role === 'system') {
      prompt.push({ role, content, ...optionsOf(reader.systemOptions) });
    } else if (role === 'user') {
      const files = images
        .filter(({ data }) => !reader.refused.has(data))
        .map(
          ({ data, mediaType }) => ({ type: 'file', data: toFileData(data), mediaType }) as const,
        );
      const whole = files.length < images.length ? `${content}\n\n${IMAGES_LEFT_OUT}` : content;
      prompt.push({ role, content: [{ ...text, text: whole }, ...files] });
    } else if (role === 'tool') {
      const { toolCallId = '', toolName = '' } = unanswered.shift() ?? {};
      const output = { type: 'text', value: content } as const;
      const result = { type: 'tool-result', toolCallId, toolName, output } as const;
      const last = prompt.at(-1);
      // Gemini wants the results of one reply's calls in one message.
      if (last?.role === 'tool') last.content.push(result);
      else prompt.push({ role, content: [result] });
    } else {
      const own = echo?.model === reader.name && !reader.refused.has(echo) ? echo : undefined;
      unanswered = calls.map((call) => toCallPart(call, usedIds, own !== undefined));
      const left = [...unanswered];
      const parts =
        own?.parts.flatMap(({ type, text, data }): AssistantPart[] => {
          const part = type === 'call' ? left.shift() : { type, text };
          return part ? [{ ...part, ...optionsOf(data) }] : [];
        }) ?? (content ? [text] : []);
      prompt.push({ role, content: [...parts, ...left], ...optionsOf(own?.data) });
    }
  }
  return prompt;
}

/** Some servers give every call one id, or names and ids that other providers would refuse. */
function toCallPart(
  { id, name, input }: NativeCall,
  usedIds: Set<string>,
  isOwn: boolean,
): CallPart {
  const isUsable = (isOwn || PLAIN_ID.test(id)) && !usedIds.has(id);
  // Nine letters and digits is the form that Mistral demands.
  const made = createHash('sha256').update(String(usedIds.size)).digest('hex').slice(0, 9);
  const toolCallId = isUsable ? id : made;
  usedIds.add(toolCallId);

  const parsed = tryJson(input);
  const toolName = name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';
  return { type: 'tool-call', toolCallId, toolName, input: isRecord(parsed) ? parsed : { input } };
}

function optionsOf(providerOptions: ProviderData | undefined): Options {
  return providerOptions ? { providerOptions } : {};
}
