import { namedError } from './errors.js';
import { host } from './host.js';
import { request } from './requests.js';

let lastTransfer: Promise<unknown> = Promise.resolve();

/** Transfers take turns, so that only one file at a time is held outside the memory limit. */
function transfer(name: unknown, data?: Uint8Array): Promise<unknown> {
  if (typeof name !== 'string') throw new TypeError("give the file's name as a string");
  const failure = namedError('FileError', '');
  const done = lastTransfer.then(() => request((id) => host.transferFile(id, name, data), failure));
  lastTransfer = done.catch(() => {});
  return done;
}

/** A file of the working folder, as bytes, or as text if `'utf8'` is asked for. */
export async function readFile(name: unknown, options?: string | { encoding?: string }) {
  const encoding = typeof options === 'string' ? options : options?.encoding;
  if (encoding !== undefined && !/^utf-?8$/i.test(encoding)) {
    throw new TypeError(`readFile cannot decode ${encoding}. Ask for 'utf8', or for the bytes`);
  }
  const bytes = await transfer(name);
  return encoding && bytes instanceof Uint8Array ? new TextDecoder().decode(bytes) : bytes;
}

/** Writes a file in the working folder. Text is written as UTF-8. */
export async function writeFile(name: unknown, data: unknown): Promise<void> {
  if (typeof data === 'string') await transfer(name, new TextEncoder().encode(data));
  else if (data instanceof Uint8Array) await transfer(name, data.slice());
  else throw new TypeError('writeFile takes a string or a Uint8Array');
}

/** Forgets the transfers of a cell that ended early. */
export function dropTransfers(): void {
  lastTransfer = Promise.resolve();
}
