import { messageOf } from '../core/errors.js';
import { decodeValue } from '../core/values.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';

/** A request's body as a value: JSON in the value encoding, or a form with files. None is `{}`. */
export async function readBody(
  request: Request,
  limits: Limits,
  takesForm: boolean,
): Promise<unknown> {
  const type = request.headers.get('content-type') ?? '';
  if (takesForm && /^multipart\/form-data/i.test(type)) {
    const advice = 'Send less, or mount large data in the sandbox.';
    return parseForm(await readBytes(request, limits.uploadMb, advice), type);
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
    if (size <= limitMb * 2 ** 20) return;
    throw new Refusal(
      413,
      'limit-exceeded',
      `The body is over the limit of ${limitMb} MB. ${advice}`,
    );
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
    throw error instanceof Refusal ? error : malformed('a whole one', error);
  }
  return Buffer.concat(chunks);
}

async function parseForm(bytes: Uint8Array<ArrayBuffer>, type: string): Promise<unknown> {
  try {
    const form = await new Response(bytes, { headers: { 'content-type': type } }).formData();
    const fields = new Map<string, unknown>();
    const files: { name: string; data: Uint8Array }[] = [];
    for (const [key, value] of form) {
      if (value === '') continue;
      if (typeof value === 'string') fields.set(key, key === 'output' ? jsonOrText(value) : value);
      // A browser sends a nameless part for a file field that was left empty.
      else if (value.name)
        files.push({ name: value.name, data: new Uint8Array(await value.arrayBuffer()) });
    }
    return { files, ...Object.fromEntries(fields) };
  } catch (error) {
    throw malformed('a form', error);
  }
}

/** What is no JSON is left for the route's schema to refuse, which names the field. */
function jsonOrText(text: string): unknown {
  try {
    return decodeValue(JSON.parse(text));
  } catch {
    return text;
  }
}

function malformed(wanted: string, cause: unknown): Refusal {
  return new Refusal(
    400,
    'invalid-value',
    `The body cannot be read as ${wanted}: ${messageOf(cause)}`,
  );
}
