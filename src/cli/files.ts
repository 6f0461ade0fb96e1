/** Reads the code and text that a command is given, and saves the files that the code makes. */

import { access, constants, lstat, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import { decodeText } from '../core/decode-text.js';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { inHome } from '../core/paths.js';
import { formatBytes } from '../core/text.js';
import type { FileInfo } from '../kernel/cell-result.js';
import { type OutputFile, readHostFile } from '../kernel/files.js';
import { Exit, UsageError } from './exit.js';
import type { SandboxFlags } from './flags.js';
import { say } from './terminal/print-result.js';

const MAX_BYTES = 4 * 1024 * 1024;
// PEP 263: a comment on one of the first two lines.
const CODING_LINE = /^(?:[^\r\n]*(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)/;

/** The text of a file, or of stdin for `-`, in whichever encoding it is marked with. */
export async function readSourceText(path: string, { isPython = false } = {}): Promise<string> {
  const name = path === '-' ? 'The input' : path;
  const bytes =
    path === '-' ? await readStdin() : await readHostFile(path, MAX_BYTES, () => tooLong(name));
  if (!isPython) return decodeText(bytes, name);

  const advice = 'Save it as UTF-8, or name its encoding on its first line: # coding: cp1252';
  return decodeText(bytes, name, { unmarked: declaredEncoding(bytes), advice });
}

function declaredEncoding(bytes: Uint8Array): string {
  const start = Buffer.from(bytes).toString('latin1', 0, 1000);
  const declared = CODING_LINE.exec(start)?.[1]?.toLowerCase() ?? 'utf-8';
  return declared
    .replace(/^latin[-_]/, 'latin')
    .replace(/^utf[-_]8.*/, 'utf-8')
    .replace(/^iso_/, 'iso-');
}

async function readStdin(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_BYTES) throw tooLong('The input');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function tooLong(name: string): CodewrightError {
  const message = `${name} is over ${MAX_BYTES / 2 ** 20} MB. Pass large data with --file.`;
  return new CodewrightError('limit-exceeded', message);
}

/** A file that the code made, with where it was saved or why it was not. */
export type SavedFile = FileInfo & ({ path: string } | { error: string });

// What would act as a separator, or cannot be in a name, on some system.
const UNSAFE_IN_NAME = process.platform === 'win32' ? /[\p{Cc}\\:*?"<>|]|[. ]+$/gu : /\p{Cc}/gu;

/** Makes sure that `--out` can be written to, before any work is done. */
export async function checkOutFolder(folder: string | undefined): Promise<void> {
  if (folder === undefined) return;
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (cause) {
    const message = `--out needs a folder that can be written to: ${messageOf(cause)}.`;
    throw new UsageError(message, { cause });
  }
}

/** Saves files under `out`, or else in the data folder. No file that is there is ever replaced. */
export async function saveFiles(
  files: OutputFile[],
  { out, workDir, container }: SandboxFlags,
  runId: string,
): Promise<SavedFile[]> {
  // Files in a working folder of the user's are found to be there already.
  const folder =
    out ?? (container ? undefined : workDir) ?? inHome('files', runId.replace(/[^\w-]/g, '_'));
  const saved: SavedFile[] = [];

  for (const { data, ...file } of files) {
    try {
      const path = await saveFile(folder, file.name, data);
      say(`Saved ${path} (${formatBytes(file.size)})`);
      saved.push({ ...file, path });
    } catch (error) {
      say(`Could not save ${file.name}: ${messageOf(error)}`);
      saved.push({ ...file, error: messageOf(error) });
    }
  }
  return saved;
}

/** The exit status of work that went well, unless one of its files could not be saved. */
export function statusOfSaving(files: SavedFile[]): number {
  return files.every((file) => 'path' in file) ? Exit.done : Exit.failed;
}

async function saveFile(root: string, name: string, data: Uint8Array): Promise<string> {
  const parts = name.split('/').map((part) => part.replace(UNSAFE_IN_NAME, '_'));
  const { name: stem, ext } = parse(parts.pop() ?? '');
  let folder = root;
  await mkdir(folder, { recursive: true });
  for (const part of parts) {
    folder = join(folder, part);
    await mkdir(folder, { recursive: true });
    if ((await lstat(folder)).isSymbolicLink()) {
      throw new Error(`${folder} is a link to another folder`);
    }
  }

  for (let count = 1; ; count += 1) {
    const path = join(folder, count === 1 ? `${stem}${ext}` : `${stem} (${count})${ext}`);
    try {
      await writeFile(path, data, { flag: 'wx' });
      return path;
    } catch (error) {
      if (systemCodeOf(error) !== 'EEXIST') throw error;
      if (await holds(path, data)) return path;
    }
  }
}

async function holds(path: string, data: Uint8Array): Promise<boolean> {
  const status = await lstat(path);
  return status.isFile() && status.size === data.length && (await readFile(path)).equals(data);
}
