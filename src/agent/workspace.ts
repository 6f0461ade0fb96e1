import { randomInt } from 'node:crypto';
import { abortable } from '../core/timing.js';
import type { FileInfo } from '../sandbox/cell-result.js';
import type { Kernel } from '../sandbox/kernel.js';
import {
  collectFiles,
  isAboutFile,
  type LoadedFile,
  type OutputFile,
} from '../sandbox/kernel-files.js';
import { mediaTypeOf } from '../sandbox/media-type.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import type { AnyTool } from '../tools/python-tool.js';

/** The kernel of one run, or of the runs of a conversation. */
export class Workspace {
  /** The runs whose variables it holds, oldest first. */
  runIds: string[] = [];
  seed = randomInt(2 ** 32);
  readonly #closing = new AbortController();
  readonly #names = new Set<string>();
  #staged: { old: LoadedFile[]; given: LoadedFile[] } = { old: [], given: [] };
  #keepsItsFiles = false;
  #opening: Promise<Kernel> | undefined;
  #ready: Promise<Kernel> | undefined;

  /** For a resumed run, before `prepare`: its kernel is to be what that run's was. */
  takeUp({ seed, earlierRuns }: { seed: number; earlierRuns: string[] }): void {
    this.seed = seed;
    this.runIds = [...earlierRuns];
  }

  /** For a new run, before `prepare`: files that an earlier kernel held, and those of the task. */
  stage(old: LoadedFile[], given: LoadedFile[]): void {
    this.#staged = { old, given };
  }

  /** Starts the kernel and sends it files, in the background: the model need not wait for this. */
  prepare(sandbox: Sandbox, tools: readonly AnyTool[], runId: string): void {
    const { old, given } = this.#staged;
    this.stage([], []);
    this.runIds.push(runId);
    this.#keepsItsFiles = sandbox.workDir !== undefined;
    this.#opening ??= sandbox
      .open({ tools, seed: this.seed, signal: this.#closing.signal })
      .catch((error: unknown) => {
        this.#opening = undefined;
        throw error;
      });

    this.note(given);
    this.#ready = this.#opening.then(async (kernel) => {
      await Promise.all(given.map(({ name, data }) => kernel.writeFile(name, data)));
      const others = old.filter(({ name }) => !given.some((file) => file.name === name));
      if (!this.#keepsItsFiles) await this.#writeWhatFits(kernel, others);
      return kernel;
    });
    // A failure is thrown when the kernel is first needed.
    this.#ready.catch(() => {});
  }

  kernel(signal?: AbortSignal): Promise<Kernel> {
    return abortable(this.#ready ?? Promise.reject(new Error('prepare comes first')), signal);
  }

  /** Learns of files that are in the kernel. */
  note(files: readonly { name: string }[]): void {
    for (const { name } of files) this.#names.add(name);
  }

  async put(files: readonly LoadedFile[]): Promise<void> {
    if (files.length > 0) await this.#writeWhatFits(await this.kernel(), files);
  }

  /** Like `put`, for old copies. A folder of the user's has its own, which may be newer. */
  async putBack(files: readonly LoadedFile[]): Promise<void> {
    this.note(files);
    if (!this.#keepsItsFiles) await this.put(files);
  }

  /** The files as they stand now. With none to fetch, the kernel is not waited for. */
  async collect(files: FileInfo[]): Promise<OutputFile[]> {
    return files.length === 0 ? [] : collectFiles(await this.kernel(), files);
  }

  /** All that were given or made. */
  everyFile(): Promise<OutputFile[]> {
    return this.collect(
      [...this.#names].map((name) => ({ name, size: 0, mediaType: mediaTypeOf(name) })),
    );
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const kernel = await this.#opening?.catch(() => undefined);
    await kernel?.close();
  }

  /** The limit on disk may be lower now than when they were made. */
  async #writeWhatFits(kernel: Kernel, files: readonly LoadedFile[]): Promise<void> {
    this.note(files);
    for (const { name, data } of files.toReversed()) {
      await kernel.writeFile(name, data).catch((error: unknown) => {
        if (!isAboutFile(error)) throw error;
      });
    }
  }
}
