import { open } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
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

/**
 * A batch can't be interrupted, so on a CPU it is kept to a second or two of work. There, flash
 * attention slows the writing that follows a long prompt.
 */
const CPU_CONTEXT_OPTIONS = { batchSize: 128, flashAttention: false };

/** llama.cpp logs from another thread, so the reason for a failure may come just after it. */
const LOG_DELAY_MS = 50;

/** Loads a GGUF file. The result takes one call at a time. */
export async function loadModel(
  runtime: Runtime,
  path: string,
  signal: AbortSignal,
): Promise<Pick<Model, 'reply' | 'close'>> {
  const { library, llama, adjustThreads } = runtime;
  const model = await loadWeights(runtime, path, signal);

  try {
    // A context never uses more threads than were allowed when it was made.
    llama.maxThreads = runtime.mostThreads;
    const context = await model.createContext({
      contextSize: { max: MAX_CONTEXT_TOKENS },
      ...(model.gpuLayers === 0 && CPU_CONTEXT_OPTIONS),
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
          adjustThreads,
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
  if (!(await startsAsGguf(path))) {
    const message = `${path} is not a GGUF model file.\n${HOW_TO_NAME_A_MODEL}`;
    throw new CodewrightError('model-unavailable', message);
  }

  const logged: string[] = [];
  const listener = (message: string) => logged.push(message.trim());
  errorListeners.add(listener);

  try {
    return await llama.loadModel({ modelPath: path, loadSignal: signal });
  } catch (cause) {
    await sleep(LOG_DELAY_MS, undefined, { signal });
    const message =
      `Can't load ${path}. If it is damaged or incomplete, delete it and get it again.\n` +
      `llama.cpp says: ${logged[0] ?? messageOf(cause)}\n${HOW_TO_NAME_A_MODEL}`;
    throw new CodewrightError('model-unavailable', message, { cause });
  } finally {
    errorListeners.delete(listener);
  }
}

async function startsAsGguf(path: string): Promise<boolean> {
  const file = await open(path);
  try {
    const { buffer } = await file.read(Buffer.alloc(8), 0, 8, 0);
    const version = buffer.readUInt32LE(4);
    return buffer.toString('latin1', 0, 4) === 'GGUF' && (version === 2 || version === 3);
  } finally {
    await file.close();
  }
}
