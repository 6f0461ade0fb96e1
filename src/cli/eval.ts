/** `codewright eval` */
import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isAbsolute, parse, relative, sep } from 'node:path';
import { SandboxSource } from '../agent/sandbox-source.js';
import { type SandboxOptions, settingsOf } from '../backends/options.js';
import { entryModelOf, entryNameOf } from '../config/choose-model.js';
import type { Config } from '../config/config.js';
import { openTeam } from '../config/team.js';
import { inHome, packageVersion } from '../core/paths.js';
import { evaluate, pendingOf } from '../eval/evaluate.js';
import { openResultsLog, type Setup } from '../eval/results-log.js';
import { agentSolver, directSolver } from '../eval/solvers.js';
import { summarise } from '../eval/summary.js';
import { readTaskSet, type Task } from '../eval/task-set.js';
import { workspaceSettingsOf } from '../kernel/workspace/options.js';
import { openModel } from '../models/open-model.js';
import { Exit, interruptible, UsageError } from './exit.js';
import { type AgentFlags, agentOptionsOf } from './flags.js';
import type { Session } from './session.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';
import { progressOn, summaryLines } from './terminal/eval-view.js';
import { print, printJson, say } from './terminal/print-result.js';

interface EvalFlags extends AgentFlags {
  limit?: number;
  skip?: number;
  concurrency?: number;
  results?: string;
  fresh?: boolean;
  code: boolean;
}

const DEFAULT_CONCURRENCY = 4;

/** Runs the tasks that have no result yet, and reports on all. */
export async function evalSet(session: Session, path: string, flags: EvalFlags): Promise<number> {
  const { screen } = session;
  const tasks = choose(await readTaskSet(path), flags);
  const config = await loadConfig(flags);
  const sandbox = sandboxUnder(config, flags);
  // A policy is for the agent: tests may import what they like.
  const grader = session.own(
    new SandboxSource({ ...sandbox, policy: undefined }, screen.onProgress),
  );
  const { solver, setup, isEmbedded } = await openSubject(session, flags, config);
  // The embedded model takes one call at a time.
  const { concurrency = isEmbedded ? 1 : DEFAULT_CONCURRENCY } = flags;
  const resultsPath = flags.results ?? defaultResultsPath(path, setup);
  const log = session.own(await openResultsLog(resultsPath, setup, flags));

  for (const file of flags.code ? visibleIn(sandbox, [path, resultsPath]) : []) {
    const advice = sandbox.backend === 'local' ? 'Use another backend' : 'Move it elsewhere';
    screen.note(`Warning: the agent's code can read ${file}, and so the answers. ${advice}.`);
  }
  const done = tasks.length - pendingOf(tasks, log).length;
  screen.note(`Evaluating ${setup.model}. Results and transcripts go to ${resultsPath}`);
  if (done > 0) {
    screen.note(`${done} of ${tasks.length} are done already. To start again, add --fresh.`);
  }

  const onResult = progressOn(screen, { done, total: tasks.length });
  await interruptible((signal) =>
    evaluate(tasks, { solver, log, grader: () => grader.get(), concurrency, signal, onResult }),
  ).catch((error: unknown) => {
    if (log.results.size > 0) {
      screen.note('Finished tasks are kept. The same command goes on from here.');
    }
    throw error;
  });
  screen.clearStatus();

  const results = tasks.flatMap(({ key, line, id }) => {
    const result = log.results.get(key);
    return result ? [{ ...result, line, id }] : [];
  });
  const summary = summarise(results);
  if (flags.json) {
    const each = results.map(({ key: _key, ...rest }) => rest);
    printJson({ model: setup.model, resultsPath, ...summary, tasks: each });
  } else print(...summaryLines(summary));

  if (summary.errors === 0) return Exit.done;
  say('Some tasks met an error. The same command tries them again.');
  return Exit.failed;
}

function choose(all: Task[], flags: EvalFlags): Task[] {
  const { skip = 0, limit = all.length, language, code } = flags;
  const tasks = all.slice(skip, skip + limit);
  if (tasks.length === 0) {
    throw new UsageError(`--skip ${skip} leaves no task: the set has ${all.length}.`);
  }
  if (language === 'typescript' && tasks.some((task) => 'tests' in task)) {
    throw new UsageError("These tasks' tests are Python. Leave out --language typescript.");
  }
  if (!code && tasks.some(({ files = [] }) => files.length > 0)) {
    throw new UsageError('These tasks have files, which only code can read. Leave out --no-code.');
  }
  return tasks;
}

/** Those of the files that lie in a mount or in the working folder, or all if nothing is confined. */
function visibleIn(options: SandboxOptions, files: string[]): string[] {
  if (options.backend === 'local') return files;
  const { mounts, workDir, container, workspace } = settingsOf(options);
  const shared = [
    ...mounts.map(({ source }) => source),
    ...(workDir && !container ? [workDir] : []),
    ...(workspace ? [workspaceSettingsOf(workspace).path] : []),
  ];
  return files.filter((file) =>
    shared.some((folder) => {
      const way = relative(folder, realpathSync(file));
      return way.split(sep)[0] !== '..' && !isAbsolute(way);
    }),
  );
}

/** Opens the agent or bare model under test. It has no registry, so no task affects another. */
export async function openSubject(session: Session, flags: EvalFlags, config: Config) {
  const { onProgress } = session.screen;
  const options = agentOptionsOf(flags);
  const name = entryNameOf(config, flags.agent);
  const { providerOptions, headers, ...declared } = config.agents?.[name] ?? {};
  const instructions = flags.instructions ?? declared.instructions;
  const chosen = entryModelOf(config, { agent: name, model: options.model });
  const model = session.own(openModel(chosen, { onProgress, providerOptions, headers }));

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
    if (!model.small) return { ...about, solver: directSolver(model, instructions?.trim()) };
    throw new UsageError('The embedded model only writes code. For --no-code, give a --model.');
  }
  const own = { agent: flags.agent, tools: await loadTools(flags), onProgress };
  const team = session.own(await openTeam(config, { ...options, ...own, registry: false }));
  return { ...about, solver: agentSolver(team.agent) };
}

/** The same set, model and settings lead to the same file, so running a command again resumes it. */
function defaultResultsPath(setPath: string, setup: Setup): string {
  return inHome('evals', `${parse(setPath).name.slice(0, 50)}-${digestOf(setup)}.jsonl`);
}

function digestOf(value: unknown): string {
  // A new key for the same model changes no result.
  const text = JSON.stringify(value, (key, item: unknown) => (key === 'apiKey' ? undefined : item));
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
