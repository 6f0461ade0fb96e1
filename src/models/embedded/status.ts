import { createRequire } from 'node:module';
import { findCachedDefault } from './model-cache.js';
import { nameOf } from './model-source.js';

/** What to install for the embedded model. */
export const RUNTIME_PACKAGE = 'node-llama-cpp@3.21.1';

/**
 * Whether the embedded model could start now. `cached` names the default model that would be used
 * with no download. This uses no network and loads nothing.
 */
export async function embeddedModelStatus(): Promise<{
  runtimeInstalled: boolean;
  cached: string | undefined;
}> {
  const cached = await findCachedDefault();
  return { runtimeInstalled: isRuntimeInstalled(), cached: cached && nameOf(cached.source) };
}

function isRuntimeInstalled(): boolean {
  try {
    createRequire(import.meta.url).resolve('node-llama-cpp');
    return true;
  } catch {
    return false;
  }
}
