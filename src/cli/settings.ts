/** codewright.yaml and .env, for the commands that run code. */
import type { Config } from '../config/config.js';
import { findConfig, loadEnvFile } from '../config/file/files.js';
import { mergeSandbox, sandboxOf } from '../config/merge-sandbox.js';
import type { SandboxOptions } from '../sandbox/options.js';
import { type SandboxFlags, sandboxOptionsOf } from './flags.js';

/** The file that `--config` names, or else the current folder's, unless `--no-config`. */
export function configPathOf({ config }: SandboxFlags): string | undefined {
  return config === false ? undefined : (config ?? findConfig('.'));
}

/** Reads that file, and the `.env` beside it or in the current folder. */
export async function loadConfig(flags: SandboxFlags): Promise<Config> {
  const path = configPathOf(flags);
  if (path !== undefined) return (await import('../config/file/read-config.js')).readConfig(path);
  if (flags.config !== false) await loadEnvFile('.');
  return {};
}

/** The file's top-level sandbox, under the flags. */
export function sandboxUnder(config: Config, flags: SandboxFlags): SandboxOptions {
  return mergeSandbox(sandboxOf(config, {}), sandboxOptionsOf(flags));
}
