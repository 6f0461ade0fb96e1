import { createRequire } from 'node:module';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { abortable, LinkedStop } from '../../core/timing.js';
import type { Model, ModelContext, ModelRequest, Reply, Traits } from '../model.js';
import {
  findCachedDefault,
  HOW_TO_NAME_A_MODEL,
  MAX_CONTEXT_TOKENS,
  nameOf,
} from './model-source.js';

/** A model that is in memory. It takes one call at a time. */
type LoadedModel = Pick<Model, 'name' | 'reply' | 'close'>;

/**
 * A model that runs in this process. Nothing is downloaded or loaded until the first reply.
 *
 * `source` is a Hugging Face `owner/repo` or `owner/repo/file.gguf`, or the path of a GGUF file or
 * of a folder of safetensors. Without it, the best default model that can be had is used.
 */
export class EmbeddedModel implements Model {
  readonly small = true;
  readonly traits: Traits = {
    calling: 'text',
    takesImages: false,
    contextTokens: MAX_CONTEXT_TOKENS,
  };

  readonly #source: string | undefined;
  readonly #context: ModelContext;
  readonly #calls = new Set<AbortController>();
  #queue: Promise<unknown> = Promise.resolve();
  #loaded: LoadedModel | undefined;
  #closing: Promise<void> | undefined;

  constructor(source: string | undefined, context: ModelContext) {
    this.#source = source;
    this.#context = context;
  }

  /** Which default model runs is only known once it is loaded. */
  get name(): string {
    const source = this.#source ?? this.#loaded?.name;
    return source === undefined ? 'local' : `local/${source}`;
  }

  async reply(request: ModelRequest): Promise<Reply> {
    request.signal.throwIfAborted();
    if (this.#closing) throw closedError();

    const call = new LinkedStop(request.signal);
    this.#calls.add(call);

    const turn = this.#queue.then(() => this.#answer({ ...request, signal: call.signal }));
    this.#queue = turn.catch(() => {});

    try {
      // Native work stops only between batches. The next call waits for that; this caller need not.
      return await abortable(turn, call.signal);
    } finally {
      call.unlink();
      this.#calls.delete(call);
    }
  }

  close(): Promise<void> {
    for (const call of this.#calls) call.abort(closedError());
    this.#closing ??= this.#queue.then(() => this.#loaded?.close());
    return this.#closing;
  }

  async #answer(request: ModelRequest): Promise<Reply> {
    request.signal.throwIfAborted();
    try {
      this.#loaded ??= await this.#load(request.signal);
      return await this.#loaded.reply(request);
    } catch (cause) {
      if (cause instanceof CodewrightError) throw cause;
      const message = `The embedded model failed: ${messageOf(cause)}\n${HOW_TO_NAME_A_MODEL}`;
      throw new CodewrightError('model-failed', message, { cause });
    }
  }

  async #load(signal: AbortSignal): Promise<LoadedModel> {
    // The runtime comes first, so that nobody downloads a gigabyte only to learn that it can't run.
    const { startRuntime, loadModel } = await import('./runtime.js');
    const runtime = await startRuntime();

    const { obtainModel } = await import('./obtain-model.js');
    const file = await obtainModel(this.#source, { signal, onProgress: this.#context.onProgress });

    return { name: file.name, ...(await loadModel(runtime, file.path, signal)) };
  }
}

function closedError(): CodewrightError {
  return new CodewrightError('closed', 'The embedded model is closed. Create another agent.');
}

/**
 * Whether the embedded model could start now. `cached` names the default model that would be used
 * with no download. This uses no network and loads nothing.
 */
export async function embeddedModelStatus() {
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
