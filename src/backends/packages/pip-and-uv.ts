/** Running uv or pip for one of this machine's Pythons, and explaining a failure. */
import { spawn } from 'node:child_process';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { downloadFile } from '../../core/download.js';
import { messageOf } from '../../core/errors.js';
import { placesOnPath } from '../../core/paths.js';
import type { Job } from '../../core/progress.js';
import { clip, printable } from '../../core/text.js';
import { whenAborted } from '../../core/timing.js';
import { readInstalled } from './installed.js';
import {
  listProject,
  NETWORK_ADVICE,
  SPELLING_ADVICE,
  supportedTags,
  unknownProject,
  usableWheels,
} from './package-index.js';
import {
  indexUrlsOf,
  type PipSettings,
  UV_INDEX_VARIABLES,
  withoutCredentials,
} from './pip-settings.js';
import {
  formatRequirement,
  isPrerelease,
  normaliseName,
  type Requirement,
} from './requirements.js';

/** What to install, for which Python, from where and to where. */
interface NativeTask {
  requirements: readonly Requirement[];
  site: string;
  scratch: string;
  executable: string;
  settings: PipSettings;
}

/** A program to run, with no shell. `env` is added to the host's own. */
interface Command {
  program: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
}

/** How a program ended. `output` is the end of its stdout and stderr together. */
interface Outcome {
  succeeded: boolean;
  output: string;
}

const MAX_OUTPUT_CHARS = 65_536;
const MAX_QUOTED_CHARS = 1500;

const NO_WHEEL =
  'No wheel fits this Python and the versions asked for, and source packages are never built. ' +
  'Ask for another version, or choose another Python.';

/** What pip or uv may print, and what it means. The first match counts. */
const CAUSES: readonly (readonly [RegExp, string])[] = [
  [
    /No space left on device|Disk quota exceeded/,
    'The disk is full. Free some space, or set CODEWRIGHT_CACHE to another folder.',
  ],
  [
    /DO NOT MATCH THE HASHES|Hash mismatch/,
    'A download does not match its checksum. Try again, and check any mirror in between.',
  ],
  [
    /401 Unauthorized|403 Forbidden|error 40[13]/,
    'The index refused the request. Check the credentials in its URL.',
  ],
  [
    /Retry\(total=0|Max retries exceeded|Failed to fetch|error sending request/,
    `The index can't be reached. ${NETWORK_ADVICE}`,
  ],
  [
    /not found in the package registry/,
    `The index has no package of that name. ${SPELLING_ADVICE}`,
  ],
  [
    /no-builds|URL dependenc|Building source distributions/,
    'A package depends on a URL that is not a wheel of the index. Ask for another version of it.',
  ],
  [/no usable wheels|no wheels|no version of|is available|requires a different Python/, NO_WHEEL],
  [
    /ResolutionImpossible|No solution found/,
    'The versions asked for conflict. Loosen or drop one of them.',
  ],
];

/** Fills the task's site-packages folder, with uv if it is on PATH, else with pip. */
export async function runInstaller(task: NativeTask, job: Job): Promise<void> {
  const uv = uvCommand(task);
  const installer = uv ? 'uv' : 'pip';
  const wanted = task.requirements.map(formatRequirement).join(', ');
  job.onProgress({ type: 'notice', message: `Installing ${wanted} with ${installer}.` });

  const outcome = await (uv ? runCommand(uv, job.signal) : installWithPip(task, job));
  if (!outcome.succeeded) throw await explainFailure(installer, outcome.output, task, job.signal);

  // A setting such as dry-run lets an installer succeed at nothing, and that must not be cached.
  const present = (await readInstalled(task.site)).map(({ name }) => normaliseName(name));
  const missing = task.requirements.find(({ name }) => !present.includes(name));
  if (missing) throw new Error(`${installer} left ${missing.name} out. Check its configuration.`);
}

/** The command that does a task with uv, if uv is on PATH. */
function uvCommand(task: NativeTask): Command | undefined {
  const name = process.platform === 'win32' ? 'uv.exe' : 'uv';
  const program = placesOnPath(name).find(isProgram);
  if (program === undefined) return undefined;

  const followsPip = !UV_INDEX_VARIABLES.some((variable) => process.env[variable]);
  const args = [
    ...['pip', 'install', '--python', task.executable, '--target', task.site],
    ...['--only-binary', ':all:', '--compile-bytecode', '--color', 'never'],
    // A link would share its content and its mode with uv's own cache.
    ...['--link-mode', 'copy'],
    ...(followsPip && task.settings.noIndex ? ['--no-index'] : []),
    ...['--', ...task.requirements.map(formatRequirement)],
  ];
  const env = { ...(followsPip && asUvVariables(task.settings)), TMPDIR: task.scratch };
  return { program, args, env };
}

/**
 * uv reads none of pip's settings, so it would ask PyPI for a name that was meant for a private
 * index. They go in variables because any user can read a command line.
 */
function asUvVariables(settings: PipSettings): NodeJS.ProcessEnv {
  // pip passes over a missing folder, where uv would fail.
  const links = settings.findLinks.filter((link) => link.includes('://') || existsSync(link));
  return {
    UV_INDEX_URL: settings.indexUrl,
    UV_EXTRA_INDEX_URL: settings.extraIndexUrls.join(' ') || undefined,
    UV_FIND_LINKS: links.join(',') || undefined,
    SSL_CERT_FILE: process.env.SSL_CERT_FILE ?? settings.cert,
  };
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Does a task with the Python's own pip or, if it has none, with one from the index. */
async function installWithPip(task: NativeTask, job: Job): Promise<Outcome> {
  let outcome = await runCommand(pipCommand(task, ['-m', 'pip']), job.signal);
  if (!outcome.succeeded && /: No module named pip$/m.test(outcome.output)) {
    const wheel = await fetchPip(task, job);
    outcome = await runCommand(pipCommand(task, [join(wheel, 'pip')]), job.signal);
  }

  // A file that does not compile fails when it is imported, as it would have with pip.
  if (outcome.succeeded) await runCommand(compileCommand(task), job.signal);
  return outcome;
}

function pipCommand(task: NativeTask, pip: string[]): Command {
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
function compileCommand({ executable, site }: NativeTask): Command {
  const tests = String.raw`[\\/]tests[\\/](?:.*[\\/])?test_[^\\/]*$`;
  return { program: executable, args: ['-I', '-S', '-m', 'compileall', '-qq', '-x', tests, site] };
}

async function fetchPip({ executable, settings, scratch }: NativeTask, job: Job): Promise<string> {
  const { output } = await runCommand({ program: executable, args: ['-I', '-V'] }, job.signal);
  const [, python] = /^Python (\d+(?:\.\d+)+)/m.exec(output) ?? [];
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

/** Turns a failed installer's output into an error that names the cause, then quotes it. */
async function explainFailure(
  installer: string,
  output: string,
  task: NativeTask,
  signal: AbortSignal,
): Promise<Error> {
  // uv wraps its lines.
  const text = output.replace(/\s+/g, ' ');
  const [, unmatched] = /No matching distribution found for ([\w.-]+)/.exec(text) ?? [];
  const cause =
    CAUSES.find(([pattern]) => pattern.test(text))?.[1] ??
    (unmatched && (await whyUnmatched(normaliseName(unmatched), task, signal)));

  const quoted = clip(printable(withoutCredentials(output.trim())), MAX_QUOTED_CHARS);
  return new Error(`${cause ?? `${installer} failed.`}\n\n${installer} said:\n${quoted}`);
}

/** pip says the same of an unknown name, a missing wheel and a refusal, so the index is asked. */
async function whyUnmatched(name: string, task: NativeTask, signal: AbortSignal): Promise<string> {
  const indexUrls = indexUrlsOf(task.settings);
  try {
    const files = await listProject(name, indexUrls, signal);
    return files.length > 0 ? NO_WHEEL : unknownProject(name, indexUrls);
  } catch (error) {
    return `pip found no wheel of ${name}. ${messageOf(error)}`;
  }
}

/** Runs a command to its end. An abort kills it, and is thrown once it can write no more. */
function runCommand({ program, args, env }: Command, signal: AbortSignal): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      windowsHide: true,
    });

    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-MAX_OUTPUT_CHARS);
      });
    }

    const listener = whenAborted(signal, () => {
      child.kill('SIGKILL');
      // Its own children may hold the pipes open.
      child.stdout.destroy();
      child.stderr.destroy();
    });
    child.on('error', (cause) => {
      reject(new Error(`${program} did not start (${cause.message}).`, { cause }));
    });
    child.on('close', (code) => {
      listener.cancel();
      if (signal.aborted) reject(signal.reason);
      else resolve({ succeeded: code === 0, output });
    });
  });
}
