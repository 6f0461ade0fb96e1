import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { checkFileName, tooLarge } from '../sandbox/file-transfer.js';
import type { InputFile } from './options.js';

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
    const name = checkFileName(
      typeof file === 'string' ? basename(file).normalize('NFC') : file.name,
    );

    if (loaded.has(name)) {
      const advice = 'Rename one, or pass it as { name, data }.';
      throw new CodewrightError(
        'file-error',
        `Two files are named ${JSON.stringify(name)}. ${advice}`,
      );
    }
    totalBytes += data.length;
    if (totalBytes > maxBytes) throw tooLarge(name, maxBytes);
    loaded.set(name, data);
  }
  return [...loaded].map(([name, data]) => ({ name, data }));
}

/** A file's bytes, or an error that says why not. */
export async function readHostFile(path: string, maxBytes: number): Promise<Uint8Array> {
  try {
    const status = await stat(path);
    if (status.size > maxBytes) throw tooLarge(path, maxBytes);
    if (status.isDirectory()) throw new Error('it is a folder; name the files in it');
    if (!status.isFile() && !status.isFIFO()) throw new Error('it is not a regular file');
    return await readFile(path);
  } catch (cause) {
    if (cause instanceof CodewrightError) throw cause;
    const reason = systemCodeOf(cause) === 'ENOENT' ? 'there is no such file' : messageOf(cause);
    throw new CodewrightError('file-error', `Could not read ${JSON.stringify(path)}: ${reason}.`, {
      cause,
    });
  }
}
