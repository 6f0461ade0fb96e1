/** Ties a config to its file, so that what fails only on use is still reported with a line. */
import { CodewrightError } from '../../core/errors.js';
import type { Config } from '../config.js';
import { invalidConfig, isUnder, type Mistake, type Path } from './mistakes.js';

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
