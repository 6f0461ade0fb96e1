import { extname } from 'node:path';
import { normaliseLanguage } from '../core/language.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import { isAboutFile, mediaTypeOf, plainFileName } from '../kernel/files.js';
import type { CellOptions, Kernel } from '../kernel/kernel.js';
import { isAllowed, type Policy } from '../kernel/limits.js';
import type { CodeBlock } from './extract-code.js';
import { languageOfTag } from './opener.js';

/** Code in any language. One that no kernel runs can still be saved, by a `# filename:` line. */
export type Block = CodeBlock<string>;

/** Saves a block if it names a file, and runs it if it is code. Throws only before it has begun. */
export async function runBlock(
  { kernel, policy }: { kernel: Kernel; policy: Policy },
  { language: tag, code }: Block,
  options: CellOptions,
): Promise<CellResult> {
  const language = languageOfTag(tag.trim().toLowerCase());
  const run = (fileName?: string) =>
    kernel.run(code, { ...options, fileName, language: language ?? tag });
  const header = fileHeaderOf(code);
  const isDenied = language && !isAllowed(language, policy);
  // Such a block would be saved and not run, with nothing said.
  const isMistagged = !language && header && normaliseLanguage(extname(header.name).slice(1));
  if (!header || isDenied || isMistagged) return run();

  const name = plainFileName(header.name);
  if (name === undefined) return outside(header.name);
  // Code keeps the line, so that a traceback's numbers fit the file. JSON could not keep it.
  const text = (language ? code : header.body).replace(/(?<!\n)$/, '\n');
  try {
    await kernel.writeFile(name, text);
  } catch (error) {
    if (!isAboutFile(error)) throw error;
    if (error.message.includes('out of the working folder')) return outside(name);
    return notRun('error', 'FileError', error.message);
  }

  const result = language ? await run(name) : saved();
  if (result.files.some((file) => file.name === name)) return result;
  const file = { name, size: Buffer.byteLength(text), mediaType: mediaTypeOf(name) };
  return { ...result, files: [file, ...result.files] };
}

function outside(name: string): CellResult {
  const problem = `${JSON.stringify(name)} is no file inside the working folder`;
  return notRun('error', 'PolicyError', `${problem}. Give a filename such as "src/app.py"`);
}

function saved(): CellResult {
  const output = { stdout: '', stderr: '', truncated: false };
  return {
    status: 'ok',
    state: 'kept',
    ...output,
    dropped: [],
    files: [],
    exitCode: 0,
    durationMs: 0,
  };
}

// On the first line, or on the second after a `#!`. Repeats are bounded, as lines may be huge.
const HEADER =
  /^(\s{0,80}(?:#![^\n]{0,200}\n)?)[ \t]{0,80}(?:#|\/\/|--|\/\*|<!--)[ \t]{0,8}filename[ \t]?:([^\n]{1,5000})(?:\n|$)/i;

/** The file that a block's `# filename:` comment names, and the block without that line. */
export function fileHeaderOf(code: string): { name: string; body: string } | undefined {
  const [header, before = '', rest = ''] = HEADER.exec(code) ?? [];
  const name = rest
    .trim()
    .replace(/(?:\*\/|-->)$/, '')
    .trim()
    .replace(/^(["'`])(.*)\1$/, '$2');
  if (!header || !name) return undefined;
  return { name, body: before.trimStart() + code.slice(header.length) };
}
