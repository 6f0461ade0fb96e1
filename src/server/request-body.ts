import { MIMEType } from 'node:util';
import { messageOf } from '../core/errors.js';
import { decodeValue } from '../core/values.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';

// Far more than any route takes. Parsing a form blocks the server for longer with each part.
const MAX_FORM_PARTS = 1000;
const JSON_FIELDS = ['output', 'from'];

/** A request's body as a value: JSON in the value encoding, or a form with files. None is `{}`. */
export async function readBody(request: Request, limits: Limits, takesForm: boolean) {
  const type = request.headers.get('content-type') ?? '';
  if (takesForm && /^multipart\/form-data/i.test(type)) {
    const advice = 'Send less, or mount large data in the sandbox.';
    return parseForm(await readBytes(request, limits.uploadMb, advice), type, limits);
  }

  const advice = takesForm ? 'Send files as multipart/form-data.' : 'Send less.';
  const bytes = await readBytes(request, limits.bodyMb, advice);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    return text.trim() === '' ? {} : decodeValue(JSON.parse(text));
  } catch (error) {
    throw malformed('JSON in UTF-8', error);
  }
}

async function readBytes({ headers, body }: Request, limitMb: number, advice: string) {
  const check = (size: number) => {
    if (size > limitMb * 2 ** 20) throw overLimit('The body', `${limitMb} MB`, advice);
  };

  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    check(Number(headers.get('content-length')));
    // Cancelling would close the connection before the refusal is sent.
    for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
      size += chunk.length;
      check(size);
      chunks.push(chunk);
    }
  } catch (error) {
    // What is left must be read, or the connection's next request would fail.
    body?.pipeTo(new WritableStream()).catch(() => {});
    throw malformed('a whole one', error);
  }
  return Buffer.concat(chunks);
}

async function parseForm(bytes: Buffer<ArrayBuffer>, type: string, limits: Limits) {
  try {
    checkPartCount(bytes, type);
    const form = await new Response(bytes, { headers: { 'content-type': type } }).formData();
    const fields = new Map<string, unknown>();
    const files: { name: string; data: Uint8Array }[] = [];
    for (const [key, value] of form) {
      if (value === '') continue;
      if (typeof value === 'string')
        fields.set(key, JSON_FIELDS.includes(key) ? fieldOf(key, value, limits) : value);
      // A browser sends a nameless part for a file field that was left empty.
      else if (value.name)
        files.push({ name: value.name, data: new Uint8Array(await value.arrayBuffer()) });
    }
    return { files, ...Object.fromEntries(fields) };
  } catch (error) {
    throw malformed('a form', error);
  }
}

function checkPartCount(bytes: Buffer, type: string): void {
  const boundary = new MIMEType(type).params.get('boundary');
  if (!boundary) throw new Error('its Content-Type names no boundary');

  // Each part ends at one of these.
  let at = -1;
  for (let parts = 0; parts <= MAX_FORM_PARTS; parts += 1) {
    at = bytes.indexOf(`\r\n--${boundary}`, at + 1);
    if (at < 0) return;
  }
  throw overLimit('The form', `${MAX_FORM_PARTS} parts`, 'Send many files as one archive.');
}

/** What is no JSON is left for the route's schema to refuse, which names the field. */
function fieldOf(key: string, text: string, { bodyMb }: Limits): unknown {
  if (Buffer.byteLength(text) > bodyMb * 2 ** 20) {
    const advice = key === 'output' ? 'Send a smaller schema.' : 'Send less.';
    throw overLimit(`The field "${key}"`, `${bodyMb} MB`, advice);
  }
  try {
    return decodeValue(JSON.parse(text));
  } catch {
    return text;
  }
}

function overLimit(what: string, limit: string, advice: string): Refusal {
  return new Refusal(413, 'limit-exceeded', `${what} is over the limit of ${limit}. ${advice}`);
}

function malformed(wanted: string, cause: unknown): Refusal {
  if (cause instanceof Refusal) return cause;
  const message = `The body cannot be read as ${wanted}: ${messageOf(cause)}`;
  return new Refusal(400, 'invalid-value', message);
}
