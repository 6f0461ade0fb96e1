import { randomUUID } from 'node:crypto';
import { extname } from 'node:path';
import { type BlocksResult, executeWith } from '../code/execute-blocks.js';
import { type Block, runBlock } from '../code/run-block.js';
import { CodewrightError } from '../core/errors.js';
import { normaliseLanguage } from '../core/language.js';
import { printable } from '../core/text.js';
import type { CellResult } from '../kernel/cell-result.js';
import { beside, reviewChanges } from './changes.js';
import { Exit, failedWith, interruptible, UsageError } from './exit.js';
import { readSourceText, saveFiles, statusOfSaving } from './files.js';
import type { SandboxFlags } from './flags.js';
import type { Session } from './session.js';
import { loadSettings } from './settings.js';
import { listenersFor, OutputWriter, printProfile } from './terminal/cell-output.js';
import { describeLeftOut, printAnswer, printJson, say } from './terminal/print-result.js';

/** The flags of `codewright exec`. */
interface ExecFlags extends SandboxFlags {
  language?: string;
  retries?: number;
  profile?: boolean;
  param?: string[];
}

const MARKDOWN = /^(md|markdown|mdx|qmd|rmd)$/i;

/** `codewright exec`. Like `python`, it exits with the code's own status. */
export async function exec(
  { screen }: Session,
  path: string | undefined,
  flags: ExecFlags,
): Promise<number> {
  if (path === undefined && process.stdin.isTTY) {
    throw new UsageError(
      'Name a script or a Markdown file, or pipe code in: echo "print(1)" | codewright exec',
    );
  }
  if (/^ipynb$/i.test(flags.language ?? extname(path ?? '').slice(1))) {
    return (await import('./exec-notebook.js')).execNotebook(screen, path ?? '-', flags);
  }
  if (flags.param) throw new UsageError('--param is for a notebook. Give a script --env.');
  const { isDocument, blocks } = await readBlocks(path ?? '-', flags.language);
  const { sandbox, tools } = await loadSettings(flags);

  const output = new OutputWriter();
  const run: typeof runBlock = async (place, block, options) => {
    // A script is a file already, whatever its first comment says.
    const cell = await (isDocument
      ? runBlock(place, block, options)
      : place.kernel.run(block.code, { ...options, language: block.language }));
    output.end();
    if (!flags.json) printOutcome(cell);
    if (!flags.json) printProfile(cell, block.code);
    return cell;
  };

  const result = await interruptible(async (signal) => {
    const { file: files, retries, profile } = flags;
    const options = { sandbox, files, tools, retries, profile, signal };
    const ended = await executeWith(run, blocks, { ...options, ...listenersFor(flags, output) });
    signal.throwIfAborted();
    return ended;
  });

  const files = await saveFiles(beside(result, flags), flags, randomUUID());
  const { results, category, attempts } = result;
  if (!flags.json) printFailure(result, blocks);
  const isFinished = result.exitCode === 0;
  const { changes, isRefused } = await reviewChanges(result.changes, flags, { screen, isFinished });
  const made = { files, ...(changes && { changes }) };
  if (flags.json)
    printJson({ ...(isDocument ? result : { ...results[0], category, attempts }), ...made });

  if (isRefused) return Exit.failed;
  return result.exitCode === 0 ? statusOfSaving(files) : failedWith(result.exitCode);
}

async function readBlocks(path: string, named: string | undefined) {
  const extension = extname(path).slice(1);
  if (!MARKDOWN.test(named ?? extension)) {
    const language = named ?? normaliseLanguage(extension) ?? 'python';
    const code = await readSourceText(path, { isPython: normaliseLanguage(language) === 'python' });
    // Python keeps its own rules for line ends, but a shell takes a CR for part of a word.
    return { isDocument: false, blocks: [{ language, code: code.replaceAll('\r\n', '\n') }] };
  }

  const { blocksOfMarkdown } = await import('../code/markdown-blocks.js');
  const blocks = blocksOfMarkdown(await readSourceText(path));
  if (blocks.length > 0) return { isDocument: true, blocks };
  const name = path === '-' ? 'The input' : path;
  const message = `${name} has no code to run. Put it in a fenced block, such as \`\`\`python.`;
  throw new CodewrightError('invalid-file', message);
}

function printOutcome({ answer, value, truncated, leftOut }: CellResult): void {
  if (answer) printAnswer(answer.value);
  // As with `python`, stdout holds only what the code printed.
  if (value !== undefined && process.stderr.isTTY) say(`=> ${value}`);
  for (const note of describeLeftOut(leftOut)) say(note);
  if (truncated) say('Output past 1 MiB was cut. Write it to a file instead.');
}

function printFailure(
  { results, category, attempts }: BlocksResult,
  blocks: (Block & { line?: number })[],
): void {
  const error = results.at(-1)?.error;
  if (!error) return;
  process.stderr.write(printable(error.traceback));

  const line = blocks[results.length - 1]?.line;
  const why = attempts > 1 ? `${category}, after ${attempts} attempts` : category;
  if (line === undefined) return;
  say(`Block ${results.length} of ${blocks.length}, at line ${line}, failed (${why}).`);
}
