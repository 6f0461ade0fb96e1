/** Saved tools that call saved tools. A call goes to the active version. */
import { CodewrightError } from '../../core/errors.js';
import { definitionOf, type PythonTool } from '../../tools/tool.js';
import type { ToolSummary } from './catalogue.js';

/** A tool, with only the names of the saved tools that it `calls`. */
export interface LoneTool extends Omit<PythonTool, 'needs'> {
  calls: string[];
}

/**
 * The tool with all that it reaches, and with their host tools and packages as its own. Each of its
 * `needs` comes after those that it calls. Throws if one cannot be found, or calls go in a circle.
 */
export function withNeeds(root: LoneTool, find: (name: string) => LoneTool): PythonTool {
  const reached = new Map<string, LoneTool>();
  const visit = (caller: LoneTool, path: string[]) => {
    for (const name of caller.calls.filter((each) => !reached.has(each))) {
      if (path.includes(name)) {
        const circle = [...path.slice(path.indexOf(name)), name].join(' calls ');
        throw new CodewrightError(
          'invalid-tool',
          `Saved tools may not call each other in a circle: ${circle}.`,
        );
      }
      const needed = find(name);
      visit(needed, [...path, name]);
      reached.set(name, needed);
    }
  };
  visit(root, [root.name]);

  const { calls: _, ...tool } = root;
  const all = [root, ...reached.values()];
  return {
    ...tool,
    needs: [...reached.values()].map(definitionOf),
    uses: [...new Set(all.flatMap(({ uses }) => uses))],
    packages: [...new Set(all.flatMap(({ packages = [] }) => packages))],
  };
}

/** The names of those that call a tool, themselves or through others. */
export function dependantsOf(name: string, tools: readonly ToolSummary[]): string[] {
  const found = new Set([name]);
  for (const called of found) {
    for (const each of tools) if (each.needs.includes(called)) found.add(each.name);
  }
  return [...found].slice(1);
}
