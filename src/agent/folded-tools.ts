/** What a prompt says of tools that are too many to show in full. */
import { truncate } from '../core/text.js';
import type { AnyTool, PythonTool } from '../tools/python-tool.js';
import { foldedAmong, groupOf } from '../tools/tool-groups.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Dialect } from './dialects/dialect.js';
import { LOOK_UP } from './look-up-tools.js';

interface Tools {
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
}

const MAX_NAMES = 300;
const MAX_GROUP_CHARS = 60;

/** The tools to show in full, and the rest. */
export function foldTools({ toolbox, pythonTools }: Tools): Tools & { folded: AnyTool[] } {
  const all = [...[...toolbox.values()].map(({ tool }) => tool), ...pythonTools];
  const folded = new Set(foldedAmong(all));
  return {
    toolbox: new Map([...toolbox].filter(([, { tool }]) => !folded.has(tool))),
    pythonTools: pythonTools.filter((tool) => !folded.has(tool)),
    folded: [...folded],
  };
}

/** Their names, a line for each group. Empty if there are none. */
export function listFolded(folded: readonly AnyTool[], dialect: Dialect): string {
  if (folded.length === 0) return '';
  const groups = new Map<string, string[]>();
  for (const tool of folded) {
    const group = groupOf(tool) ?? '';
    const names = groups.get(group) ?? [];
    names.push(dialect.toToolName(tool.name));
    groups.set(group, names);
  }

  const share = folded.length > MAX_NAMES ? Math.ceil(MAX_NAMES / groups.size) : MAX_NAMES;
  const lines = [...groups].map(([group, names]) => {
    const more = names.length > share ? `, and ${names.length - share} more` : '';
    return `- ${truncate(group, MAX_GROUP_CHARS)}: ${names.slice(0, share).join(', ')}${more}`;
  });
  const heading = `These are defined too. Before you first call one, ${dialect.printVerb} what ${LOOK_UP} gives for it.`;
  return [heading, ...lines].join('\n');
}
