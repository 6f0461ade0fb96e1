/** Starting llama.cpp, and loading a GGUF file into it. */
import { open } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { CodewrightError, importOptional, messageOf } from '../../core/errors.js';
import type { Model } from '../model.js';
import { generate, promptEncoder, REPLY_GRAMMAR, samplingFor } from './generate.js';
import { HOW_TO_NAME_A_MODEL, MAX_CONTEXT_TOKENS, RUNTIME_PACKAGE } from './model-source.js';
import { threadCounter, usableCpus } from './thread-count.js';

const OTHERWISE = 'Or name a hosted model with --model or CODEWRIGHT_MODEL, such as openai/<name>.';

/**
 * A batch can't be interrupted, so on a CPU it is kept to a second or two of work. There, flash
 * attention slows the writing that follows a long prompt.
 */
const CPU_CONTEXT_OPTIONS = { batchSize: 128, flashAttention: false };

/** llama.cpp logs from another thread, so the reason for a failure may come just after it. */
const LOG_DELAY_MS = 50;

/** Node's flags for a program that is given as text, and not as a file. */
const SOURCE_FLAG = /^(?:--(?:input-type|eval|print)(?:=|$)|-(?:e|p|pe)$)/;

/** llama.cpp, ready to load models. */
type Runtime = Awaited<ReturnType<typeof start>>;

let starting: Promise<Runtime> | undefined;

/** Starts llama.cpp from a prebuilt binary. Its state is global, so a process has only one. */
export function startRuntime(): Promise<Runtime> {
  starting ??= start().catch((error: unknown) => {
    starting = undefined;
    throw error;
  });
  return starting;
}

async function start() {
  const library = await importOptional(() => import('node-llama-cpp'), {
    install: RUNTIME_PACKAGE,
    neededBy: 'The embedded model',
    otherwise: OTHERWISE,
  });

  // llama.cpp gives the reason for a failure only in its log.
  const errorListeners = new Set<(message: string) => void>();
  const llama = await withForkableFlags(() =>
    library.getLlama({
      build: 'never',
      skipDownload: true,
      progressLogs: false,
      logLevel: library.LlamaLogLevel.error,
      logger: (_level, message) => {
        for (const listener of errorListeners) listener(message);
      },
    }),
  ).catch((cause: unknown) => {
    const message =
      `${RUNTIME_PACKAGE} has no prebuilt binary that runs on ${process.platform}-${process.arch} ` +
      `(${messageOf(cause)}). Install it again with its optional dependencies. ${OTHERWISE}`;
    throw new CodewrightError('missing-dependency', message, { cause });
  });

  // One for each physical core that this process may use.
  const mostThreads = Math.min(llama.cpuMathCores, await usableCpus());
  const countThreads = threadCounter(mostThreads);
  /** Fits the number of threads to the machine's load. Call it between batches. */
  const adjustThreads = () => {
    llama.maxThreads = countThreads();
  };

  return { library, llama, errorListeners, mostThreads, adjustThreads };
}

/**
 * Does `work` with those flags out of `process.execArgv`. The runtime tries its binary in a fork,
 * which inherits them and then refuses its file, or runs the user's program again. No fork can use
 * them, so one that starts elsewhere meanwhile loses nothing.
 */
export async function withForkableFlags<Result>(work: () => Promise<Result>): Promise<Result> {
  const own = process.execArgv;
  const isSourceFlag = (word = '') => SOURCE_FLAG.test(word);
  const isValue = (word: string, before?: string) => isSourceFlag(before) && !word.startsWith('-');

  process.execArgv = own.filter(
    (word, index) => !isSourceFlag(word) && !isValue(word, own[index - 1]),
  );
  try {
    return await work();
  } finally {
    process.execArgv = own;
  }
}

/** Loads a GGUF file. The result takes one call at a time. */
export async function loadModel(runtime: Runtime, path: string, signal: AbortSignal) {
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
    const encodePrompt = promptEncoder(library, model);

    const reply: Model['reply'] = (request) => {
      const grammarEvaluationState = request.wantsProse
        ? undefined
        : new library.LlamaGrammarEvaluationState({ model, grammar });
      const sampling = { ...samplingFor(request.messages), grammarEvaluationState };
      const prompt = encodePrompt(request.messages);
      return generate(sequence, prompt, { ...request, sampling, adjustThreads });
    };
    return { reply, close: () => model.dispose() };
  } catch (error) {
    await model.dispose();
    throw error;
  }
}

async function loadWeights({ llama, errorListeners }: Runtime, path: string, signal: AbortSignal) {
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
