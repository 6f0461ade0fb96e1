import { realpathSync } from 'node:fs';
import { isAbsolute, relative, sep } from 'node:path';
import { SandboxSource } from '../../agent/sandbox-source.js';
import { type SandboxOptions, settingsOf } from '../../backends/options.js';
import { printable } from '../../core/text.js';
import { evaluate, pendingOf } from '../../eval/evaluate.js';
import { openResultsLog, type TaskResult } from '../../eval/results-log.js';
import { summarise } from '../../eval/summary.js';
import { readTaskSet, type Task } from '../../eval/task-set.js';
import { Exit, interruptible, UsageError } from '../exit.js';
import { loadConfig, sandboxUnder } from '../settings.js';
import { printJson } from '../terminal/print-result.js';
import { sendConsoleToStderr } from '../terminal/redirect-console.js';
import { Screen } from '../terminal/screen.js';
import type { EvalFlags } from './eval-command.js';
import { defaultResultsPath, openSubject } from './eval-setup.js';
import { progressOn, summaryLines } from './eval-view.js';

const DEFAULT_CONCURRENCY = 4;

/** `codewright eval` */
export async function evalSet(path: string, flags: EvalFlags): Promise<number> {
  sendConsoleToStderr();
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
