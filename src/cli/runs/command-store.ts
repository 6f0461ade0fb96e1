import { existsSync } from 'node:fs';
import { CodewrightError } from '../../core/errors.js';
import { inHome } from '../../core/paths.js';
import { openStore, type Store } from '../../runs/store.js';

/** The store that `--store` names, or the usual one. With `ifThere`, none is made: it is empty. */
export async function openCommandStore(
  { store: path = inHome('runs.db') }: { store?: string },
  { ifThere = false } = {},
): Promise<Store> {
  return openStore(ifThere && !existsSync(path) ? ':memory:' : path).catch((cause: unknown) => {
    if (!(cause instanceof CodewrightError)) throw cause;
    const advice = '--store or CODEWRIGHT_HOME can name another place.';
    throw new CodewrightError(cause.code, `${cause.message} ${advice}`, { cause });
  });
}
