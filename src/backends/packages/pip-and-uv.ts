/** Running uv or pip for one of this machine's Pythons, and explaining a failure. */

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { downloadFile } from '../../core/download.js';
import { messageOf } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import { placesOnPath } from '../../core/paths.js';
import { announce } from '../../core/progress.js';
import { clip, printable } from '../../core/text.js';
import { whenAborted } from '../../core/timing.js';
import { type InstallTask, pinsOf, readInstalled } from './installed.js';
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
import { formatRequirement, isPrerelease } from './requirements.js';

/** An install for one Python. */
type NativeTask = InstallTask & { executable: string; settings: PipSettings };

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
export async function runInstaller(task: NativeTask): Promise<void> {
  const uv = placesOnPath(process.platform === 'win32' ? 'uv.exe' : 'uv').find(isProgram);
  const installer = uv ? 'uv' : 'pip';
  const wanted = task.requirements.map(formatRequirement);
  announce(task.onProgress, `Installing ${wanted.join(', ')} with ${installer}.`);

  const pins = pinsOf(task.versions);
  // As a URL, as uv would split a path at its spaces.
  writeFileSync(join(task.scratch, 'constraints.txt'), pins.join('\n'));
  const limits =
    pins.length > 0
      ? ['--constraint', pathToFileURL(join(task.scratch, 'constraints.txt')).href]
      : [];
  const shared = ['--target', task.site, '--only-binary', ':all:', ...limits, '--', ...wanted];
  const { succeeded, output } = await (uv ? runUv(uv, shared, task) : runPip(shared, task));
  if (!succeeded) {
    const cause = (await causeOf(output, task)) ?? `${installer} failed.`;
    const quoted = clip(printable(withoutCredentials(output.trim())), MAX_QUOTED_CHARS);
    throw new Error(`${cause}\n\n${installer} said:\n${quoted}`);
  }

  // A setting such as dry-run lets an installer succeed at nothing, and that must not be cached.
  const present = (await readInstalled(task.site)).map(({ name }) => normaliseName(name));
  const missing = task.requirements.find(({ name }) => !present.includes(name));
  if (missing) throw new Error(`${installer} left ${missing.name} out. Check its configuration.`);
}

function runUv(uv: string, shared: string[], { executable, settings, ...task }: NativeTask) {
  const followsPip = !UV_INDEX_VARIABLES.some((variable) => process.env[variable]);
  const args = [
    ...['pip', 'install', '--python', executable, '--compile-bytecode', '--color', 'never'],
    // A link would share its content and its mode with uv's own cache.
    ...['--link-mode', 'copy'],
    ...(followsPip && settings.noIndex ? ['--no-index'] : []),
  ];
  return run(uv, [...args, ...shared], task, followsPip ? asUvVariables(settings) : {});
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

/** Installs with the Python's own pip or, if it has none, with one from the index. */
async function runPip(shared: string[], task: NativeTask) {
  const args = [
    ...['install', '--no-compile', '--no-user', '--no-input', '--no-color', '--progress-bar=off'],
    ...['--disable-pip-version-check', '--no-warn-conflicts', '--no-warn-script-location'],
    ...shared,
  ];
  // Despite --only-binary, pip builds a dependency that a wheel names by URL. A build needs a
  // second Python, which can't start with this home. pip's own ignores it, because of -I.
  const env = { PYTHONHOME: join(task.scratch, 'no-builds'), PIP_REQUIRE_VIRTUALENV: '0' };
  // With -I, neither the current folder nor PYTHONPATH can stand in for a module.
  const python = (...words: string[]) => run(task.executable, ['-I', ...words], task, env);

  let outcome = await python('-m', 'pip', ...args);
  if (!outcome.succeeded && /: No module named pip$/m.test(outcome.output)) {
    outcome = await python(join(await fetchPip(task), 'pip'), ...args);
  }

  // pip would compile the packages' own tests too, which are most of pandas. A file that does not
  // compile fails when it is imported, as it would have with pip.
  const tests = String.raw`[\\/]tests[\\/](?:.*[\\/])?test_[^\\/]*$`;
  if (outcome.succeeded) await python('-S', '-m', 'compileall', '-qq', '-x', tests, task.site);
  return outcome;
}

async function fetchPip(task: NativeTask): Promise<string> {
  const { executable, settings, scratch, signal } = task;
  const { output } = await run(executable, ['-I', '-V'], task);
  const [, python] = /^Python (\d+(?:\.\d+)+)/m.exec(output) ?? [];
  if (!python) throw new Error(`${executable} has no pip, and did not tell its version.`);

  const files = await listProject('pip', indexUrlsOf(settings), signal);
  const wheel = usableWheels('pip', files, { python, tags: supportedTags(python, []) }).find(
    ({ sha256, isYanked, version }) => sha256 && !isYanked && !isPrerelease(version),
  );
  if (!wheel) {
    throw new Error(
      `${executable} has no pip, and the index has none with a SHA-256 checksum. Install pip or uv.`,
    );
  }

  const path = join(scratch, wheel.name);
  await downloadFile(wheel, path, task);
  return path;
}

/** What a failed installer's output means, if that is known. */
async function causeOf(output: string, { settings, signal }: NativeTask) {
  // uv wraps its lines.
  const text = output.replace(/\s+/g, ' ');
  const known = CAUSES.find(([pattern]) => pattern.test(text))?.[1];
  const [, unmatched] = /No matching distribution found for ([\w.-]+)/.exec(text) ?? [];
  if (known || !unmatched) return known;

  // pip says the same of an unknown name, a missing wheel and a refusal, so the index is asked.
  const name = normaliseName(unmatched);
  const indexUrls = indexUrlsOf(settings);
  return listProject(name, indexUrls, signal).then(
    (files) => (files.length > 0 ? NO_WHEEL : unknownProject(name, indexUrls)),
    (error) => `pip found no wheel of ${name}. ${messageOf(error)}`,
  );
}

/**
 * Runs a program, with no shell, and gives the end of its stdout and stderr together. An abort kills
 * it, and is thrown once it can write no more.
 */
async function run(program: string, args: string[], task: InstallTask, env = {}) {
  const child = spawn(program, args, {
    env: { ...process.env, ...env, TMPDIR: task.scratch },
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
  });

  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output = (output + text).slice(-MAX_OUTPUT_CHARS);
    });
  }

  const listener = whenAborted(task.signal, () => {
    child.kill('SIGKILL');
    // Its own children may hold the pipes open.
    child.stdout.destroy();
    child.stderr.destroy();
  });
  const [code] = await once(child, 'close')
    .catch((cause: unknown) => {
      throw new Error(`${program} did not start (${messageOf(cause)}).`, { cause });
    })
    .finally(listener.cancel);
  task.signal.throwIfAborted();
  return { succeeded: code === 0, output };
}
