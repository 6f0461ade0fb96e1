import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheFolder } from '../../core/paths.js';
import { chooseGguf } from './gguf-choice.js';
import { DEFAULT_MODELS, type HubSource } from './model-source.js';

/** A path in the cache of models. A file takes its final name there only once it is whole. */
export function cachePath(...segments: string[]): string {
  return join(cacheFolder(), 'models', ...segments);
}

/** The path of a model's GGUF file, if the cache has it. */
export async function findCached({ repo, file }: HubSource): Promise<string | undefined> {
  const name =
    file ?? chooseGguf(await readdir(cachePath(repo), { recursive: true }).catch(() => []));
  if (name === undefined) return undefined;

  const path = cachePath(repo, name);
  return existsSync(path) ? path : undefined;
}

/** The best of the default models that the cache has. */
export async function findCachedDefault(): Promise<
  { source: HubSource; path: string } | undefined
> {
  for (const source of DEFAULT_MODELS) {
    const path = await findCached(source);
    if (path) return { source, path };
  }
  return undefined;
}
