/** The fields of a distribution's METADATA file that installing needs. */
export interface Metadata {
  name: string | undefined;
  version: string | undefined;
  requiresPython: string | undefined;
  requiresDist: string[];
}

/** Reads core metadata: email-style headers, up to the blank line where the description starts. */
export function parseMetadata(text: string): Metadata {
  const [head = ''] = text.split(/\r?\n\r?\n/, 1);
  const lines = head.replace(/\r?\n[ \t]/g, ' ').split(/\r?\n/);
  const field = (name: string) =>
    lines
      .filter((line) => line.toLowerCase().startsWith(`${name}:`))
      .map((line) => line.slice(name.length + 1).trim());

  return {
    name: field('name')[0],
    version: field('version')[0],
    requiresPython: field('requires-python')[0],
    requiresDist: field('requires-dist'),
  };
}
