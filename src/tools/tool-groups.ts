/** Tools that come in bulk, as an MCP server's do, and which of them a prompt only names. */
import type { AnyTool } from './python-tool.js';

const GROUP = Symbol.for('codewright.toolGroup');

/** Up to this many tools from groups are all shown in full. */
const MAX_SHOWN = 20;

/** A copy of a tool that belongs to the group of this name. Copies of that do too. */
export function inGroup<Given extends AnyTool>(group: string, tool: Given): Given {
  return { ...tool, [GROUP]: group };
}

/** Undefined for a tool that was given singly. */
export function groupOf(tool: AnyTool): string | undefined {
  return Reflect.get(tool, GROUP);
}

/** Those whose signatures are left out of a prompt: none, or all that belong to groups. */
export function foldedAmong(tools: readonly AnyTool[]): AnyTool[] {
  const grouped = tools.filter((tool) => groupOf(tool) !== undefined);
  return grouped.length > MAX_SHOWN ? grouped : [];
}
