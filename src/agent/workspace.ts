import { abortable } from '../core/timing.js';
import type { FileInfo } from '../sandbox/cell-result.js';
import type { Kernel } from '../sandbox/kernel.js';
import { collectFiles, type LoadedFile, type OutputFile } from '../sandbox/kernel-files.js';
import type { KernelOptions, Sandbox } from '../sandbox/sandbox.js';
import { History } from './history.js';

/** The kernel and history of one run, or of all the runs of a conversation. */
export class Workspace {
  readonly history = new History();
  readonly #closing = new AbortController();
  #opening: Promise<Kernel> | undefined;
  #ready: Promise<Kernel> | undefined;
  #onApproval: KernelOptions['onApproval'];

  /** Starts the kernel and sends it files, in the background: the model need not wait for this. */
  prepare(sandbox: Sandbox, { tools, onApproval }: KernelOptions, files: LoadedFile[]): void {
    this.#onApproval = onApproval;
    this.#opening ??= sandbox
      .open({
        tools,
        signal: this.#closing.signal,
        // Each run of a conversation brings its own handler.
        onApproval: onApproval && ((call) => (this.#onApproval ?? onApproval)(call)),
      })
      .catch((error: unknown) => {
        this.#opening = undefined;
        throw error;
      });

    this.#ready = this.#opening.then(async (kernel) => {
      await Promise.all(files.map(({ name, data }) => kernel.writeFile(name, data)));
      return kernel;
    });
    // A failure is thrown when the kernel is first needed.
    this.#ready.catch(() => {});
  }

  kernel(signal?: AbortSignal): Promise<Kernel> {
    return abortable(this.#ready ?? Promise.reject(new Error('prepare comes first')), signal);
  }

  /** The files as they stand now. With none to fetch, the kernel is not waited for. */
  async collect(files: FileInfo[]): Promise<OutputFile[]> {
    return files.length === 0 ? [] : collectFiles(await this.kernel(), files);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const kernel = await this.#opening?.catch(() => undefined);
    await kernel?.close();
  }
}
