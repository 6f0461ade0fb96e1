import mime from 'mime';

/** A file's media type, going by its name. */
export function mediaTypeOf(name: string): string {
  if (name.endsWith('.py')) return 'text/x-python';
  return (name.includes('.') && mime.getType(name)) || 'application/octet-stream';
}
