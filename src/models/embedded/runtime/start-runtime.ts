import type { Llama } from 'node-llama-cpp';
import { CodewrightError, importOptional, messageOf } from '../../../core/errors.js';
import { RUNTIME_PACKAGE } from '../status.js';
import { withForkableFlags } from './forkable-flags.js';
import { threadCounter, usableCpus } from './thread-count.js';

const OTHERWISE = 'Or name a hosted model with --model or CODEWRIGHT_MODEL, such as openai/<name>.';

/** llama.cpp, ready to load models. */
export interface Runtime {
  library: typeof import('node-llama-cpp');
  llama: Llama;
  /** Each receives llama.cpp's errors. It gives the reason for a failure only in its log. */
  errorListeners: Set<(message: string) => void>;
  /** One for each physical core that this process may use. */
  mostThreads: number;
  /** Fits the number of threads to the machine's load. Call it between batches. */
  adjustThreads(): void;
}

let starting: Promise<Runtime> | undefined;

/** Starts llama.cpp from a prebuilt binary. Its state is global, so a process has only one. */
export function startRuntime(): Promise<Runtime> {
  starting ??= start().catch((error: unknown) => {
    starting = undefined;
    throw error;
  });
  return starting;
}

async function start(): Promise<Runtime> {
  const library = await importOptional(() => import('node-llama-cpp'), {
    install: RUNTIME_PACKAGE,
    neededBy: 'The embedded model',
    otherwise: OTHERWISE,
  });

  const errorListeners: Runtime['errorListeners'] = new Set();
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

  const mostThreads = Math.min(llama.cpuMathCores, await usableCpus());
  const countThreads = threadCounter(mostThreads);
  const adjustThreads = () => {
    llama.maxThreads = countThreads();
  };

  return { library, llama, errorListeners, mostThreads, adjustThreads };
}
