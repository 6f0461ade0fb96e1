/** The files that a job brings to a kernel, and those that it takes away. */
import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { basename, extname, posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import mime from 'mime';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { clip } from '../core/text.js';
import type { FileInfo } from './cell-result.js';

const MAX_NAME_BYTES = 255;
const MAX_PATH_BYTES = 4096;
// Marks of direction, and the spaces and hyphens that have no width.
const UNSEEN = /[\p{Bidi_Control}\u00ad\u200b\u2060\ufeff]/gu;

/** A path on the host, or a file's name and contents. */
export type InputFile = string | { name: string; data: Uint8Array | string };

/** A file that code made or changed, as it stood at the end. */
export interface OutputFile extends FileInfo {
  data: Uint8Array;
}

/** Checks a `files` option. */
export const inputFiles = z.array(
  z.union(
    [
      z.string(),
      z.object({ name: z.string(), data: z.union([z.string(), z.instanceof(Uint8Array)]) }),
    ],
    'expected a path, or { name, data } with text or a Uint8Array',
  ),
);

/** A file for the kernel. */
export interface LoadedFile {
  name: string;
  data: Uint8Array;
}

/** Reads the files, so that a bad one is refused before a model is paid for. */
export async function loadFiles(
  files: readonly InputFile[],
  maxBytes: number,
): Promise<LoadedFile[]> {
  const loaded = new Map<string, Uint8Array>();
  let totalBytes = 0;

  for (const file of files) {
    const given = typeof file === 'string' ? await readHostFile(file, maxBytes) : file.data;
    const data = typeof given === 'string' ? Buffer.from(given) : given;
    // macOS may store "é" as two characters, and a model writes it as one.
    const named = typeof file === 'string' ? basename(file).normalize('NFC') : file.name;
    const name = checkFileName(named);

    checkFits(name, [...loaded.keys()]);
    totalBytes += data.length;
    if (data.length > maxBytes) throw tooLarge(name, maxBytes);
    if (totalBytes > maxBytes) throw tooLarge(name, maxBytes, ', with the files before it,');
    loaded.set(name, data);
  }
  return [...loaded].map(([name, data]) => ({ name, data }));
}

function checkFits(name: string, others: string[]): void {
  const refuse = (problem: string) => {
    throw new CodewrightError('file-error', `${problem}. Rename it, or pass it as { name, data }.`);
  };
  const quoted = JSON.stringify(name);
  if (others.includes(name)) refuse(`Two files are named ${quoted}`);
  if (others.some((other) => other.startsWith(`${name}/`) || name.startsWith(`${other}/`))) {
    refuse(`With ${quoted}, one name is both a file's and a folder's`);
  }
  if (name.split('/').some((part) => Buffer.byteLength(part) > MAX_NAME_BYTES)) {
    refuse(`The name ${quoted} is over ${MAX_NAME_BYTES} bytes long`);
  }
}

/**
 * The files as they stand now, each once. One that is gone is left out. So are the largest, if
 * together they are over `diskMb`.
 */
export async function collectFiles(
  kernel: { readFile(name: string): Promise<Uint8Array> },
  files: readonly FileInfo[],
  { diskMb }: { diskMb: number },
): Promise<OutputFile[]> {
  const latest = [...new Map(files.map((each) => [each.name, each])).values()];
  const read = new Map<string, Uint8Array>();
  let room = diskMb * 2 ** 20;
  for (const { name } of latest.toSorted((one, other) => one.size - other.size)) {
    const data = await kernel.readFile(name).catch(skipUnusableFile);
    // By what has come, as a listed size may be old, or a lie.
    room -= data?.length ?? 0;
    if (room < 0) break;
    if (data) read.set(name, data);
  }
  return latest.flatMap((file) => {
    const data = read.get(file.name);
    return data ? [{ ...file, size: data.length, data }] : [];
  });
}

/** The files under names that a model can type: with composed accents, and only plain spaces. */
export function withTypeableNames(files: readonly LoadedFile[]): LoadedFile[] {
  const taken = new Set(files.map(({ name }) => name));
  return files.map((file) => {
    const typed = file.name
      .normalize('NFC')
      .replace(/\p{Zs}/gu, ' ')
      .replace(UNSEEN, '');
    if (taken.has(typed) || plainFileName(typed) !== typed) return file;
    taken.add(typed);
    return { ...file, name: typed };
  });
}

/** A file's bytes, or an error that says why not. */
export async function readHostFile(
  path: string,
  maxBytes: number,
  overLimit = (): Error => tooLarge(path, maxBytes),
): Promise<Uint8Array> {
  const fail = (cause: unknown): never => {
    const reason = systemCodeOf(cause) === 'ENOENT' ? 'there is no such file' : messageOf(cause);
    const message = `Could not read ${JSON.stringify(path)}: ${reason}.`;
    throw new CodewrightError('file-error', message, { cause });
  };

  const status = await stat(path).catch(fail);
  if (status.isDirectory()) fail(new Error('it is a folder; name the files in it'));
  if (status.size > maxBytes) throw overLimit();

  // A pipe or a device gives no size, so reading stops one byte past the limit.
  const reading = status.isFile()
    ? readFile(path)
    : buffer(createReadStream(path, { end: maxBytes }));
  const bytes = await reading.catch(fail);
  if (bytes.length > maxBytes) throw overLimit();
  return bytes;
}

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

/** The error for a file that cannot fit in a kernel, alone or beside those before it. */
export function tooLarge(name: string, maxBytes: number, aside = ''): CodewrightError {
  const limit = `the kernel's ${maxBytes / 2 ** 20} MB of disk`;
  const message = `${JSON.stringify(name)}${aside} is larger than ${limit}. Raise limits.diskMb.`;
  return new CodewrightError('limit-exceeded', message);
}

/** Whether one file could not be read or written, in a kernel that is sound. */
export function isAboutFile(error: unknown): error is CodewrightError {
  return error instanceof CodewrightError && ['file-error', 'limit-exceeded'].includes(error.code);
}

/** For a `catch` that goes on without the one file. Any other failure is thrown again. */
export function skipUnusableFile(error: unknown): undefined {
  if (!isAboutFile(error)) throw error;
}

// `mime` has no type for Python, and takes TypeScript for video.
const SOURCE_TYPES = new Map([
  ['.py', 'text/x-python'],
  ['.ts', 'text/x-typescript'],
  ['.mts', 'text/x-typescript'],
]);

/** A file's media type, going by its name. */
export function mediaTypeOf(name: string): string {
  const source = SOURCE_TYPES.get(extname(name).toLowerCase());
  if (source) return source;
  return (name.includes('.') && mime.getType(name)) || 'application/octet-stream';
}
