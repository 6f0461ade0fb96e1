/** Where a config, its `.env` and its registry are. Finding no file loads no parser. */
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText } from '../core/decode-text.js';
import { inHome } from '../core/paths.js';
import { readHostFile } from '../kernel/files.js';
import type { Config } from './config.js';
import { invalidConfig } from './mistakes.js';

const MAX_KB = 256;

/** The path of `codewright.yaml` or `codewright.yml` in that folder, and in no other. */
export function findConfig(folder: string): string | undefined {
  const found = ['codewright.yaml', 'codewright.yml']
    .map((name) => join(folder, name))
    .filter((path) => existsSync(path));
  if (found.length > 1) throw invalidConfig(`Both ${found.join(' and ')} exist. Keep one of them.`);
  return found[0];
}

/** Puts the folder's `.env`, if any, into `process.env`, without replacing what is set. */
export async function loadEnvFile(folder: string): Promise<void> {
  for (const [name, value] of Object.entries(await readEnvFile(folder))) {
    process.env[name] ??= value;
  }
}

/** The variables of the folder's `.env`, if it has one. */
export async function readEnvFile(folder: string): Promise<Record<string, string>> {
  const path = join(folder, '.env');
  // Python's virtual environments often have this name.
  if (!existsSync(path) || statSync(path).isDirectory()) return {};

  const { parse } = await import('dotenv');
  return parse(await readSettingsText(path));
}

/** A settings file's text, with every line ending in `\n`. */
export async function readSettingsText(path: string): Promise<string> {
  const tooLarge = () => invalidConfig(`${path} is over the limit of ${MAX_KB} KB.`);
  const bytes = await readHostFile(path, MAX_KB * 1024, tooLarge);
  return decodeText(bytes, path).replace(/\r\n?/g, '\n');
}

/** The registry's folder: the one given, or the config's, or the usual one. */
export function registryFolder(config: Config, given?: string | false): string {
  return given || config.toolsmith?.registry || inHome('tools');
}
