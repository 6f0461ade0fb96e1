/** Mistakes in a config, and how each is tied to a line of its file. */
import { CodewrightError } from '../core/errors.js';
import type { Config } from './config.js';

/** Keys and list indexes, from the top of a config. */
export type Path = readonly (string | number)[];

/** Something wrong at a path. */
export interface Mistake {
  path: Path;
  message: string;
  /** Whether the key is at fault, and not its value. */
  inKey?: boolean;
}

/** Something wrong at an offset in a file's text. */
export interface TextMistake {
  offset: number;
  message: string;
}

const MAX_SHOWN = 50;

/** Whether `path` is `parent` or lies under it. */
export function isUnder(path: Path, parent: Path): boolean {
  return parent.every((key, index) => path[index] === key);
}

/** A mistake's message, led by its path. */
export function sentenceOf({ path, message, inKey }: Mistake): string {
  const shown = inKey ? path.slice(0, -1) : path;
  return shown.length > 0 ? `${shown.join('.')}: ${message}` : message;
}

/** A name in quotes. It stops where a name would, since a typo may have joined a secret to it. */
export function quoteName(text: string): string {
  const [name = ''] = /^[\p{L}\p{N}_./${}-]{0,60}/u.exec(text) ?? [];
  return `"${name}${name === text ? '' : '…'}"`;
}

/** The mistakes as lines of `name:LINE:COL: …`, in the file's order. */
export function listMistakes(name: string, text: string, mistakes: readonly TextMistake[]): string {
  const sorted = mistakes.toSorted((one, other) => one.offset - other.offset);
  const lines = sorted.slice(0, MAX_SHOWN).map(({ offset, message }) => {
    const before = text.slice(0, offset).split('\n');
    return `${name}:${before.length}:${(before.at(-1)?.length ?? 0) + 1}: ${message}`;
  });
  if (sorted.length > MAX_SHOWN) lines.push(`… and ${sorted.length - MAX_SHOWN} more.`);
  return [...new Set(lines)].join('\n');
}

/** The error for a config that cannot be used. */
export function invalidConfig(message: string): CodewrightError {
  return new CodewrightError('invalid-config', message);
}

/** Ties a config to its file, so that what fails only on use is still reported with a line. */
interface Origin {
  /** Words a mistake with its line, hiding the variables under `related`. */
  describe(mistake: Mistake, related: readonly Path[]): string;
  /** Unset variables in API keys and MCP servers, which matter only if those are used. */
  unsetKeys: readonly Mistake[];
}

const origins = new WeakMap<Config, Origin>();

/** Records how to word a mistake in a config that was read from a file. */
export function setOrigin(config: Config, origin: Origin): void {
  origins.set(config, origin);
}

/** Refuses the model or MCP server at `path` if a variable that it needs is unset. */
export function requireKey(config: Config, path: Path): void {
  const origin = origins.get(config);
  const unset = origin?.unsetKeys.find((mistake) => isUnder(mistake.path, path));
  if (origin && unset) throw invalidConfig(origin.describe(unset, []));
}

/** Does `work`, and places its failure at the first of `paths`: the settings that it uses. */
export async function blaming<Result>(
  config: Config,
  paths: readonly Path[],
  work: () => Result | Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    const describe = origins.get(config)?.describe;
    const [path] = paths;
    if (!describe || !path || !(error instanceof CodewrightError)) throw error;
    // No cause is kept, since its message may hold a variable's value.
    throw new CodewrightError(error.code, describe({ path, message: error.message }, paths));
  }
}
