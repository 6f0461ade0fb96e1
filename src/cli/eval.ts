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
import type { ProgressListener } from '../core/progress.js';
import { printable } from '../core/text.js';
import { evaluate, pendingOf } from '../eval/evaluate.js';
import { openResultsLog, type Setup, type TaskResult } from '../eval/results-log.js';
import { agentSolver, directSolver, type Solver } from '../eval/solvers.js';
import { summarise } from '../eval/summary.js';
import { readTaskSet, type Task } from '../eval/task-set.js';
import { openModel } from '../models/open-model.js';
import { Exit, interruptible, UsageError } from './exit.js';
import { type AgentFlags, agentOptionsOf } from './flags.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';
import { progressOn, summaryLines } from './terminal/eval-view.js';
import { printJson } from './terminal/print-result.js';
import { Screen } from './terminal/screen.js';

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
export async function evalSet(path: string, flags: EvalFlags): Promise<number> {
  const screen = new Screen();
  const { onProgress } = screen;
  const note = (text: string) => screen.line(screen.colors.dim(printable(text)));

  const tasks = choose(await readTaskSet(path), flags);
  const config = await loadConfig(flags);
  const sandbox = sandboxUnder(config, flags);
  // A policy is for the agent: tests may import what they like.
  const grader = new SandboxSource({ ...sandbox, policy: undefined }, onProgress);
  const subject = await openSubject(flags, config, onProgress);
  const { solver, setup, isEmbedded } = subject;
  const { concurrency = isEmbedded ? 1 : DEFAULT_CONCURRENCY } = flags;
  const resultsPath = flags.results ?? defaultResultsPath(path, setup);

  const log = await openResultsLog(resultsPath, setup, flags).catch(async (error: unknown) => {
    await subject.close();
    throw error;
  });
  try {
    for (const file of flags.code ? visibleIn(sandbox, [path, resultsPath]) : []) {
      const advice = sandbox.backend === 'local' ? 'Use another backend' : 'Move it elsewhere';
      note(`Warning: the agent's code can read ${file}, and so the answers. ${advice}.`);
    }
    const done = tasks.length - pendingOf(tasks, log).length;
    note(`Evaluating ${setup.model}. Results and transcripts go to ${resultsPath}`);
    if (done > 0) note(`${done} of ${tasks.length} are done already. To start again, add --fresh.`);

    const onResult = progressOn(screen, { done, total: tasks.length });
    await interruptible((signal) =>
      evaluate(tasks, { solver, log, grader: () => grader.get(), concurrency, signal, onResult }),
    );
  } catch (error) {
    if (log.results.size > 0) note('Finished tasks are kept. The same command goes on from here.');
    throw error;
  } finally {
    screen.clearStatus();
    await Promise.all([subject.close(), grader.close(), log.close()]);
  }

  const results = tasks.flatMap(({ key, line, id }) => {
    const result = log.results.get(key);
    return result ? [{ ...result, line, id }] : [];
  });
  return report(results, { model: setup.model, resultsPath }, flags);
}

function choose(all: Task[], { skip = 0, limit = all.length, language }: EvalFlags): Task[] {
  const tasks = all.slice(skip, skip + limit);
  if (tasks.length === 0) {
    throw new UsageError(`--skip ${skip} leaves no task: the set has ${all.length}.`);
  }
  if (language === 'typescript' && tasks.some((task) => 'tests' in task)) {
    throw new UsageError("These tasks' tests are Python. Leave out --language typescript.");
  }
  return tasks;
}

/** Those of the files that lie in a mount or in the working folder, or all if nothing is confined. */
function visibleIn(options: SandboxOptions, files: string[]): string[] {
  if (options.backend === 'local') return files;
  const { mounts, workDir, container } = settingsOf(options);
  const shared = [
    ...mounts.map(({ source }) => source),
    ...(workDir && !container ? [workDir] : []),
  ];
  return files.filter((file) =>
    shared.some((folder) => {
      const way = relative(folder, realpathSync(file));
      return way.split(sep)[0] !== '..' && !isAbsolute(way);
    }),
  );
}

function report(results: TaskResult[], about: object, { json }: EvalFlags): number {
  const summary = summarise(results);
  if (json)
    printJson({ ...about, ...summary, tasks: results.map(({ key: _key, ...rest }) => rest) });
  else process.stdout.write(`${summaryLines(summary).join('\n')}\n`);

  if (summary.errors === 0) return Exit.done;
  process.stderr.write('Some tasks met an error. The same command tries them again.\n');
  return Exit.failed;
}

/** The agent or bare model under test. */
interface Subject {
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
  const name = entryNameOf(config, flags.agent);
  if (!flags.code) options.instructions ??= config.agents?.[name]?.instructions;
  const model = openModel(entryModelOf(config, { agent: name, model: options.model }), {
    onProgress,
  });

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
function defaultResultsPath(setPath: string, setup: Setup): string {
  return inHome('evals', `${parse(setPath).name.slice(0, 50)}-${digestOf(setup)}.jsonl`);
}

function digestOf(value: unknown): string {
  // A new key for the same model changes no result.
  const text = JSON.stringify(value, (key, item: unknown) => (key === 'apiKey' ? undefined : item));
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
