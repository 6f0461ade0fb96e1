import type { Tool } from '../../tools/tool.js';
import { sendConsoleToStderr } from '../terminal/redirect-console.js';

/** The tools of the modules that `--tools` names. They run on the host, unconfined. */
export async function loadTools(paths: string[] = []): Promise<Tool[]> {
  if (paths.length === 0) return [];
  sendConsoleToStderr();
  const { loadToolModule } = await import('../../config/tool-modules.js');

  const tools: Tool[] = [];
  for (const path of paths) tools.push(...(await loadToolModule(path)));
  return [...new Set(tools)];
}
