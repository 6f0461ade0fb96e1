/** Which of a folder's names stay out of a kernel's copy, and out of its changes. */
import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { CodewrightError } from '../../core/errors.js';
import { cacheFolder, inHome, storePaths } from '../../core/paths.js';
import type { WorkspaceSettings } from './options.js';
import { SCRATCH_PATTERN } from './scratch.js';
import { foldersOf, isInGit, OWN_FOLDER } from './version.js';

/** What Python's tools leave beside the code. The guest's workspace.py has the same. */
export const CACHES = ['__pycache__/', '.pytest_cache/', '.mypy_cache/', '.ruff_cache/'];

const SECRETS = [
  ...['.env', '.env[._~-]*', '*.env', '.envrc'],
  ...['example', 'sample', 'template'].map((kind) => `!.env[._-]${kind}`),
];

const IS_BARE = "holds git's own files. Name a folder where the project is checked out.";

const matcher = (ignorecase: boolean) => ignore({ ignorecase, allowRelativePaths: true });
const gitMatcher = () => matcher(process.platform !== 'linux');

/** The rules as they are now. A folder's name ends with a slash, and the root's is empty. */
export class Rules {
  /** The way from the top of the folder's repository. Undefined if it is in none. */
  readonly prefix: string | undefined;
  /** The files that were looked in for rules, whether or not they are there. */
  readonly sources: string[] = [];
  readonly #root: string;
  readonly #secrets = matcher(true).add(SECRETS);
  readonly #included: Ignore;
  readonly #excluded: Ignore;
  readonly #include: readonly string[];
  /** Git's rules, by each folder that has been entered. */
  readonly #ignored = new Map<string, Ignore>();
  readonly #above: Ignore;
  /** The way from where git's patterns start. */
  readonly #way: string;
  readonly #tracked = new Set<string>();

  constructor({ path, include = [], exclude = [] }: WorkspaceSettings, globalRules: string) {
    const anchored = (pattern: string) => pattern.replace(/^\.\//, '/');
    this.#root = path;
    this.#include = include.map(anchored);
    this.#included = gitMatcher().add(this.#include);
    this.#excluded = matcher(true).add([...exclude.map(anchored), ...ownPatternsIn(path)]);

    const top = topOf(path);
    const prefix = top === undefined || top === path ? '' : `${relative(top, path)}${sep}`;
    const way = prefix.replaceAll(sep, '/');
    const steps = foldersOf(way).map((each) => `${each}/`);
    const patterns = [
      ...CACHES,
      ...this.#read(globalRules),
      ...['', ...steps]
        .slice(0, -1)
        .flatMap((folder) => this.#patternsIn(join(top ?? '', folder), folder)),
    ];
    const above = gitMatcher().add(patterns);
    // A folder that its repository ignores is no part of that, and the user has named it.
    const isIgnored = way !== '' && above.ignores(way);
    this.prefix = top === undefined || isIgnored ? undefined : way;
    this.#above = isIgnored ? lettingIn(steps, patterns) : above;
    this.#way = way;
  }

  /** Git ignores no file that it tracks. */
  track(names: Iterable<string>): void {
    for (const name of names) {
      this.#tracked.add(name);
      for (const folder of foldersOf(name)) this.#tracked.add(`${folder}/`);
    }
  }

  /** Takes in the rules of a folder, after those of its parent. `names` are what it holds. */
  enter(folder: string, names: readonly string[]): void {
    // A bare repository has credentials and hooks as a `.git` does, under any name.
    if (['HEAD', 'objects', 'refs'].every((name) => names.includes(name))) {
      if (!folder)
        throw new CodewrightError('mount-failed', `The workspace ${this.#root} ${IS_BARE}`);
      this.#excluded.add(patternOf(folder));
    }
    const outer = this.#rulesFor(folder);
    const hasRules = names.includes('.gitignore') || names.includes('.git');
    const own = hasRules && this.#patternsIn(join(this.#root, folder), this.#way + folder);
    this.#ignored.set(folder, own ? gitMatcher().add(outer).add(own) : outer);
  }

  /** Whether a name stays out even if git tracks it. */
  isWithheld(name: string): boolean {
    if (this.#excluded.ignores(name)) return true;
    return this.#secrets.ignores(name) && !this.#included.ignores(name);
  }

  isKeptOut(name: string): boolean {
    if (isInGit(name) || this.isWithheld(name)) return true;
    if (this.#tracked.has(name) || this.#included.ignores(name)) return false;
    return this.#rulesFor(name).ignores(this.#way + name);
  }

  /** Whether a folder that is kept out may hold something that `include` names by its path. */
  leadsToIncluded(folder: string): boolean {
    if (isInGit(folder) || this.#excluded.ignores(folder)) return false;
    const depth = folder.split('/').length - 1;
    return this.#include.some((pattern) => {
      const parts = pattern.replace(/^\/|\/$/g, '').split('/');
      const way = parts.slice(0, Math.min(depth, parts.length - 1));
      const goesDeeper = parts.length > depth || way.includes('**');
      return (
        way.length > 0 &&
        goesDeeper &&
        gitMatcher()
          .add(`/${way.join('/')}`)
          .ignores(folder)
      );
    });
  }

  #rulesFor(name: string): Ignore {
    for (let end = name.length - 1; end > 0; ) {
      end = name.lastIndexOf('/', end - 1);
      const rules = this.#ignored.get(name.slice(0, end + 1));
      if (rules) return rules;
    }
    return this.#ignored.get('') ?? this.#above;
  }

  /** `way` leads to the folder from the top, which all the patterns are rewritten to start at. */
  #patternsIn(path: string, way: string): string[] {
    const gitFolder = sharedGitFolderOf(path);
    const files = [
      ...(gitFolder ? [join(gitFolder, 'info', 'exclude')] : []),
      join(path, '.gitignore'),
    ];
    const start = patternOf(way);
    return files
      .flatMap((file) => this.#read(file))
      .map((line) => {
        if (!way) return line;
        const [, not, pattern = ''] = /^(!?)(.*)$/s.exec(line) ?? [];
        const isAnchored = pattern.trimEnd().slice(0, -1).includes('/');
        return not + start + (isAnchored ? pattern.replace(/^\//, '') : `**/${pattern}`);
      });
  }

  #read(file: string): string[] {
    this.sources.push(file);
    const lines = textOf(file)
      .replace(/^\ufeff/, '')
      .split(/\r?\n/);
    return lines.filter((line) => !/^(#|[!/]*\s*$)/.test(line));
  }
}

/** The patterns, but that they hide neither the folders on a way nor all that is in the last. */
function lettingIn(steps: string[], patterns: string[]): Ignore {
  const opened = steps.map((folder) => `!${patternOf(folder)}`);
  // Only a wildcard matches this name.
  const anything = `${steps.at(-1)}\u0001`;
  const hidesAll = (pattern: string) => gitMatcher().add(pattern).add(opened).ignores(anything);
  return gitMatcher()
    .add(patterns.filter((pattern) => !hidesAll(pattern)))
    .add(opened);
}

/** Matches just this path from the top. */
function patternOf(name: string): string {
  return `/${name.replace(/[\\*?[\]]/g, '\\$&')}`;
}

/** The runs, tools, caches and copies of Codewright itself, which may lie inside the folder. */
function ownPatternsIn(root: string): string[] {
  const inside = (path: string) => {
    const name = relative(root, existsSync(path) ? realpathSync(path) : path).replaceAll(sep, '/');
    return name === '' || name.split('/')[0] === '..' ? [] : [patternOf(name)];
  };
  // SQLite and the runs' locks keep files beside a store.
  const stores = [...storePaths].flatMap(inside).flatMap((store) => [store, `${store}-*`]);
  const folders = [inHome(), cacheFolder()].flatMap(inside);
  return [OWN_FOLDER, `${OWN_FOLDER}-*`, SCRATCH_PATTERN, ...folders, ...stores];
}

/** A file that is there and cannot be read throws, as its rules may be what hides a secret. */
function textOf(file: string): string {
  return statSync(file, { throwIfNoEntry: false })?.isFile() ? readFileSync(file, 'utf8') : '';
}

function topOf(path: string): string | undefined {
  if (lstatSync(join(path, '.git'), { throwIfNoEntry: false })) return path;
  return dirname(path) === path ? undefined : topOf(dirname(path));
}

/** In a worktree or a submodule, `.git` is a file that says where the folder is. */
function sharedGitFolderOf(path: string): string | undefined {
  const named = /^gitdir: (.*)/.exec(textOf(join(path, '.git')))?.[1] ?? '.git';
  const own = resolve(path, named);
  if (!statSync(own, { throwIfNoEntry: false })?.isDirectory()) return undefined;
  return resolve(own, textOf(join(own, 'commondir')).trim());
}
