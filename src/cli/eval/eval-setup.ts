/** What the flags of `codewright eval` come to: a solver, and the name of its results. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { parse } from 'node:path';
import type { Config } from '../../config/config.js';
import { openTeam } from '../../config/team/team.js';
import { inHome, packageVersion } from '../../core/paths.js';
import type { ProgressListener } from '../../core/progress.js';
import type { Setup } from '../../eval/results-log.js';
import { agentSolver, directSolver, type Solver } from '../../eval/solvers.js';
import { openModel } from '../../models/open-model.js';
import { entryAgentOf } from '../agent/entry-agent.js';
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
  const { name, model: chosen, instructions } = entryAgentOf(config, flags);
  if (!flags.code) options.instructions = instructions;
  const model = openModel(chosen, { onProgress });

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

/** The same set, model and settings lead to the same file, so running a command again resumes it. */
export function defaultResultsPath(setPath: string, setup: Setup): string {
  return inHome('evals', `${parse(setPath).name.slice(0, 50)}-${digestOf(setup)}.jsonl`);
}

function digestOf(value: unknown): string {
  // A new key for the same model changes no result.
  const text = JSON.stringify(value, (key, item: unknown) => (key === 'apiKey' ? undefined : item));
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
