import { inHome } from '../core/paths.js';
import type { Config } from './config.js';

/** The registry's folder: the one given, or the config's, or the usual one. */
export function registryFolder(config: Config, given: string | false | undefined): string {
  return given || config.toolsmith?.registry || inHome('tools');
}
