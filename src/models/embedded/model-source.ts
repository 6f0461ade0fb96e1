import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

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

/** Ends each message that says a model can't be used. */
export const HOW_TO_NAME_A_MODEL = [
  'Name a model with --model, CODEWRIGHT_MODEL or the `model` option:',
  '  local/<owner>/<repo>, local/<owner>/<repo>/<file>.gguf   from Hugging Face',
  '  local/<path>.gguf                                        from this machine',
  '  openai/<name>, anthropic/<name>, openrouter/<name>, ollama/<name>',
].join('\n');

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
