/** Files that are slow to make, and can always be made again. Each is a CRC-32, then its content. */
import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';

const CHECKSUM_BYTES = 4;
const KEPT_FILES = 8;

/** The file's content, unless it is missing or damaged. */
export async function readCached(path: string): Promise<Buffer | undefined> {
  const file = await readFile(path).catch(() => undefined);
  if (!file || file.length <= CHECKSUM_BYTES) return undefined;
  const content = file.subarray(CHECKSUM_BYTES);
  return crc32(content) === file.readUInt32BE(0) ? content : undefined;
}

/** Writes a file if its folder allows, and drops the oldest there. Readers see all of it or none. */
export async function writeCached(path: string, content: Buffer): Promise<void> {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(content));
  const partial = `${path}.${randomUUID()}.partial`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(partial, [checksum, content]);
    await rename(partial, path);
    await removeOldFiles(dirname(path));
  } catch {
    // With no cache, each process makes its own. That is slower, and works.
    await rm(partial, { force: true }).catch(() => {});
  }
}

async function removeOldFiles(folder: string): Promise<void> {
  const paths = (await readdir(folder)).map((name) => join(folder, name));
  const dated = await Promise.all(
    paths.map(async (path) => ({ path, at: (await stat(path)).mtimeMs })),
  );
  for (const { path } of dated.sort((a, b) => b.at - a.at).slice(KEPT_FILES)) await rm(path);
}
