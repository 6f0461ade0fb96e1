import { type AnyTool, declarationOf, isPythonTool } from '../tools/python-tool.js';
import type { Tool } from '../tools/tool.js';
import { foldedAmong } from '../tools/tool-groups.js';
import { openToolbox } from '../tools/toolbox.js';
import type { Dialect } from './dialects/dialect.js';
import { toolFinder } from './tool-finder.js';

/** Not `search_tools`: that is a registry's, and finds functions that are not yet defined. */
export const LOOK_UP = 'look_up_tools';

/** Who reads what is found. */
interface Reader {
  dialect(): Dialect | Promise<Dialect>;
  maxObservationChars: number;
}

const MAX_DECLARED = 5;
const MAX_NAMED = 10;
// The rest is for escapes, should the result be shown by its `repr`.
const SHARE_OF_OBSERVATION = 0.9;

/** A `look_up_tools` for those of `tools` that a prompt only names, if there are any. */
export function lookUpFor(tools: readonly AnyTool[], reader: Reader): Tool[] {
  const folded = foldedAmong(tools);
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
    return [...best.slice(0, count), ...more].join('\n\n');
  };
  const texts = best.map((_, index) => textWith(index + 1));
  const maxChars = reader.maxObservationChars * SHARE_OF_OBSERVATION;
  return texts.findLast(({ length }) => length <= maxChars) ?? textWith(1);
}

async function declare(tool: AnyTool, dialect: Dialect): Promise<string> {
  if (isPythonTool(tool)) return declarationOf(tool);
  return dialect.declareTools(await openToolbox([tool]))[0]?.source ?? '';
}
