import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { CodewrightError } from '../core/errors.js';
import { openStore, type Store } from '../store/store.js';

/** A path in the folder that holds the command's data. */
export function inHome(...names: string[]): string {
  return join(process.env.CODEWRIGHT_HOME || '.codewright', ...names);
}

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
