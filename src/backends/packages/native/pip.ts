import { join } from 'node:path';
import { downloadFile } from '../../../core/download.js';
import type { Job } from '../../../core/progress.js';
import { listProject, usableWheels } from '../package-index.js';
import { indexUrlsOf } from '../pip-settings.js';
import { formatRequirement } from '../standards/requirement.js';
import { isPrerelease, parseVersion } from '../standards/version.js';
import { supportedTags } from '../standards/wheel-name.js';
import { type Command, type Outcome, runCommand } from './command.js';
import type { InstallTask } from './task.js';

/** Does a task with the Python's own pip or, if it has none, with one from the index. */
export async function installWithPip(task: InstallTask, job: Job): Promise<Outcome> {
  const outcome = await runPip(task, job);
  // A file that does not compile fails when it is imported, as it would have with pip.
  if (outcome.succeeded) await runCommand(compileCommand(task), job.signal);
  return outcome;
}

async function runPip(task: InstallTask, job: Job): Promise<Outcome> {
  const outcome = await runCommand(pipCommand(task, ['-m', 'pip']), job.signal);
  if (outcome.succeeded || !/: No module named pip$/m.test(outcome.output)) return outcome;

  const wheel = await fetchPip(task, job);
  return runCommand(pipCommand(task, [join(wheel, 'pip')]), job.signal);
}

function pipCommand(task: InstallTask, pip: string[]): Command {
  const args = [
    // With -I, neither the current folder nor PYTHONPATH can stand in for a module.
    ...['-I', ...pip, 'install', '--target', task.site, '--only-binary', ':all:', '--no-compile'],
    ...['--no-user', '--no-input', '--no-color', '--progress-bar', 'off'],
    ...['--disable-pip-version-check', '--no-warn-conflicts', '--no-warn-script-location'],
    ...['--', ...task.requirements.map(formatRequirement)],
  ];
  const env = {
    TMPDIR: task.scratch,
    PIP_REQUIRE_VIRTUALENV: '0',
    // Despite --only-binary, pip builds a dependency that a wheel names by URL. A build needs a
    // second Python, which can't start with this home. pip's own ignores it, because of -I.
    PYTHONHOME: join(task.scratch, 'no-builds'),
  };
  return { program: task.executable, args, env };
}

/** pip would compile the packages' own tests too, which are most of pandas. */
function compileCommand({ executable, site }: InstallTask): Command {
  const tests = String.raw`[\\/]tests[\\/](?:.*[\\/])?test_[^\\/]*$`;
  return { program: executable, args: ['-I', '-S', '-m', 'compileall', '-qq', '-x', tests, site] };
}

async function fetchPip({ executable, settings, scratch }: InstallTask, job: Job): Promise<string> {
  const { output } = await runCommand({ program: executable, args: ['-I', '-V'] }, job.signal);
  const python = parseVersion(/^Python ([\d.]*\d)/m.exec(output)?.[1] ?? '');
  if (!python) throw new Error(`${executable} has no pip, and did not tell its version.`);

  const files = await listProject('pip', indexUrlsOf(settings), job.signal);
  const wheel = usableWheels('pip', files, { python, tags: supportedTags(python, []) }).find(
    ({ sha256, isYanked, version }) => sha256 && !isYanked && !isPrerelease(version),
  );
  if (!wheel) {
    throw new Error(
      `${executable} has no pip, and the index has none with a SHA-256 checksum. Install pip or uv.`,
    );
  }

  const path = join(scratch, wheel.name);
  await downloadFile(wheel, path, job);
  return path;
}
