/**
 * Tools that are too many to show in full are folded: the prompt only names them, and the code
 * asks `look_up_tools` for their signatures.
 */
import type MiniSearch from 'minisearch';
import { clip, truncate } from '../core/text.js';
import { toPythonName } from '../tools/syntax.js';
import { type AnyTool, declarationOf, isPythonTool, type Tool } from '../tools/tool.js';
import { openToolbox, pythonNameOf } from '../tools/toolbox.js';
import type { Dialect } from './dialects.js';

/** Not `search_tools`: that is a registry's, and finds functions that are not yet defined. */
export const LOOK_UP = 'look_up_tools';

/** Who reads what is found. */
interface Reader {
  dialect(): Dialect | Promise<Dialect>;
  maxObservationChars: number;
  /** The prompt folds tools however few they are, and has no room for their instructions. */
  foldsAll?: boolean;
}

/** Up to this many tools from groups are all shown in full. */
const MAX_UNFOLDED = 20;
const MAX_NAMES_IN_PROMPT = 300;
const MAX_GROUP_CHARS = 60;
const MAX_INSTRUCTIONS_CHARS = 8000;
const MAX_QUERY_CHARS = 500;
const MAX_DECLARED = 5;
const MAX_NAMED = 10;
// The rest is for escapes, should the result be shown by its `repr`.
const SHARE_OF_OBSERVATION = 0.9;

/** The tools to fold: none, or all that belong to groups. */
export function foldedAmong(tools: readonly AnyTool[], foldsAll = false): AnyTool[] {
  const grouped = tools.filter(({ group }) => group !== undefined);
  return foldsAll || grouped.length > MAX_UNFOLDED ? grouped : [];
}

/** The tools' `instructions`, each once. Empty if there are none. */
export function describeInstructions(tools: readonly AnyTool[]): string {
  const notes = tools.flatMap((tool) => {
    const text = !isPythonTool(tool) && tool.instructions?.trim();
    const source = tool.group ? ` of ${truncate(tool.group, MAX_GROUP_CHARS)}` : '';
    return text ? `On the functions${source}:\n${clip(text, MAX_INSTRUCTIONS_CHARS)}` : [];
  });
  return [...new Set(notes)].join('\n\n');
}

/** The names of folded tools, a line for each group. Empty if there are none. */
export function listFolded(folded: readonly AnyTool[], dialect: Dialect): string {
  if (folded.length === 0) return '';
  const groups = new Map<string, string[]>();
  for (const tool of folded) {
    const { group = '', name } = tool;
    const names = groups.get(group) ?? [];
    names.push(isPythonTool(tool) ? name : dialect.toToolName(name));
    groups.set(group, names);
  }

  const share =
    folded.length > MAX_NAMES_IN_PROMPT
      ? Math.ceil(MAX_NAMES_IN_PROMPT / groups.size)
      : folded.length;
  const lines = [...groups].map(([group, names]) => {
    const more = names.length > share ? `, and ${names.length - share} more` : '';
    return `- ${truncate(group, MAX_GROUP_CHARS)}: ${names.slice(0, share).join(', ')}${more}`;
  });
  const heading = `These are defined too. Before you first call one, ${dialect.printVerb} what ${LOOK_UP} gives for it.`;
  return [heading, ...lines].join('\n');
}

/** A `look_up_tools` for those of `tools` that a prompt only names, if there are any. */
export function lookUpFor(tools: readonly AnyTool[], reader: Reader): Tool[] {
  const folded = foldedAmong(tools, reader.foldsAll);
  if (folded.length === 0) return [];
  const find = toolFinder(folded);

  const lookUp: Tool<{ query: string }> = {
    name: LOOK_UP,
    description: 'Gives the signatures and docs of the functions that are only named below.',
    input: {
      type: 'object',
      properties: {
        query: { type: 'string', description: 'Their names, or a few words on what you need.' },
      },
      required: ['query'],
    },
    output: { type: 'string' },

    async execute({ query }) {
      const found = await find(query);
      return found.length > 0 ? describe(found, reader) : 'Nothing matches. Try other words.';
    },
  };
  return [lookUp];
}

/** As many declarations as the model will be shown uncut, and the names of the next best. */
async function describe(found: AnyTool[], reader: Reader): Promise<string> {
  const dialect = await reader.dialect();
  const best = await Promise.all(
    found.slice(0, MAX_DECLARED).map((tool) => declare(tool, dialect)),
  );

  const textWith = (count: number) => {
    const others = found
      .slice(count, count + MAX_NAMED)
      .map(({ name }) => dialect.toToolName(name));
    const more = others.length > 0 ? [`Also matching: ${others.join(', ')}`] : [];
    const notes = (reader.foldsAll && describeInstructions(found.slice(0, count))) || [];
    return [best.slice(0, count), notes, more].flat().join('\n\n');
  };
  const texts = best.map((_, index) => textWith(index + 1));
  const maxChars = reader.maxObservationChars * SHARE_OF_OBSERVATION;
  return texts.findLast(({ length }) => length <= maxChars) ?? textWith(1);
}

async function declare(tool: AnyTool, dialect: Dialect): Promise<string> {
  if (isPythonTool(tool)) return declarationOf(tool);
  return dialect.declareTools(await openToolbox([tool]))[0]?.source ?? '';
}

/** Gives a function that finds tools, the best first: by their names, or else by words. */
export function toolFinder(tools: readonly AnyTool[]): (query: string) => Promise<AnyTool[]> {
  const byName = new Map(tools.map((tool) => [pythonNameOf(tool), tool]));
  let index: Promise<MiniSearch> | undefined;

  return async (given) => {
    const query = given.slice(0, MAX_QUERY_CHARS);
    const words = [...new Set(query.split(/[\s,]+/).map(toPythonName))];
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
    index.add({ id, group: tool.group, description: tool.description });
  }
  return index;
}
