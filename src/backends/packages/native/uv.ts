import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { placesOnPath } from '../../../core/paths.js';
import type { PipSettings } from '../pip-settings.js';
import { formatRequirement } from '../standards/requirement.js';
import type { Command } from './command.js';
import type { InstallTask } from './task.js';

/** The variables that tell uv where packages come from. */
export const UV_INDEX_VARIABLES = [
  'UV_DEFAULT_INDEX',
  'UV_INDEX',
  'UV_INDEX_URL',
  'UV_EXTRA_INDEX_URL',
  'UV_FIND_LINKS',
];

/** The command that does a task with uv, if uv is on PATH. */
export function uvCommand(task: InstallTask): Command | undefined {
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
