import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { cacheFolder } from '../../../core/cache-folder.js';

const CHECKSUM_BYTES = 4;
const KEPT_IMAGES = 8;

/** Where the image for `key` is kept. The file is a CRC-32, then the image. */
export function imagePath(key: string): string {
  return join(cacheFolder(), 'wasm', `${key}.image`);
}

/** The cached image, unless it is missing or damaged. */
export async function readImage(path: string): Promise<Buffer | undefined> {
  const file = await readFile(path).catch(() => undefined);
  if (!file || file.length <= CHECKSUM_BYTES) return undefined;
  const image = file.subarray(CHECKSUM_BYTES);
  return crc32(image) === file.readUInt32BE(0) ? image : undefined;
}

/** Caches an image if the folder allows. Readers see the whole file or none. */
export async function writeImage(path: string, image: Buffer): Promise<void> {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(image));
  const partial = `${path}.${randomUUID()}.partial`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(partial, [checksum, image]);
    await rename(partial, path);
    await removeOldImages(dirname(path));
  } catch {
    // With no cache, each process makes its own image. That is slower, and works.
    await rm(partial, { force: true }).catch(() => {});
  }
}

async function removeOldImages(folder: string): Promise<void> {
  const paths = (await readdir(folder)).map((name) => join(folder, name));
  const dated = await Promise.all(
    paths.map(async (path) => ({ path, at: (await stat(path)).mtimeMs })),
  );
  for (const { path } of dated.sort((a, b) => b.at - a.at).slice(KEPT_IMAGES)) await rm(path);
}
