import type { FileInfo } from '../kernel/cell-result.js';
import type { Picture } from './history.js';

const MAX_IMAGES = 4;
const MAX_IMAGE_BYTES = 3 * 2 ** 20;
// In base64 this leaves room in an MCP message of 10 MB.
const MAX_TOTAL_BYTES = 6 * 2 ** 20;
const IMAGE_SIGNATURES: Record<string, number[]> = {
  'image/png': [0x89, 0x50, 0x4e, 0x47],
  'image/jpeg': [0xff, 0xd8, 0xff],
  'image/gif': [0x47, 0x49, 0x46, 0x38],
  'image/webp': [0x52, 0x49, 0x46, 0x46],
};

/** The last few of these files that a model could be shown, going by their names and sizes. */
export function likelyPictures<File extends FileInfo>(
  files: readonly File[],
  most = MAX_IMAGES,
): File[] {
  const latest = new Map(files.map((file) => [file.name, file]));
  const fitting = [...latest.values()]
    .filter(({ mediaType, size }) => mediaType in IMAGE_SIGNATURES && size <= MAX_IMAGE_BYTES)
    .slice(-most);
  while (fitting.reduce((sum, { size }) => sum + size, 0) > MAX_TOTAL_BYTES) fitting.shift();
  return fitting;
}

/** A provider refuses the whole request over one file that is not what its name says. */
export function realPictures(files: readonly Picture[]): Picture[] {
  return files
    .filter(({ data, mediaType }) =>
      IMAGE_SIGNATURES[mediaType]?.every((byte, index) => data[index] === byte),
    )
    .map(({ name, data, mediaType }) => ({ name, data, mediaType }));
}
