/** codewright.yaml and .env, for the commands that run code. */

import { dirname } from 'node:path';
import type { SandboxOptions } from '../backends/options.js';
import type { Config } from '../config/config.js';
import { findConfig, loadEnvFile, readEnvFile } from '../config/files.js';
import { mergeSandbox, sandboxOf } from '../config/merge-sandbox.js';
import { localTimeZone } from '../core/time-zone.js';
import type { Tool } from '../tools/tool.js';
import { UsageError } from './exit.js';
import { checkOutFolder } from './files.js';
import { type SandboxFlags, sandboxOptionsOf } from './flags.js';

/** The config, and the sandbox and tools that the flags ask for. It also checks `--out`. */
export async function loadSettings(flags: SandboxFlags) {
  const config = await loadConfig(flags);
  const settings = { config, sandbox: sandboxUnder(config, flags), tools: await loadTools(flags) };
  const hasAgents = config.agents !== undefined;
  if (flags.apply && !settings.sandbox.workspace && !hasAgents) {
    throw new UsageError('--apply needs a workspace, such as --workspace .');
  }
  await checkOutFolder(flags.out);
  return settings;
}

/** The file that `--config` names, or else the current folder's, unless `--no-config`. */
export function configPathOf({ config }: SandboxFlags): string | undefined {
  return config === false ? undefined : (config ?? findConfig('.'));
}

/** Reads that file, and the `.env` beside it or in the current folder. */
export async function loadConfig(flags: SandboxFlags): Promise<Config> {
  const config = await readOwnConfig(flags);
  const timeZone = config.sandbox?.timeZone ?? localTimeZone();
  // In place, as the lines of its mistakes are kept by its identity.
  return Object.assign(config, { sandbox: { ...config.sandbox, timeZone } });
}

async function readOwnConfig(flags: SandboxFlags): Promise<Config> {
  const path = configPathOf(flags);
  if (path !== undefined) return (await import('../config/read-config.js')).readConfig(path);
  if (flags.config !== false) await loadEnvFile('.');
  return {};
}

/**
 * Takes CODEWRIGHT_HOME from `.env`, so that a command finds the runs that `run` recorded. It takes
 * nothing else, since a run that is resumed reads the `.env` that it began with.
 */
export async function loadHome({ config }: SandboxFlags): Promise<void> {
  if (config === false) return;
  const { CODEWRIGHT_HOME: home } = await readEnvFile(config === undefined ? '.' : dirname(config));
  if (home !== undefined) process.env.CODEWRIGHT_HOME ??= home;
}

/** The file's top-level sandbox, under the flags. */
export function sandboxUnder(config: Config, flags: SandboxFlags): SandboxOptions {
  return mergeSandbox(sandboxOf(config), sandboxOptionsOf(flags));
}

/** The tools of the modules that `--tools` names. They run on the host, unconfined. */
export async function loadTools({ tools: paths = [] }: SandboxFlags): Promise<Tool[]> {
  if (paths.length === 0) return [];
  const { loadToolModule } = await import('../config/user-modules.js');

  const tools: Tool[] = [];
  for (const path of paths) tools.push(...(await loadToolModule(path)));
  return [...new Set(tools)];
}
