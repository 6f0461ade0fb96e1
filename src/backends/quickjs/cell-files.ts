import type { FileInfo } from '../../kernel/cell-result.js';
import { checkFileName } from '../../kernel/file-transfer.js';
import { mediaTypeOf } from '../../kernel/media-type.js';
import type { FileRequest } from './messages.js';

/** A kernel's working folder, which is wherever its Python runs. It does one thing at a time. */
export interface Folder {
  readFile(name: string): Promise<Uint8Array>;
  writeFile(name: string, data: Uint8Array): Promise<void>;
}

/** Serves a script cell's `readFile` and `writeFile`, and notes what it wrote. */
export class CellFiles {
  readonly #folder: Folder;
  readonly #written = new Map<string, FileInfo>();
  #last: Promise<unknown> = Promise.resolve();

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  transfer({ name: given, data }: FileRequest): Promise<Uint8Array | undefined> {
    const done = this.#last.then(async () => {
      const name = checkFileName(given);
      if (!data) return this.#folder.readFile(name);
      await this.#folder.writeFile(name, data);
      this.#written.set(name, { name, size: data.length, mediaType: mediaTypeOf(name) });
      return undefined;
    });
    this.#last = done.catch(() => {});
    return done;
  }

  /** The files written since the last `collect`, once a transfer that is under way has ended. */
  async written(): Promise<FileInfo[]> {
    await this.#last;
    return [...this.#written.values()];
  }

  async collect(): Promise<FileInfo[]> {
    const files = await this.written();
    this.#written.clear();
    return files;
  }
}
