// FORWARD: write `{ ...tool, group }`, and delete this file.
import type { AnyTool } from './tool.js';

export function inGroup<Given extends AnyTool>(group: string, tool: Given): Given {
  return { ...tool, group };
}
