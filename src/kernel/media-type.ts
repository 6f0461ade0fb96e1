import { extname } from 'node:path';
import mime from 'mime';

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
