/**
 * The `.git` that kernels get. It is made anew from the index and the latest commits, so it has
 * none of the user's settings, hooks, stashes or stray objects, whatever form their own has.
 */
import { createHash } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { deflateSync } from 'node:zlib';
import { decodeName, git } from './git.js';
import { CACHES, type Rules } from './rules.js';
import { OWN_FOLDER } from './version.js';

const MAX_COMMITS = 100;
const NO_COMMIT = 'ref: refs/heads/main';
const BORROWED = 'objects/info/alternates';
const SUBMODULE = '160000';
/** What the history has in the place of a file that is kept out. */
export const WITHHELD = 'This file is kept out of the workspace.\n';
// Without these, a file that is as it was checked out could seem changed.
const SETTINGS = '^core\\.(autocrlf|eol|filemode|symlinks)$';
const STATE_FILES = ['HEAD', 'index', 'config', 'packed-refs', 'logs/HEAD', 'reftable/tables.list'];

/** Where a folder's repository stands. */
export interface Repository {
  folder: string;
  /** The way from its top to the folder. */
  prefix: string;
  /** `sha1` or `sha256`. */
  hashName: string;
  /** Empty before the first commit. */
  head: string;
  /** Empty if HEAD is detached. */
  branch: string;
  settings: string[];
  /** The folder of its objects. */
  objects: string;
  index: Staged[];
  /** The index's names, with those of any submodules'. */
  tracked: string[];
  /** Files of which one changes whenever any of the above does. */
  sources: string[];
}

interface Staged {
  /** As `update-index` reads it. */
  line: string;
  mode: string;
  id: string;
  name: string;
  /** A sparse checkout has left it out. */
  isSkipped: boolean;
}

interface History {
  /** Newest first. */
  commits: { id: string; tree: string; parents: string[] }[];
  refs: [name: string, id: string][];
}

const linesOf = (printed: string, end = '\n') => printed.split(end).filter(Boolean);
const nameIn = (line: string) => line.slice(line.indexOf('\t') + 1);
const asInput = (lines: Iterable<string>, end = '\n') => [...lines, ''].join(end);

/** Throws if git is missing, or refuses the folder. */
export async function readRepository(folder: string, prefix: string): Promise<Repository> {
  const orNothing = (...args: string[]) => git(folder, args).catch(() => '');
  const paths = STATE_FILES.flatMap((name) => ['--git-path', name]);
  const [places, staged, head, branch, settings] = await Promise.all([
    git(folder, ['rev-parse', '--show-object-format', '--git-common-dir', ...paths]),
    git(folder, ['ls-files', '-z', '-t', '--stage']),
    orNothing('rev-parse', '--quiet', '--verify', 'HEAD^{commit}'),
    orNothing('symbolic-ref', '--quiet', 'HEAD'),
    orNothing('config', '--get-regexp', SETTINGS),
  ]);

  const [hashName, shared = '', ...sources] = linesOf(places).map(decodeName);
  const index = linesOf(staged, '\0').map((tagged) => {
    const [tag, mode = '', id = ''] = tagged.split(' ', 3);
    const line = tagged.slice(2);
    return { line, mode, id, name: decodeName(nameIn(line)), isSkipped: tag === 'S' };
  });
  const nested = index.some(({ mode }) => mode === SUBMODULE)
    ? linesOf(await orNothing('ls-files', '-z', '--recurse-submodules'), '\0').map(decodeName)
    : [];
  return {
    folder,
    prefix,
    hashName: hashName === 'sha256' ? hashName : 'sha1',
    head: head.trim(),
    branch: decodeName(branch.trim()),
    settings: linesOf(settings).filter((line) => /^core\.\w+ \w+$/.test(line)),
    objects: resolve(folder, shared, 'objects'),
    index,
    tracked: [...index.map(({ name }) => name), ...nested],
    sources: [...sources, ...(branch ? [join(shared, decodeName(branch.trim()))] : [])].map(
      (path) => resolve(folder, path),
    ),
  };
}

/** Equal for two repositories that {@link writeRepository} would write alike. */
export function fingerprintOf({ head, branch, settings, index }: Repository): string {
  const lines = [head, branch, ...settings, ...index.map(({ line }) => line)];
  return createHash('sha256').update(lines.join('\0')).digest('hex');
}

/** Makes `.git` in `target`. A file that is kept out has a stand-in all through its history. */
export async function writeRepository(from: Repository, target: string, rules: Rules) {
  const made = new GitFolder(target, from);
  const { commits, refs } = await (from.prefix ? historyOfFolder(from, made) : historyOf(from));
  const kept = new Set(commits.map(({ id }) => id));

  const trees = commits.map(({ tree }) => tree);
  const listed = await made.run('rev-list --objects --missing=allow-any --stdin', asInput(trees));
  const ids = new Set(linesOf(listed).map((line) => line.replace(/ .*/s, '')));
  for (const { mode, id } of from.index) if (mode !== SUBMODULE) ids.add(id);
  // A partial clone may lack some.
  const present = trees.filter((tree) => ids.has(tree));
  const secrets = await secretsIn(present, from, made, rules);

  const standIn = made.addObject('blob', WITHHELD);
  const wanted = [...kept];
  for (const line of linesOf(await made.run('cat-file --batch-check', asInput(ids)))) {
    const [id = '', type, size] = line.split(' ');
    const isSecret = type === 'blob' && size !== '0' && secrets.has(id);
    if (isSecret || type === 'missing') {
      refs.push([`refs/replace/${id}`, standIn]);
      // Git reads the replacement, but makes no commit unless something has this id.
      made.addObject('blob', WITHHELD, id);
    } else wanted.push(id);
  }
  // Deltas that are there are kept. No time goes on finding more, or on compressing again.
  const pack = 'pack-objects -q --window=0 --compression=0 --delta-base-offset';
  if (wanted.length > 0) await made.run(`${pack} .git/objects/pack/pack`, asInput(wanted));

  const head = commits[0]?.id;
  if (from.branch && head) refs.push([from.branch, head]);
  made.add('HEAD', `${from.branch ? `ref: ${from.branch}` : (head ?? NO_COMMIT)}\n`);
  made.add('packed-refs', asInput([...new Map(refs)].map(([name, id]) => `${id} ${name}`)));
  // In a shallow clone, a commit that seems to have no parents may have some.
  const oldest = commits.filter(
    ({ parents }) => !parents[0] || parents.some((id) => !kept.has(id)),
  );
  if (oldest.length > 0) made.add('shallow', asInput(oldest.map(({ id }) => id)));

  const entries = from.index.map(({ line }) => line);
  await made.run('update-index -z --index-info', asInput(entries, '\0'));
  // So that a file which is kept out does not seem to have been deleted.
  const absent = from.index
    .filter(({ line }) => line.includes(' 0\t'))
    .filter(({ name, isSkipped }) => isSkipped || rules.isKeptOut(name))
    .map(({ line }) => nameIn(line));
  await made.run('update-index -z --skip-worktree --stdin', asInput(absent, '\0'));
  made.detach();
}

/** The ids of contents that have had a name which is kept out, and are not staged under one that is not. */
async function secretsIn(trees: string[], { index }: Repository, made: GitFolder, rules: Rules) {
  // `rev-list` gives one name for each id. The differences from tree to tree give them all.
  const pairs = trees.map((tree, at) => `${trees[at - 1] ?? made.addObject('tree', '')} ${tree}`);
  const differences = await made.run('diff-tree -r -z --no-renames --stdin', asInput(pairs));
  const versions = [...differences.matchAll(/:\d+ \d+ \w+ (\w+) \w\0([^\0]*)\0/g)].map(
    ([, id = '', name = '']) => ({ id, name: decodeName(name) }),
  );
  const keptOut = [...versions, ...index].filter(({ name }) => rules.isKeptOut(name));
  const secrets = new Set(keptOut.map(({ id }) => id));
  for (const { id, name } of index)
    if (secrets.has(id) && !rules.isKeptOut(name)) secrets.delete(id);
  return secrets;
}

/** The latest commits, and the branches and tags that are at any of them. */
async function historyOf({ folder, head }: Repository): Promise<History> {
  if (!head) return { commits: [], refs: [] };
  const log = ['rev-list', `--max-count=${MAX_COMMITS}`, '--format=%H %T %P', head, '--'];
  const format = '--format=%(refname) %(objectname) %(*objectname)';
  const [logged, named] = await Promise.all([
    git(folder, log),
    git(folder, ['for-each-ref', format, 'refs/heads', 'refs/tags', 'refs/remotes']),
  ]);

  const commits = linesOf(logged)
    .filter((line) => !line.startsWith('commit '))
    .map((line) => linesOf(line, ' '))
    .map(([id = '', tree = '', ...parents]) => ({ id, tree, parents }));
  const refs = linesOf(named).flatMap((line): History['refs'] => {
    const [name = '', ...ids] = linesOf(line, ' ');
    const commit = commits.find(({ id }) => id === ids.at(-1));
    return commit ? [[decodeName(name), commit.id]] : [];
  });
  return { commits, refs };
}

/** The latest commits that touched a sub-folder, written again as if that were all there is. */
async function historyOfFolder(from: Repository, made: GitFolder): Promise<History> {
  const log = ['rev-list', `--max-count=${MAX_COMMITS}`, '--first-parent', from.head, '--', '.'];
  const ids = from.head ? linesOf(await git(from.folder, log)).reverse() : [];
  const way = Buffer.from(from.prefix.slice(0, -1)).toString('latin1');
  const asked = asInput(ids.map((id) => `${id}:${way}`));
  const trees = linesOf(await made.run('cat-file --batch-check', asked));
  let texts = await made.run('cat-file --batch', asInput(ids));

  const commits: History['commits'] = [];
  for (const found of trees) {
    const start = texts.indexOf('\n') + 1;
    const end = start + Number(texts.slice(0, start).split(' ')[2]);
    const text = texts.slice(start, end);
    texts = texts.slice(end + 1);

    const [, tree] = /^([0-9a-f]+) tree /.exec(found) ?? [];
    if (!tree) continue;
    const parents = commits.slice(0, 1).map(({ id }) => id);
    const split = text.indexOf('\n\n');
    const people = text.slice(0, split).match(/^(author|committer|encoding) .*/gm) ?? [];
    const headers = [`tree ${tree}`, ...parents.map((id) => `parent ${id}`), ...people];
    const id = made.addObject('commit', headers.join('\n') + text.slice(split));
    commits.unshift({ id, tree, parents });
  }
  return { commits, refs: [] };
}

/** A new `.git`, which can read the objects of the user's until it is detached. */
class GitFolder {
  readonly #target: string;
  readonly #hashName: string;

  constructor(target: string, { hashName, settings, objects }: Repository) {
    this.#target = target;
    this.#hashName = hashName;
    const isUsual = hashName === 'sha1';
    const config = [
      '[core]',
      `repositoryFormatVersion = ${isUsual ? 0 : 1}`,
      ...settings.map((line) => line.replace(/^core\.(\w+) /, '$1 = ')),
      // A copy's files are numbered anew, and a repacking would be saved with the kernel.
      ...['splitIndex = false', 'checkStat = minimal', '[gc]', 'auto = 0'],
      ...(isUsual ? [] : ['[extensions]', `objectFormat = ${hashName}`]),
    ];
    for (const folder of ['refs/heads', 'objects/pack']) {
      mkdirSync(join(target, '.git', folder), { recursive: true });
    }
    this.add('config', asInput(config));
    this.add('HEAD', `${NO_COMMIT}\n`);
    this.add('info/exclude', asInput([...CACHES, `${OWN_FOLDER}/`]));
    this.add(BORROWED, `${objects}\n`);
  }

  run(command: string, input: string): Promise<string> {
    return git(this.#target, ['--git-dir=.git', ...command.split(' ')], input);
  }

  add(name: string, data: string | Buffer): void {
    const path = join(this.#target, '.git', name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, data);
  }

  addObject(type: 'blob' | 'tree' | 'commit', bytes: string, givenId?: string): string {
    const data = Buffer.from(`${type} ${bytes.length}\0${bytes}`, 'latin1');
    const id = givenId ?? createHash(this.#hashName).update(data).digest('hex');
    this.add(`objects/${id.slice(0, 2)}/${id.slice(2)}`, deflateSync(data));
    return id;
  }

  detach(): void {
    rmSync(join(this.#target, '.git', BORROWED));
  }
}
