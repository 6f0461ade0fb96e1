/** Shows what code does as it runs, where there is no agent. */
import { printable, truncate } from '../../core/text.js';
import type { CellResult } from '../../kernel/cell-result.js';
import type { Output } from '../../kernel/cell-run.js';
import type { CellOptions } from '../../kernel/kernel.js';
import { toLiteral } from '../../tools/syntax.js';
import type { SandboxFlags } from '../flags.js';
import { say } from './print-result.js';

const MAX_PROFILED_LINES = 10;
const MAX_SOURCE_CHARS = 70;

/** Prints output unless there is `--json`, and tool calls if there is `--verbose`. */
export function listenersFor({ json, verbose }: SandboxFlags, output: OutputWriter): CellOptions {
  const note = (text: string) => verbose && say(text);
  return {
    onOutput: json ? undefined : output.write,
    onToolCall: ({ tool, input }) => note(`→ ${tool} ${toLiteral(input)}`),
    onToolResult: (result) =>
      note(`← ${result.tool} ${'error' in result ? result.error : toLiteral(result.output)}`),
  };
}

/** Passes a cell's output on to the command's own streams, made safe for a terminal. */
export class OutputWriter {
  /** A carriage return is harmless before a newline, which may be in the next piece. */
  readonly #held = { stdout: '', stderr: '' };

  readonly write = ({ stream, text }: Output): void => {
    const whole = this.#held[stream] + text;
    this.#held[stream] = whole.endsWith('\r') ? '\r' : '';
    process[stream].write(printable(whole.replace(/\r$/, '')));
  };

  end(): void {
    for (const stream of ['stdout', 'stderr'] as const) {
      process[stream].write(printable(this.#held[stream]));
      this.#held[stream] = '';
    }
  }
}

/** The dearest lines. `--json` has all of them. */
export function printProfile({ profile }: CellResult, code: string): void {
  if (!profile) return;
  const lines = code.split(/\r\n?|\n/);
  const totalMs = profile.lines.reduce((sum, { timeMs }) => sum + timeMs, 0);
  const rows = profile.lines.slice(0, MAX_PROFILED_LINES).map(({ line, timeMs }) => {
    const figures = [line, timeMs.toFixed(1), `${Math.round((100 * timeMs) / (totalMs || 1))}%`];
    const source = truncate(lines[line - 1]?.trim() ?? '', MAX_SOURCE_CHARS);
    return `${figures.map((figure) => String(figure).padStart(9)).join('')}  ${source}`;
  });
  say(
    ['     line       ms    share', ...rows, `Peak memory: ${profile.peakMemoryMb} MB`].join('\n'),
  );
}
