/** A code tool's results as they go into the AI SDK's messages, and as they come back in them. */
import * as z from 'zod';
import { isRecord } from '../../core/values.js';
import type { CellResult } from '../../kernel/cell-result.js';

/** A cell's result, and what the model is shown of it. `JSON.stringify` always takes it. */
export type CodeToolResult = CellResult & {
  observation: string;
  /** The last few pictures that the cell made, with their `data` in base64. */
  images?: { name: string; mediaType: string; data: string }[];
  /** Says which kernel ran it. It is the secret by which a conversation with no name finds that again. */
  kernelToken?: string;
};

/** Providers pass over options that are under another's name, so no model reads these. */
type Label = { providerOptions: { codewright: { kernelToken: string | null } } };

/** What a model is given for a call. */
export type ModelOutput<Image> =
  | ({ type: 'text'; value: string } & Label)
  | { type: 'content'; value: (({ type: 'text'; text: string } & Label) | Image)[] };

/** A picture as AI SDK 6 wants it. Version 7 takes it too, with a warning. */
export type ImageDataPart = { type: 'image-data'; data: string; mediaType: string };

/** A picture as AI SDK 7 wants it. */
export type FilePart = { type: 'file'; data: { type: 'data'; data: string }; mediaType: string };

/** The message in which {@link picturesAsMessages} shows pictures. */
export type PictureMessage = {
  role: 'user';
  content: ({ type: 'text'; text: string } | { type: 'file'; data: string; mediaType: string })[];
};

const PICTURES_FOLLOW = 'These are the pictures that your code made.';
const PICTURES_LEFT_OUT = '(There is a picture here that you cannot be shown.)';

const label = z.object({ codewright: z.object({ kernelToken: z.string().nullable() }) });
const labelledText = z.object({ text: z.string(), providerOptions: label });
const imagePart = z.object({
  mediaType: z.string(),
  data: z.union([z.string(), z.object({ data: z.string() }).transform(({ data }) => data)]),
});
const withPictures = z.object({ value: z.tuple([labelledText], imagePart) });

const tokenOfOutput = z.union([
  z.object({ providerOptions: label }).transform((output) => output.providerOptions.codewright),
  withPictures.transform(({ value: [text] }) => text.providerOptions.codewright),
  // As `convertToModelMessages` leaves it when it is not given the tools.
  z
    .object({
      value: z.object({
        observation: z.string(),
        exitCode: z.number(),
        kernelToken: z.string().nullable().default(null),
      }),
    })
    .transform(({ value }) => value),
]);

/**
 * The Chat Completions API has no pictures in a tool's result, so its providers send these parts as
 * JSON text, in which one plot would take tens of thousands of tokens. Only they write the list on
 * its own, with no key. The AI SDK copies it with `map`, which keeps its class.
 */
class ResultParts<Part extends object> extends Array<Part> {
  toJSON(key: string): Part[] | string {
    if (key !== '') return [...this];
    return [...this].map((part) => ('text' in part ? part.text : PICTURES_LEFT_OUT)).join('\n');
  }
}

/** The observation and the pictures, in the form of that version of the AI SDK. */
export function modelOutputOf(
  { observation, images = [], kernelToken }: CodeToolResult,
  version: 6 | 7,
): ModelOutput<ImageDataPart | FilePart> {
  const providerOptions = { codewright: { kernelToken: kernelToken ?? null } };
  if (images.length === 0) return { type: 'text', value: observation, providerOptions };

  const pictures = images.map(({ data, mediaType }): ImageDataPart | FilePart =>
    version === 6
      ? { type: 'image-data', data, mediaType }
      : { type: 'file', data: { type: 'data', data }, mediaType },
  );
  const text = { type: 'text', text: observation, providerOptions } as const;
  return {
    type: 'content',
    value: ResultParts.of<typeof text | ImageDataPart | FilePart>(text, ...pictures),
  };
}

/** What a conversation's messages tell of code tools. */
export interface History {
  messages: readonly unknown[];
  /** Whether a code tool has results in them. */
  hasRun: boolean;
  /** The results that have a token, oldest first. */
  results: { token: string; toolName: unknown }[];
}

/** Finds the results of code tools in these messages. */
export function readHistory(messages: readonly unknown[]): History {
  const found = messages.flatMap(resultsIn).flatMap(({ output, toolName }) => {
    const label = tokenOfOutput.safeParse(output).data;
    return label ? { token: label.kernelToken, toolName } : [];
  });
  const results = found.flatMap(({ token, toolName }) => (token ? { token, toolName } : []));
  return { messages, hasRun: found.length > 0, results };
}

/** Moves the pictures in a code tool's results to a user's message after them, as any API takes. */
export function picturesAsMessages<Message>(
  messages: readonly Message[],
): (Message | PictureMessage)[] {
  const moved: (Message | PictureMessage)[] = [];
  let pictures: PictureMessage['content'] = [];

  for (const [index, message] of messages.entries()) {
    const results = resultsIn(message);
    const content = results.map((result) => {
      const parts = withPictures.safeParse(result.output).data?.value;
      if (!parts) return result;
      const [{ text, providerOptions }, ...images] = parts;
      pictures.push(...images.map((image) => ({ type: 'file' as const, ...image })));
      return { ...result, output: { type: 'text', value: text, providerOptions } };
    });
    moved.push(results.length > 0 ? { ...message, content } : message);

    // Nothing may come between the results of one reply's calls.
    if (pictures.length === 0 || resultsIn(messages[index + 1]).length > 0) continue;
    moved.push({ role: 'user', content: [{ type: 'text', text: PICTURES_FOLLOW }, ...pictures] });
    pictures = [];
  }
  return moved;
}

function resultsIn(message: unknown): Record<string, unknown>[] {
  if (!isRecord(message) || message.role !== 'tool' || !Array.isArray(message.content)) return [];
  return message.content.filter(isRecord);
}

/**
 * The same answer, which JSON writes with any `bigint` as its digits in a string. The value is then
 * not enumerable, since the AI SDK also makes copies, which have no `toJSON`, for apps to store.
 */
export function safeForJson(answer: { value: unknown }): { value: unknown } {
  let hasBigint = false;
  const json = JSON.stringify(answer, (_, value: unknown) => {
    if (typeof value !== 'bigint') return value;
    hasBigint = true;
    return String(value);
  });
  if (!hasBigint) return answer;

  const hidden = { value: { enumerable: false }, toJSON: { value: () => JSON.parse(json) } };
  return Object.defineProperties({ ...answer }, hidden);
}
