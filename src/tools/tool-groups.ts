/** Tools that come in bulk, as an MCP server's do, and which of them a prompt only names. */
import type { AnyTool } from './python-tool.js';

/** Up to this many tools from groups are all shown in full. */
const MAX_SHOWN = 20;

// FORWARD: write `{ ...tool, group }`.
export function inGroup<Given extends AnyTool>(group: string, tool: Given): Given {
  return { ...tool, group };
}

// FORWARD: read `tool.group`.
export function groupOf(tool: AnyTool): string | undefined {
  return tool.group;
}

/** Those whose signatures are left out of a prompt: none, or all that belong to groups. */
export function foldedAmong(tools: readonly AnyTool[]): AnyTool[] {
  const grouped = tools.filter((tool) => tool.group !== undefined);
  return grouped.length > MAX_SHOWN ? grouped : [];
}
