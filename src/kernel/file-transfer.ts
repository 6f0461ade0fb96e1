/** Files travel through the protocol, so the host never opens a path that a guest chose. */
import { posix } from 'node:path';
import { CodewrightError } from '../core/errors.js';
import { clip } from '../core/text.js';
import { changesIn, type GuestMessage, type RunnerRequest } from './protocol.js';

/** What takes a request to a runner, and gives its one reply. */
interface Requester {
  request(
    message: RunnerRequest,
    ...payload: Uint8Array[]
  ): Promise<{ reply: GuestMessage; payload: Buffer }>;
}

// Small enough that a large file does not have to fit in Python's memory.
const CHUNK_BYTES = 1024 * 1024;
const MAX_PATH_BYTES = 4096;

/** The plain form of a name inside the working folder, or `undefined` if it leads outside. */
export function plainFileName(name: string): string | undefined {
  const plain = posix.normalize(name);
  const isInside = !/^(\/|\.\.(\/|$)|\.$)|\/$|\0/.test(plain);
  return isInside && Buffer.byteLength(plain) <= MAX_PATH_BYTES ? plain : undefined;
}

/** Like {@link plainFileName}, for a name that a user gave. */
export function checkFileName(name: unknown): string {
  const plain = typeof name === 'string' ? plainFileName(name) : undefined;
  if (plain !== undefined) return plain;
  const quoted = clip(String(JSON.stringify(name)), 200);
  const advice = `Give a path inside the working folder, such as "data/sales.csv", of up to ${MAX_PATH_BYTES} bytes.`;
  throw new CodewrightError('file-error', `${quoted} is no file name. ${advice}`);
}

/** Writes a file, making its folders. It appears whole or not at all. Gives its stamp. */
export async function upload(
  connection: Requester,
  name: string,
  data: Uint8Array,
): Promise<string | undefined> {
  for (let offset = 0; ; offset += CHUNK_BYTES) {
    const end = offset + CHUNK_BYTES;
    const last = end >= data.length;
    const message = { type: 'write-file', name, first: offset === 0, last } as const;
    const { reply } = await transfer(connection, message, data.subarray(offset, end));
    if (last) return changesIn(reply).changed[0]?.stamp;
  }
}

/** Reads a file. A sparse or endless one is refused past `maxBytes`. */
export async function download(
  connection: Requester,
  name: string,
  maxBytes: number,
): Promise<Uint8Array> {
  const read = async (offset: number, size: number) =>
    (await transfer(connection, { type: 'read-file', name, offset, size })).payload;
  const chunks: Buffer[] = [];
  let size = 0;
  do {
    // One byte from past the limit saves reading all that comes before it.
    if (chunks.length === 1 && (await read(maxBytes, 1)).length > 0) throw tooLarge(name, maxBytes);
    const chunk = await read(size, CHUNK_BYTES);
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(name, maxBytes);
  } while (chunks.at(-1)?.length === CHUNK_BYTES);
  return new Uint8Array(Buffer.concat(chunks));
}

/** The error for a file that cannot fit in a kernel, alone or beside those before it. */
export function tooLarge(
  name: string,
  maxBytes: number,
  { withOthers = false } = {},
): CodewrightError {
  const limit = `the kernel's ${maxBytes / 2 ** 20} MB of disk`;
  const what = JSON.stringify(name) + (withOthers ? ', with the files before it,' : '');
  const message = `${what} is larger than ${limit}. Raise limits.diskMb.`;
  return new CodewrightError('limit-exceeded', message);
}

async function transfer(
  connection: Requester,
  message: Extract<RunnerRequest, { name: string }>,
  ...data: Uint8Array[]
): Promise<{ reply: GuestMessage; payload: Buffer }> {
  const { reply, payload } = await connection.request(message, ...data);
  if (reply.type !== 'failed') return { reply, payload };

  const action = `${message.type === 'read-file' ? 'read' : 'write'} ${JSON.stringify(message.name)}`;
  const advice = /No space/.test(reply.reason) ? ' Raise limits.diskMb.' : '';
  throw new CodewrightError(
    'file-error',
    `Could not ${action} in the kernel: ${reply.reason}.${advice}`,
  );
}
