import { access, constants, lstat, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import { messageOf, systemCodeOf } from '../../core/errors.js';
import { inHome } from '../../core/paths.js';
import { formatBytes, printable } from '../../core/text.js';
import type { FileInfo } from '../../kernel/cell-result.js';
import type { OutputFile } from '../../kernel/kernel-files.js';
import { UsageError } from '../exit.js';
import type { SandboxFlags } from '../flags.js';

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
    throw new UsageError(`--out needs a folder that can be written to: ${messageOf(cause)}.`, {
      cause,
    });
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
      process.stderr.write(`Saved ${printable(path)} (${formatBytes(file.size)})\n`);
      saved.push({ ...file, path });
    } catch (error) {
      process.stderr.write(`${printable(`Could not save ${file.name}: ${messageOf(error)}`)}\n`);
      saved.push({ ...file, error: messageOf(error) });
    }
  }
  return saved;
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
