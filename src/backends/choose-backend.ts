import { CodewrightError } from '../core/errors.js';
import type { Backend } from '../kernel/backend.js';
import type { SandboxSettings } from './options.js';

const CREATE = {
  wasm: async (settings: SandboxSettings) =>
    (await import('./wasm/backend.js')).createWasmBackend(settings),
  native: async (settings: SandboxSettings) =>
    (await import('./native/backend.js')).createNativeBackend(settings),
  docker: async (settings: SandboxSettings) =>
    (await import('./docker/backend.js')).createDockerBackend(settings),
  local: async (settings: SandboxSettings) =>
    (await import('./local/backend.js')).createLocalBackend(settings),
};

/** The backend that was named, or else `native` if it passes its self-test, or else `wasm`. */
export async function chooseBackend(settings: SandboxSettings): Promise<Backend> {
  if (typeof settings.backend !== 'string') return settings.backend;
  if (settings.backend !== 'auto') return CREATE[settings.backend](settings);
  try {
    return await CREATE.native(settings);
  } catch (nativeFailure) {
    // A Python that the user named is never quietly swapped for another.
    if (!isUnavailable(nativeFailure) || settings.python !== undefined) throw nativeFailure;

    return CREATE.wasm(settings).catch((cause: unknown) => {
      if (!isUnavailable(cause)) throw cause;
      throw new CodewrightError(cause.code, `${cause.message} ${nativeFailure.message}`, { cause });
    });
  }
}

function isUnavailable(error: unknown): error is CodewrightError {
  return error instanceof CodewrightError && error.code === 'backend-unavailable';
}
