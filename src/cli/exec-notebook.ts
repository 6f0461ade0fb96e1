/** `codewright exec`, for a Jupyter notebook. */
import { randomUUID } from 'node:crypto';
import { readFile, rename, stat, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import {
  formatNotebook,
  type Notebook,
  parseNotebook,
  readNotebook,
} from '../code/notebook/format.js';
import { defaultsOf, literalOfTyped, withParameters } from '../code/notebook/parameters.js';
import { fillNotebook, type NotebookResult } from '../code/notebook/run-notebook.js';
import { formatBytes, printable } from '../core/text.js';
import { beside, reviewChanges } from './changes.js';
import { Exit, failedWith, interruptible, UsageError } from './exit.js';
import { readSourceText, type SavedFile, saveFiles, statusOfSaving } from './files.js';
import type { SandboxFlags } from './flags.js';
import type { Session } from './session.js';
import { loadSettings } from './settings.js';
import { listenersFor, OutputWriter, printProfile } from './terminal/cell-output.js';
import { describeLeftOut, printJson, say } from './terminal/print-result.js';

interface NotebookFlags extends SandboxFlags {
  param?: string[];
  retries?: number;
  profile?: boolean;
}

const MEDIA_TYPE = 'application/x-ipynb+json';

/** Runs it, and saves a copy with the outputs however the run ends. */
export async function execNotebook(
  screen: Session['screen'],
  path: string,
  flags: NotebookFlags,
): Promise<number> {
  const read =
    path === '-'
      ? parseNotebook(await readSourceText(path), 'The input')
      : await readNotebook(path);
  const notebook = withParameters(read, literalsOf(flags.param ?? [], read));
  const { sandbox, tools } = await loadSettings(flags);
  const folderId = randomUUID();

  const { result, saved } = await interruptible(async (signal) => {
    const output = new OutputWriter();
    const { file: files, retries, profile } = flags;
    const options = { sandbox, files, tools, retries, profile, signal };
    const result = await fillNotebook(notebook, { ...options, ...listenersFor(flags, output) });
    output.end();
    const saved = await saveNotebook(result, path, flags, folderId);
    signal.throwIfAborted();
    return { result, saved };
  });

  const files = [...saved, ...(await saveFiles(beside(result, flags), flags, folderId))];
  if (!flags.json) printEnding(result);
  const isFinished = result.exitCode === 0;
  const { changes, isRefused } = await reviewChanges(result.changes, flags, { screen, isFinished });
  const { notebook: _saved, ...summary } = result;
  if (flags.json) printJson({ ...summary, files, ...(changes && { changes }) });

  if (isRefused) return Exit.failed;
  return isFinished ? statusOfSaving(files) : failedWith(result.exitCode);
}

function literalsOf(given: string[], notebook: Notebook): Map<string, string> {
  const defaults = defaultsOf(notebook);
  const literals = new Map<string, string>();
  for (const each of given) {
    const [, name, text] = /^([^=]+)=(.*)$/s.exec(each) ?? [];
    if (name === undefined || text === undefined) {
      throw new UsageError('--param takes a name and its value, such as --param year=2030.');
    }
    if (!defaults.has(name)) {
      const known = [...defaults.keys()].join(', ');
      const others = known
        ? `Those are: ${known}.`
        : 'It is set at the top, so a cell may undo it.';
      say(`No cell tagged "parameters" sets ${name}. ${others}`);
    }
    literals.set(name, literalOfTyped(text, defaults.get(name)));
  }
  return literals;
}

/** It replaces what an earlier run wrote under `--out`. Beside any other file it gets a number. */
async function saveNotebook(
  { notebook, exitCode }: NotebookResult,
  source: string,
  flags: NotebookFlags,
  folderId: string,
): Promise<SavedFile[]> {
  const metadata = { ...notebook.metadata, codewright: { exit_code: exitCode } };
  const data = Buffer.from(formatNotebook({ ...notebook, metadata }));
  const name = source === '-' ? 'notebook.ipynb' : basename(source);
  const file = { name, size: data.length, mediaType: MEDIA_TYPE };

  const path = flags.out === undefined ? undefined : join(flags.out, name);
  if (path === undefined || !(await isEarlierResult(path, source))) {
    return saveFiles([{ ...file, data }], flags, folderId);
  }
  const draft = `${path}.${folderId}`;
  await writeFile(draft, data, { flag: 'wx' });
  await rename(draft, path);
  say(`Saved ${path} (${formatBytes(file.size)})`);
  return [{ ...file, path }];
}

async function isEarlierResult(path: string, source: string): Promise<boolean> {
  try {
    // Piped input may have come from that very file.
    const [there, input] = await Promise.all([stat(path), stat(source)]);
    if (!there.isFile() || (there.dev === input.dev && there.ino === input.ino)) return false;
    return 'codewright' in JSON.parse(await readFile(path, 'utf8')).metadata;
  } catch {
    return false;
  }
}

function printEnding({ results, exitCode, category, notebook }: NotebookResult): void {
  for (const result of results.filter(({ profile }) => profile)) {
    say(`Cell ${result.index + 1}:`);
    printProfile(result, notebook.cells[result.index]?.source ?? '');
  }
  for (const note of describeLeftOut(results.flatMap(({ leftOut = [] }) => leftOut))) say(note);
  const last = results.at(-1);
  if (exitCode === 0 || !last?.error) return;
  process.stderr.write(printable(last.error.traceback));
  say(`Cell ${last.index + 1} of ${notebook.cells.length} failed (${category}).`);
  if (category === 'missing-module') say('Give the sandbox a package with --package.');
  if (last.error.name === 'FileNotFoundError') {
    say('The sandbox has only the files that --file, --workspace or --mount gives it.');
  }
}
