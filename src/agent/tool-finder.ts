import type MiniSearch from 'minisearch';
import { toIdentifier } from '../tools/python-syntax.js';
import type { AnyTool } from '../tools/python-tool.js';
import { groupOf } from '../tools/tool-groups.js';

const MAX_QUERY_CHARS = 500;

/** Gives a function that finds tools, the best first: by their names, or else by words. */
export function toolFinder(tools: readonly AnyTool[]): (query: string) => Promise<AnyTool[]> {
  const byName = new Map(tools.map((tool) => [toIdentifier(tool.name), tool]));
  let index: Promise<MiniSearch> | undefined;

  return async (given) => {
    const query = given.slice(0, MAX_QUERY_CHARS);
    const words = [...new Set(query.split(/[\s,]+/).map(toIdentifier))];
    index ??= indexOf(byName);
    const names = words.every((word) => byName.has(word))
      ? words
      : (await index).search(query).map(({ id }) => String(id));
    return names.flatMap((name) => byName.get(name) ?? []);
  };
}

async function indexOf(tools: ReadonlyMap<string, AnyTool>): Promise<MiniSearch> {
  const { default: MiniSearch } = await import('minisearch');
  const isLong = (term: string) => term.length > 3;
  const index = new MiniSearch({
    fields: ['id', 'group', 'description'],
    tokenize: (text) => text.split(/[^\p{L}\p{N}]+|(?<=\p{Ll})(?=\p{Lu})/u),
    searchOptions: { boost: { id: 3 }, prefix: isLong, fuzzy: (term) => isLong(term) && 0.2 },
  });
  for (const [id, tool] of tools) {
    index.add({ id, group: groupOf(tool), description: tool.description });
  }
  return index;
}
