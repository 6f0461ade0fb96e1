import { CodewrightError } from '../core/errors.js';
import type { FileInfo } from './cell-result.js';
import type { Connection } from './connection.js';
import { download, plainFileName, upload } from './file-transfer.js';
import { mediaTypeOf } from './media-type.js';
import type { FileChanges } from './protocol.js';

/** What the host knows of a working folder, with copies of its files if the backend needs them. */
export class FileLedger {
  readonly keepsCopies: boolean;
  readonly #files = new Map<string, { size: number; stamp?: string; copy?: Uint8Array }>();
  readonly #maxBytes: number;

  constructor(options: { keepsCopies: boolean; maxBytes: number }) {
    this.keepsCopies = options.keepsCopies;
    this.#maxBytes = options.maxBytes;
  }

  get names(): string[] {
    return [...this.#files.keys()];
  }

  get wouldSurvive(): boolean {
    return [...this.#files.values()].every(({ copy }) => copy);
  }

  /** Takes in the files that a kernel has from the start, which are those of a `workDir`. */
  noteFound({ changed }: FileChanges): void {
    for (const { name, size, stamp } of changed) this.#files.set(name, { size, stamp });
  }

  async write(connection: Connection, name: string, data: Uint8Array): Promise<void> {
    const stamp = await upload(connection, name, data);
    this.#files.set(name, { size: data.length, stamp, copy: this.keepsCopies ? data : undefined });
  }

  /** Takes in what a cell did, and gives the files that it made or changed. */
  async noteChanges(changes: FileChanges, connection: Connection): Promise<FileInfo[]> {
    for (const name of changes.removed) this.#files.delete(name);
    const changed = changes.changed.filter(({ name }) => plainFileName(name) === name);
    for (const { name, size, stamp } of changed) this.#files.set(name, { size, stamp });

    if (this.keepsCopies && changed.length > 0) await this.#copy(changed, connection);
    return filesIn(changed);
  }

  /** A new runner reports every file as new. This keeps those that differ from the ledger. */
  changesWithin(listing: FileChanges): FileChanges {
    const present = new Set(listing.changed.map(({ name }) => name));
    return {
      changed: listing.changed.filter(({ name, size, stamp }) => {
        const known = this.#files.get(name);
        return known?.size !== size || known.stamp !== stamp;
      }),
      removed: [...this.#files.keys()].filter((name) => !present.has(name)),
    };
  }

  /** Fills a new kernel's folder from the copies. */
  async putBack(connection: Connection): Promise<void> {
    for (const [name, { copy }] of this.#files) {
      const isBack = copy && (await this.write(connection, name, copy).then(() => true, skipFile));
      if (!isBack) this.#files.delete(name);
    }
  }

  clear(): void {
    this.#files.clear();
  }

  async #copy(changed: FileChanges['changed'], connection: Connection): Promise<void> {
    let room = this.#maxBytes;
    for (const { copy } of this.#files.values()) room -= copy?.length ?? 0;

    for (const { name, size, stamp } of changed) {
      const copy = await download(connection, name, room).catch(skipFile);
      room -= copy?.length ?? 0;
      this.#files.set(name, { size, stamp, copy });
    }
  }
}

/** Those of a kernel's files whose names the host accepts. */
export function filesIn(listed: FileChanges['changed']): FileInfo[] {
  return listed
    .filter(({ name }) => plainFileName(name) === name)
    .map(({ name, size }) => ({ name, size, mediaType: mediaTypeOf(name) }));
}

/** Copies are a safety net, so a file that cannot be copied does not fail the cell. */
function skipFile(error: unknown): undefined {
  if (error instanceof CodewrightError) return undefined;
  throw error;
}
