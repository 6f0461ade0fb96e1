/** What the flags of `codewright eval` come to: a solver, and the name of its results. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { parse } from 'node:path';
import type { Config } from '../../config/config.js';
import { chooseModel } from '../../config/team/choose-model.js';
import { openTeam } from '../../config/team/team.js';
import { inHome } from '../../core/home.js';
import { packageVersion } from '../../core/package-root.js';
import type { ProgressListener } from '../../core/progress.js';
import { suggest } from '../../core/suggest.js';
import type { Setup } from '../../eval/results-log.js';
import { agentSolver, directSolver, type Solver } from '../../eval/solvers.js';
import { openModel } from '../../models/open-model.js';
import { UsageError } from '../exit.js';
import { loadTools } from '../files/load-tools.js';
import { agentOptionsOf } from '../flags.js';
import type { EvalFlags } from './eval-command.js';

/** The agent or bare model under test. */
export interface Subject {
  solver: Solver;
  setup: Setup;
  /** The embedded model takes one call at a time. */
  isEmbedded: boolean;
  close(): Promise<void>;
}

/** Opens what the flags and the config describe. It has no registry, so no task affects another. */
export async function openSubject(
  flags: EvalFlags,
  config: Config,
  onProgress: ProgressListener,
): Promise<Subject> {
  const options = agentOptionsOf(flags);
  const { name, own } = chooseAgent(config, flags.agent);
  // A team gives its agent the same: the flag's instructions, or else its own.
  if (!flags.code) options.instructions ??= own?.instructions;
  const place = { place: ['agents', name], own: own?.model };
  const model = openModel(chooseModel(config, place, options.model).model, { onProgress });

  const modules = [flags, ...Object.values(config.agents ?? {})].flatMap(
    ({ tools }) => tools ?? [],
  );
  const toolSources = modules
    .map((each) => (typeof each === 'string' ? each : each.module))
    .map((path) => readFile(path, 'utf8').catch(() => path));
  const inputs = [packageVersion(), flags.code, name, model.baseUrl, options, config];
  const setup = { model: model.name, settings: digestOf([inputs, await Promise.all(toolSources)]) };
  const about = { setup, isEmbedded: model.small };

  if (!flags.code) {
    const solver = directSolver(model, options.instructions?.trim());
    if (!model.small) return { ...about, solver, close: () => model.close() };
    throw new UsageError('The embedded model only writes code. For --no-code, give a --model.');
  }
  const team = await openTeam(config, {
    ...options,
    agent: flags.agent,
    registry: false,
    tools: await loadTools(flags.tools),
    onProgress,
  });
  return { ...about, solver: agentSolver(team.agent), close: () => team.close() };
}

/** The agent that would get a task, which `--no-code` has to know without opening the team. */
function chooseAgent({ agents = {} }: Config, asked: string | undefined) {
  const [first = 'default', ...others] = Object.keys(agents);
  const names = [first, ...others];
  const name = asked ?? first;
  if (names.includes(name)) return { name, own: agents[name] };
  throw new UsageError(`There is no agent "${name}". ${suggest(name, names)}`);
}

/** The same set, model and settings lead to the same file, so running a command again resumes it. */
export function defaultResultsPath(setPath: string, setup: Setup): string {
  return inHome('evals', `${parse(setPath).name.slice(0, 50)}-${digestOf(setup)}.jsonl`);
}

function digestOf(value: unknown): string {
  // A new key for the same model changes no result.
  const text = JSON.stringify(value, (key, item: unknown) => (key === 'apiKey' ? undefined : item));
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
