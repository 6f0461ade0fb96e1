/** The command's store, and the flags that it keeps of each run so that `resume` needs none. */

import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { inHome } from '../../core/paths.js';
import { type BuiltInStorage, runNotFound } from '../../runs/storage.js';
import { openStorage, openStore } from '../../runs/store.js';
import { UsageError } from '../exit.js';
import { type AgentFlags, splitMount } from '../flags.js';
import type { CommandStore, Session } from '../session.js';
import { configPathOf, loadHome } from '../settings.js';

/** The path or URL of the command's store. */
export function placeOf({ store }: { store?: string }): string {
  return store ?? (process.env.CODEWRIGHT_STORE || inHome('runs.db'));
}

/** The store that `--store` names, or the usual one. With `ifThere`, none is made: it is empty. */
export async function openCommandStore(
  session: Session,
  flags: { store?: string },
  { ifThere = false } = {},
): Promise<CommandStore> {
  if (session.store) return session.store;
  const path = placeOf(flags);
  if (path === '') throw new UsageError('--store needs the path of a file, or a postgres:// URL.');
  try {
    const isMissing = ifThere && !path.includes('://') && !existsSync(path);
    const storage = await openStorage(isMissing ? ':memory:' : path);
    session.store = session.own({ ...(await openStore(storage)), storage });
    return session.store;
  } catch (cause) {
    if (!(cause instanceof CodewrightError)) throw cause;
    const advice = '--store or CODEWRIGHT_HOME can name another place.';
    throw new CodewrightError(cause.code, `${cause.message} ${advice}`, { cause });
  }
}

/** The runs that earlier commands have recorded. It makes no store that is not there. */
export async function openStoredRuns(session: Session, flags: AgentFlags): Promise<BuiltInStorage> {
  await loadHome(flags);
  return (await openCommandStore(session, flags, { ifThere: true })).storage;
}

/** The id that is or begins with `start`. Throws unless there is just one. */
export async function completeId(storage: BuiltInStorage, start: string): Promise<string> {
  const [first, second] = start === '' ? [] : await storage.idsFrom(start);
  if (first === undefined) throw runNotFound(start);
  if (second === undefined || first === start) return first;
  const message = `Several runs begin with ${JSON.stringify(start)}. Give more of the id.`;
  throw new CodewrightError('run-not-found', message);
}

const launch = z.object({
  flags: z.custom<AgentFlags>((given) => typeof given === 'object'),
  /** The address held a query or a login, either of which may be a key. */
  lacksBaseUrl: z.boolean(),
  workflowFile: z.string().optional(),
});

/** What to keep of the flags, with paths that hold from any folder. */
export function launchOf(given: AgentFlags): z.infer<typeof launch> {
  const {
    file: _file,
    json: _json,
    verbose: _verbose,
    store: _store,
    apply: _apply,
    ...flags
  } = given;
  const { tools, mount, python, workDir, out, baseUrl, container, image, registry } = flags;
  const config = configPathOf(flags);
  const lacksBaseUrl = /[?@]/.test(baseUrl ?? '');
  const isHostPath = !container && !image && python !== undefined && /[\\/]/.test(python);

  return {
    lacksBaseUrl,
    flags: {
      ...flags,
      config: config === undefined ? flags.config : resolve(config),
      baseUrl: lacksBaseUrl ? undefined : baseUrl,
      tools: tools?.map((path) => resolve(path)),
      skills: flags.skills?.map((path) => resolve(path)),
      mount: mount
        ?.map(splitMount)
        .map((each) =>
          typeof each === 'string' ? resolve(each) : `${resolve(each.source)}:${each.target}`,
        ),
      python: isHostPath ? resolve(python) : python,
      workDir: workDir && (container ? workDir : resolve(workDir)),
      workspace: flags.workspace && resolve(flags.workspace),
      out: out && resolve(out),
      registry: registry && resolve(registry),
    },
  };
}

/** The file that `codewright workflow` was given, if that began the run. */
export function workflowFileOf(kept: unknown): string | undefined {
  return launch.safeParse(kept).data?.workflowFile;
}

/** The kept flags, under those that are given now. */
export function relaunch<Flags extends AgentFlags>(kept: unknown, given: Flags): Flags {
  const { flags, lacksBaseUrl } = launch.catch({ flags: {}, lacksBaseUrl: false }).parse(kept);
  // An address belongs to the model that it came with.
  const isOtherModel = given.model !== undefined && given.model !== flags.model;
  if (lacksBaseUrl && !given.baseUrl && !isOtherModel) {
    throw new UsageError('Give --base-url again. It was not kept, as it may hold a key.');
  }
  // JSON kept `Infinity` as null.
  if (flags.timeout === null) flags.timeout = Number.POSITIVE_INFINITY;
  // The two exclude each other, and a denial would win.
  if (given.allowLanguage) flags.denyLanguage = undefined;
  return { ...flags, ...(isOtherModel && { baseUrl: undefined }), ...given };
}
