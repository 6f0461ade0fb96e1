import { randomUUID } from 'node:crypto';
import { loadFiles } from '../agent/input-files.js';
import { printable } from '../core/terminal-text.js';
import type { CellResult } from '../sandbox/cell-result.js';
import type { CellOptions } from '../sandbox/kernel.js';
import { createSandbox } from '../sandbox/sandbox.js';
import { toLiteral } from '../tools/python-syntax.js';
import { Exit, interruptible, UsageError } from './exit.js';
import { type SandboxFlags, sandboxOptionsOf } from './flags.js';
import { loadTools } from './load-tools.js';
import { OutputWriter } from './output-writer.js';
import { printAnswer, printJson } from './print-result.js';
import { checkOutFolder, saveFiles } from './save-files.js';
import { readSourceText } from './source-text.js';

/** `codewright exec`. Like `python`, it exits with the code's own status. */
export async function exec(script: string | undefined, flags: SandboxFlags): Promise<number> {
  if (script === undefined && process.stdin.isTTY) {
    throw new UsageError(
      'Name a file of Python, or pipe code in: echo "print(1)" | codewright exec',
    );
  }
  const code = await readSourceText(script ?? '-');
  const tools = await loadTools(flags.tools);
  await checkOutFolder(flags.out);

  const sandbox = await interruptible((signal) =>
    createSandbox({ ...sandboxOptionsOf(flags), signal }),
  );
  return interruptible(async (signal) => {
    const inputs = await loadFiles(flags.file ?? [], sandbox.limits.diskMb * 2 ** 20);
    const kernel = await sandbox.open({ tools, signal });
    for (const { name, data } of inputs) await kernel.writeFile(name, data);

    const output = new OutputWriter();
    const result = await kernel.run(code, { signal, ...listenersFor(flags, output) });
    output.end();
    signal.throwIfAborted();

    const made = await Promise.all(
      result.files.map(async (file) => ({ ...file, data: await kernel.readFile(file.name) })),
    );
    const files = await saveFiles(made, flags, randomUUID());
    if (flags.json) printJson({ ...result, files });
    else printOutcome(result);

    if (result.exitCode === 0)
      return files.every((file) => 'path' in file) ? Exit.done : Exit.failed;
    // A status keeps only its low byte, which must not make a failure look like success.
    return result.exitCode & 0xff || Exit.failed;
  }).finally(() => sandbox.close());
}

function listenersFor({ json, verbose }: SandboxFlags, output: OutputWriter): CellOptions {
  const note = (text: string) => verbose && process.stderr.write(`${printable(text)}\n`);
  return {
    onOutput: json ? undefined : output.write,
    onToolCall: ({ tool, input }) => note(`→ ${tool} ${toLiteral(input)}`),
    onToolResult: (result) =>
      note(`← ${result.tool} ${'error' in result ? result.error : toLiteral(result.output)}`),
  };
}

function printOutcome({ answer, value, error, truncated }: CellResult): void {
  if (answer) printAnswer(answer.value);
  // As with `python`, stdout holds only what the code printed.
  if (value !== undefined && process.stderr.isTTY) process.stderr.write(`=> ${printable(value)}\n`);

  if (truncated) process.stderr.write('Output past 1 MiB was cut. Write it to a file instead.\n');
  if (error) process.stderr.write(printable(error.traceback));
}
