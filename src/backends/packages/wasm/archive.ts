import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import yauzl, { type Entry, type ZipFile } from 'yauzl';
import { messageOf, systemCodeOf } from '../../../core/errors.js';
import { formatBytes } from '../../../core/text.js';
import { type Metadata, parseMetadata } from '../installed.js';

const MAX_ENTRIES = 100_000;
const MAX_UNPACKED_BYTES = 2_000_000_000;
const MAX_METADATA_BYTES = 16_000_000;

/** Reads the METADATA of a wheel. Any other archive, such as a shared library's, has none. */
export async function readMetadata(path: string): Promise<Metadata> {
  if (!path.endsWith('.whl')) return parseMetadata('');
  return withArchive(path, async (zip, files) => {
    const entry = files.find(({ fileName }) => /^[^/]+\.dist-info\/METADATA$/.test(fileName));
    if (!entry) throw new Error('it has no METADATA');
    if (entry.uncompressedSize > MAX_METADATA_BYTES) throw new Error('its METADATA is too long');
    return parseMetadata(await text(await zip.openReadStreamPromise(entry)));
  });
}

/** Unpacks a wheel or a zip file. It makes only folders and plain files, all inside `folder`. */
export function unpack(path: string, folder: string, signal: AbortSignal): Promise<void> {
  return withArchive(path, async (zip, files) => {
    for (const entry of files) {
      const name = path.endsWith('.whl') ? installedName(entry.fileName) : entry.fileName;
      if (name === undefined) continue;

      const target = join(folder, name);
      await mkdir(dirname(target), { recursive: true });
      await pipeline(await zip.openReadStreamPromise(entry), createWriteStream(target), { signal });
    }
  });
}

/** Of a wheel's `.data` folder, the libraries join the rest. Scripts and headers are of no use. */
function installedName(fileName: string): string | undefined {
  const [, scheme, rest] = /^[^/]+\.data\/([^/]+)\/(.+)$/s.exec(fileName) ?? [];
  if (scheme === undefined) return fileName;
  return scheme === 'purelib' || scheme === 'platlib' ? rest : undefined;
}

/** yauzl refuses absolute names, names with `..`, and entries longer than they claim to be. */
async function withArchive<Result>(
  path: string,
  use: (zip: ZipFile, files: Entry[]) => Promise<Result>,
): Promise<Result> {
  let zip: ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(path, { autoClose: false, validateEntrySizes: true });
    if (zip.entryCount > MAX_ENTRIES) throw new Error(`it has over ${MAX_ENTRIES} entries`);

    const files: Entry[] = [];
    for await (const entry of zip.eachEntry()) if (!entry.fileName.endsWith('/')) files.push(entry);
    if (files.reduce((sum, file) => sum + file.uncompressedSize, 0) > MAX_UNPACKED_BYTES) {
      throw new Error(`it holds over ${formatBytes(MAX_UNPACKED_BYTES)}`);
    }
    return await use(zip, files);
  } catch (cause) {
    // The disk's own troubles are reported as such further up.
    if (systemCodeOf(cause) === 'ENOSPC' || systemCodeOf(cause) === 'EDQUOT') throw cause;
    throw new Error(`${basename(path)} can't be unpacked: ${messageOf(cause)}.`, { cause });
  } finally {
    zip?.close();
  }
}
