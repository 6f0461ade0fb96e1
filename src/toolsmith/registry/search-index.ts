import MiniSearch from 'minisearch';

/** What can be found. */
export interface Searchable {
  name: string;
  version: number;
  description: string;
  tags: string[];
}

interface Built {
  index: MiniSearch<Searchable>;
  names: string[];
  versions: Record<string, number>;
  changedAtMs: number;
  atMs: number;
}

// Git may change files without changing the top folder, so an index is not trusted for long.
const MAX_AGE_MS = 30_000;
// File times are coarse: a change this close to a reading may have left the time as it was.
const RACY_MS = 20;
const MAX_QUERY_CHARS = 500;
const STOP_WORDS = new Set(
  'a an and are as at be by for from in into is it its of on or that the this to tool with'.split(
    ' ',
  ),
);

/** Finds tools by words, and reads the registry again only when that has changed. */
export class SearchIndex {
  readonly #source: { changedAtMs(): number; readAll(): Searchable[] };
  #built: Built | undefined;

  constructor(source: { changedAtMs(): number; readAll(): Searchable[] }) {
    this.#source = source;
  }

  /** Of all the tools. */
  get names(): string[] {
    return this.#current().names;
  }

  /** Their versions, by name. */
  get versions(): Record<string, number> {
    return this.#current().versions;
  }

  /** Names, the best match first. */
  search(query: string): string[] {
    const options = { prefix: (term: string) => term.length > 3, boost: { name: 3, tags: 2 } };
    return this.#current()
      .index.search(query.slice(0, MAX_QUERY_CHARS), options)
      .map(({ id }) => String(id));
  }

  #current() {
    const [changedAtMs, atMs] = [this.#source.changedAtMs(), Date.now()];
    const built = this.#built;
    const isFresh = built?.changedAtMs === changedAtMs && built.atMs - changedAtMs > RACY_MS;
    if (isFresh && atMs - built.atMs < MAX_AGE_MS) return built;

    const index = new MiniSearch<Searchable>({
      idField: 'name',
      fields: ['name', 'description', 'tags'],
      tokenize: (text) => text.split(/[^\p{L}\p{N}]+/u),
      processTerm: stemOf,
    });
    const tools = this.#source.readAll();
    index.addAll(tools);
    const versions = Object.fromEntries(tools.map(({ name, version }) => [name, version]));
    this.#built = { index, names: tools.map(({ name }) => name), versions, changedAtMs, atMs };
    return this.#built;
  }
}

/** Enough for `converts` and `converting` to find `convert`. */
function stemOf(word: string): string | null {
  const plain = word.toLowerCase();
  return STOP_WORDS.has(plain) ? null : plain.replace(/(?<=\p{L}{3})(ing|ed|es|s|e)$/u, '');
}
