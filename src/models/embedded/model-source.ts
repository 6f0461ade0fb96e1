/** How an embedded model is named, which of its files is run, and where the cache keeps that. */
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { cacheFolder } from '../../core/paths.js';

/** A longer context costs memory from the start, and small models make poor use of it. */
export const MAX_CONTEXT_TOKENS = 8192;

/** A model on Hugging Face. Without `file`, one is chosen from the repository. */
export interface HubSource {
  repo: string;
  file?: string;
}

/** The models to try when none is named, best first. All are licensed under Apache-2.0. */
export const DEFAULT_MODELS = [
  {
    repo: 'Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF',
    file: 'qwen2.5-coder-1.5b-instruct-q4_k_m.gguf',
  },
  { repo: 'HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF', file: 'smollm2-1.7b-instruct-q4_k_m.gguf' },
  // Some mirrors of the hub carry safetensors only.
  { repo: 'HuggingFaceTB/SmolLM2-1.7B-Instruct' },
] as const satisfies HubSource[];

/** What to install for the embedded model. */
export const RUNTIME_PACKAGE = 'node-llama-cpp@3.21.1';

/** Ends each message that says a model can't be used. */
export const HOW_TO_NAME_A_MODEL = [
  'Name a model with --model, CODEWRIGHT_MODEL or the `model` option:',
  '  local/<owner>/<repo>, local/<owner>/<repo>/<file>.gguf   from Hugging Face',
  '  local/<path>.gguf                                        from this machine',
  '  openai/<name>, anthropic/<name>, openrouter/<name>, ollama/<name>',
].join('\n');

/** From the usual balance of size and quality, through larger files, to poorer ones. */
const QUANTISATIONS = ['q4_k_m', 'q4_k', 'q5_k', 'q4_0', 'iq4', 'q6_k', 'q8_0', 'f16', 'q3_k'];

const PART_NUMBER = /-(\d{5})(?=-of-\d{5}\.gguf$)/i;

/** Reads what follows `local/`. Something that exists on disk wins over a name on the hub. */
export function parseSource(source: string, folder = '.'): HubSource | { path: string } {
  const path = resolve(folder, source.startsWith('~/') ? join(homedir(), source.slice(2)) : source);
  if (existsSync(path) || !isPlainPath(source)) return { path };

  const [owner, name, ...rest] = source.split('/');
  if (name === undefined || isGguf(name)) return { path };

  const repo = `${owner}/${name}`;
  if (rest.length === 0) return { repo };
  return isGguf(source) ? { repo, file: rest.join('/') } : { path };
}

/** The text that {@link parseSource} reads as this source. */
export function nameOf({ repo, file }: HubSource): string {
  return file === undefined ? repo : `${repo}/${file}`;
}

/** Whether a `/`-separated path stays inside any folder that it is joined to, on every OS. */
export function isPlainPath(path: string): boolean {
  return path.split('/').every((segment) => /^[a-z\d][\w.+-]*$/i.test(segment));
}

/** Whether a file is named as a GGUF file. */
export function isGguf(path: string): boolean {
  return /\.gguf$/i.test(path);
}

/** The GGUF file to run out of a repository's files. Of a split model, it is the first part. */
export function chooseGguf(paths: readonly string[]): string | undefined {
  return paths
    .filter((path) => isGguf(path) && !isAccessory(path) && !isLaterPart(path))
    .sort((a, b) => rankOf(a) - rankOf(b) || a.length - b.length || a.localeCompare(b))[0];
}

/** Whether `path` is one of the further parts of the split model that starts with `first`. */
export function continues(first: string, path: string): boolean {
  return path !== first && path.replace(PART_NUMBER, '-00001') === first;
}

function rankOf(path: string): number {
  const rank = QUANTISATIONS.findIndex((name) => path.toLowerCase().includes(name));
  return rank === -1 ? QUANTISATIONS.length : rank;
}

/** Vision projectors and calibration data share the format, but are not language models. */
function isAccessory(path: string): boolean {
  return /mmproj|imatrix\.gguf$/i.test(path);
}

function isLaterPart(path: string): boolean {
  return Number(PART_NUMBER.exec(path)?.[1]) > 1;
}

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
export async function findCachedDefault() {
  for (const source of DEFAULT_MODELS) {
    const path = await findCached(source);
    if (path) return { source, path };
  }
  return undefined;
}
