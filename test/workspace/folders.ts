import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { devNull } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { createSandbox, type Kernel, type SandboxOptions } from '../../src/index.js';
import { scratchFolder } from '../support/scratch.js';

/** Text or bytes are a plain file. */
export type Entry = string | Buffer | { link: string } | { program: string };
export type Tree = Record<string, Entry>;

export function write(folder: string, tree: Tree): string {
  for (const [name, entry] of Object.entries(tree)) {
    const path = join(folder, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    if (typeof entry === 'string' || Buffer.isBuffer(entry)) fs.writeFileSync(path, entry);
    else if ('link' in entry) fs.symlinkSync(entry.link, path);
    else fs.writeFileSync(path, entry.program, { mode: 0o755 });
  }
  return folder;
}

export const folderWith = (tree: Tree) => write(scratchFolder(), tree);

/** All but `.git`. Text has a character for each byte. */
export function treeOf(folder: string, prefix = ''): Tree {
  const names = fs.readdirSync(join(folder, prefix)).filter((name) => name !== '.git');
  const entries = names.flatMap((child): [string, Entry][] => {
    const [name, path] = [prefix + child, join(folder, prefix, child)];
    const status = fs.lstatSync(path);
    if (status.isDirectory()) return Object.entries(treeOf(folder, `${name}/`));
    if (status.isSymbolicLink()) return [[name, { link: fs.readlinkSync(path) }]];
    const text = fs.readFileSync(path, 'latin1');
    return [[name, status.mode & 0o100 ? { program: text } : text]];
  });
  return Object.fromEntries(entries);
}

export function git(cwd: string, command: string, input?: string): string {
  const identity = '-c user.name=Ada -c user.email=ada@example.com -c protocol.file.allow=always';
  const env = { ...process.env, GIT_CONFIG_GLOBAL: devNull };
  const args = `${identity} ${command}`.split(' ');
  return execFileSync('git', args, { cwd, input, env, encoding: 'utf8', stdio: 'pipe' });
}

/** Commits every file, ignored or not. */
export function commitAll(folder: string, message = 'First'): string {
  for (const command of ['init -b main', 'add -f .', `commit -m ${message}`]) git(folder, command);
  return folder;
}

/** A sandbox and a kernel in it, which are closed when the test ends. */
export async function openOn(workspace: SandboxOptions['workspace'], options?: SandboxOptions) {
  const notices: string[] = [];
  const sandbox = await createSandbox({
    workspace,
    onProgress: (progress) => progress.type === 'notice' && notices.push(progress.message),
    ...options,
  });
  onTestFinished(() => sandbox.close());
  return { sandbox, kernel: await sandbox.open(), notices };
}

/** Runs a cell that must succeed, with `os`, `shutil` and `Path` at hand. */
export async function run(kernel: Kernel, code: string) {
  const cell = await kernel.run(`import os, shutil\nfrom pathlib import Path\n${code}`);
  expect(cell.error?.traceback).toBeUndefined();
  return cell;
}

export const evaluate = async (kernel: Kernel, expression: string) =>
  (await run(kernel, `final_answer(${expression})`)).answer?.value;

/** The names of its files and links, but for `.git`. */
export const namesIn = (kernel: Kernel) =>
  evaluate(
    kernel,
    'sorted(os.path.join(top, name)[2:] for top, _, names in os.walk(".") for name in names if "/.git/" not in top + "/")',
  );

export const summaryOf = async (kernel: Kernel) =>
  (await kernel.changes()).files.map(({ name, kind }) => `${kind} ${name}`);
