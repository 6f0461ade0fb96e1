import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { CLEAR_LINE } from '../../core/progress-printer.js';
import { printable } from '../../core/terminal-text.js';
import type { Tool } from '../../tools/tool.js';

/** stdout is for the result, so what a tool or a phase logs goes beside the progress, as text. */
export function sendConsoleToStderr(): void {
  const { stderr } = process;
  // A spinner may be on the line.
  const clear = stderr.isTTY && process.env.TERM !== 'dumb' ? CLEAR_LINE : '';
  const escaping = new Writable({
    write(chunk, _encoding, done) {
      stderr.write(clear + printable(String(chunk)));
      done();
    },
  });
  globalThis.console = new Console(escaping);
}

/** The tools of the modules that `--tools` names. They run on the host, unconfined. */
export async function loadTools(paths: string[] = []): Promise<Tool[]> {
  if (paths.length === 0) return [];
  sendConsoleToStderr();
  const { loadToolModule } = await import('../../config/tool-modules.js');

  const tools: Tool[] = [];
  for (const path of paths) tools.push(...(await loadToolModule(path)));
  return [...new Set(tools)];
}
