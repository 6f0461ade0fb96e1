/** What suits the code that will read the file. */
export interface PreviewOptions {
  hasPandas: boolean;
  /** Which lines of Python to offer. `restricted` ones need no `open`. Default: all. */
  python?: 'all' | 'restricted' | 'none';
  /** Rewrites a JSON shape, which has Python's type names. */
  respell?(shape: string): string;
}

/** Those with their defaults, and the room that there is. */
export type Style = Required<PreviewOptions> & { maxChars: number };
