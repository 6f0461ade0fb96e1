/** What the chat handler needs of a protocol, and what the protocols' requests have in common. */
import mime from 'mime';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import type { Decision } from '../kernel/call-handler.js';
import { type LoadedFile, plainFileName } from '../kernel/files.js';
import type { ShownFile, Update } from './narrator.js';

/** A user's new message. */
export interface NewMessage {
  id: string;
  text: string;
  files: LoadedFile[];
}

/** A stored turn, as a page is shown it. */
export interface ShownTurn {
  runId: string;
  message: { id: string; text: string; files: ShownFile[] };
  updates: AsyncIterable<Update>;
}

/** What a posted request asks for, and how to answer it. All else that it holds is ignored. */
export type Posted = { chatId: string } & (
  | { message: NewMessage; respond(updates: AsyncIterable<Update>): Response }
  | { decisions: Record<string, Decision>; respond(updates: AsyncIterable<Update>): Response }
  | { replay(turns: ShownTurn[]): Response }
);

/** A file as a message has it. `base64` is undefined if it only says where the file is. */
export interface Attachment {
  name: string | undefined;
  mediaType: string;
  base64: string | undefined;
}

const MAX_ATTACHMENTS = 100;
const MAX_NAME_BYTES = 255;
const NOT_BASE64 = /[^A-Za-z0-9+/=]|=[^=]|===/;

/** The id that a client gives a chat. */
export const chatId = z
  .string()
  .regex(/^[\w-]{1,64}$/, 'expected 1 to 64 letters, digits, hyphens or underscores');

/** Checks a part of a request. */
export function parseRequest<Parsed>(schema: z.ZodType<Parsed>, given: unknown): Parsed {
  return parseOptions(schema, given, 'The request is malformed', 'invalid-value');
}

/** The error for a request that is well formed, and still cannot be done. */
export function badRequest(message: string): CodewrightError {
  return new CodewrightError('invalid-value', message);
}

/** What a `data:` URL holds, or undefined for any other. */
export function base64In(url: string): string | undefined {
  const [head] = /^data:[^,]{0,200};base64,/i.exec(url) ?? [];
  return head && url.slice(head.length);
}

/** Makes a message of its pieces. One with files alone gets a task all the same. */
export function newMessage(id: string, texts: string[], attachments: Attachment[]): NewMessage {
  if (attachments.length > MAX_ATTACHMENTS) {
    const message = `A message may have ${MAX_ATTACHMENTS} attachments. Send more as one archive.`;
    throw new CodewrightError('limit-exceeded', message);
  }
  const files = attachments.map(fileOf);
  if (new Set(files.map(({ name }) => name)).size < files.length) {
    throw badRequest('Two attachments have the same name. Rename one.');
  }
  const text = texts.join('\n\n').trim();
  if (text === '' && files.length === 0) throw badRequest('The message has no text and no file.');
  return { id, text: text || 'Look at what I have attached.', files };
}

function fileOf({ name, mediaType, base64 }: Attachment, index: number): LoadedFile {
  if (base64 === undefined || NOT_BASE64.test(base64)) {
    throw badRequest(
      `Attachment ${index + 1} must hold its own bytes, in base64. None is fetched from a URL.`,
    );
  }
  const given = name || `attachment-${index + 1}.${mime.getExtension(mediaType) ?? 'bin'}`;
  if (
    plainFileName(given) !== given ||
    given.includes('/') ||
    Buffer.byteLength(given) > MAX_NAME_BYTES
  ) {
    throw badRequest(
      `Attachment ${index + 1} needs a name of up to ${MAX_NAME_BYTES} bytes, with no folder.`,
    );
  }
  return { name: given, data: Buffer.from(base64, 'base64') };
}
