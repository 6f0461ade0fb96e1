/** What a cell asks of the host: tool calls, file transfers, and taking its answer. */
import { messageOf } from '../../../core/errors.js';
import { encodeToSend, isRecord } from '../../../core/values.js';
import type { Binding } from '../../../tools/signature.js';
import { toScriptKey } from '../../../tools/syntax.js';
import { takeReadings } from './clock.js';
import { namedError, ToolError } from './errors.js';
import { host } from './host.js';

const pending = new Map<number, { resolve(value: unknown): void; reject(message: string): void }>();
let lastId = 0;
let lastTransfer: Promise<unknown> = Promise.resolve();

/** Sends a request. `failure` is made by the caller, so that its stack has the calling line. */
function request(send: (id: number) => void, failure: Error): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const id = ++lastId;
    send(id);
    pending.set(id, { resolve, reject: (message) => reject(Object.assign(failure, { message })) });
  });
}

/** Takes a reply. One to a cell that has ended is ignored. */
export function settleRequest(id: number, reply: { value: unknown } | { error: string }): void {
  const waiting = pending.get(id);
  pending.delete(id);
  if ('error' in reply) waiting?.reject(reply.error);
  else waiting?.resolve(reply.value);
}

/** Whether a reply is still to come. */
export function hasRequests(): boolean {
  return pending.size > 0;
}

/** Forgets the requests of a cell that ended early. */
export function dropRequests(): void {
  pending.clear();
  lastTransfer = Promise.resolve();
}

/** A tool as an async function of one object. */
export function toolFunction(binding: Binding): (...given: unknown[]) => Promise<unknown> {
  const { name } = binding;
  const call = async (...given: unknown[]) => {
    const result = await request((id) => {
      try {
        const input = JSON.stringify(encodeToSend(inputOf(binding, given)));
        host.callTool(id, name, input, takeReadings());
      } catch (error) {
        throw new ToolError(`bad arguments for ${name}: ${messageOf(error)}`);
      }
    }, new ToolError());
    return binding.endsCell ? finalAnswer(null) : result;
  };
  return Object.defineProperty(call, 'name', { value: name });
}

/** Gives the answer, and ends the cell there and then, as `process.exit` would. */
export function finalAnswer(...given: unknown[]): never {
  if (given.length !== 1) throw new TypeError('final_answer takes one value');
  try {
    host.answer(JSON.stringify(encodeToSend(given[0])));
  } catch (error) {
    throw new TypeError(`final_answer: ${messageOf(error)}`);
  }
  for (;;) {
    // The engine looks for an interrupt only now and then.
  }
}

function inputOf({ name, parameters, takesAnyKeyword }: Binding, given: unknown[]) {
  const [input = {}] = given;
  const keys = parameters.map(({ key }) => toScriptKey(key));
  const usage = `await ${name}(${keys.length > 0 ? `{ ${keys.join(', ')} }` : ''})`;
  if (input instanceof Promise) throw new Error('it was given a promise; await that first');
  if (!isRecord(input) || given.length > 1) throw new Error(`call it as ${usage}`);

  const entries = Object.entries(input).filter(([key, value]) => {
    const parameter = parameters.find((each) => each.key === key);
    if (!parameter && !takesAnyKeyword) throw new Error(`it has no "${key}". Call it as ${usage}`);
    // As in Python, null for an optional that cannot be null means that it was left out.
    return value !== null || !parameter || parameter.required || parameter.nullable;
  });
  return Object.fromEntries(entries);
}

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
