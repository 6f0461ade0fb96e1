import { open } from 'node:fs/promises';
import type { LlamaModel } from 'node-llama-cpp';
import { CodewrightError, messageOf } from '../../../core/errors.js';
import type { Model } from '../../model.js';
import { HOW_TO_NAME_A_MODEL } from '../model-source.js';
import { promptEncoder } from './chat-prompt.js';
import { REPLY_GRAMMAR, samplingFor } from './decoding.js';
import { generate } from './generate.js';
import type { Runtime } from './start-runtime.js';

/** A longer context costs memory from the start, and small models make poor use of it. */
const MAX_CONTEXT_TOKENS = 8192;

/** A batch can't be interrupted, so on a CPU it is kept to about a second of work. */
const CPU_BATCH_TOKENS = 128;

/** Loads a GGUF file. The result takes one call at a time. */
export async function loadModel(
  runtime: Runtime,
  path: string,
  signal: AbortSignal,
): Promise<Pick<Model, 'reply' | 'close'>> {
  const { library, llama } = runtime;
  const model = await loadWeights(runtime, path, signal);

  try {
    const context = await model.createContext({
      contextSize: { max: MAX_CONTEXT_TOKENS },
      batchSize: model.gpuLayers === 0 ? CPU_BATCH_TOKENS : undefined,
      threads: llama.maxThreads,
      createSignal: signal,
    });
    const sequence = context.getSequence();
    const grammar = await llama.createGrammar({ grammar: REPLY_GRAMMAR });
    const encodePrompt = promptEncoder(runtime, model);

    return {
      reply: ({ messages, signal, onText }) =>
        generate(sequence, encodePrompt(messages), {
          signal,
          onText,
          sampling: {
            ...samplingFor(messages),
            grammarEvaluationState: new library.LlamaGrammarEvaluationState({ model, grammar }),
          },
        }),
      close: () => model.dispose(),
    };
  } catch (error) {
    await model.dispose();
    throw error;
  }
}

async function loadWeights(
  { llama, errorListeners }: Runtime,
  path: string,
  signal: AbortSignal,
): Promise<LlamaModel> {
  const logged: string[] = [];
  const listener = (message: string) => logged.push(message.trim());
  errorListeners.add(listener);

  try {
    if (!(await startsAsGguf(path))) throw new Error('it is not a GGUF file');
    return await llama.loadModel({ modelPath: path, loadSignal: signal });
  } catch (cause) {
    signal.throwIfAborted();
    const message =
      `Can't load ${path}: ${logged[0] ?? messageOf(cause)}.\n` +
      `If the file is damaged, delete it and get it again.\n${HOW_TO_NAME_A_MODEL}`;
    throw new CodewrightError('model-unavailable', message, { cause });
  } finally {
    errorListeners.delete(listener);
  }
}

async function startsAsGguf(path: string): Promise<boolean> {
  const file = await open(path);
  try {
    const { buffer } = await file.read(Buffer.alloc(4), 0, 4, 0);
    return buffer.toString() === 'GGUF';
  } finally {
    await file.close();
  }
}
