import { existsSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { downloadFile, sha256OfFile } from '../../../core/download.js';
import { type Patience, RefusalError, TransientError } from '../../../core/download.js';
import type { Job } from '../../../core/progress.js';
import { authorised } from '../credentials.js';
import { MAX_DOWNLOAD_BYTES } from '../package-index.js';
import type { PyodideBuild } from './pyodide.js';

// Brief, since the index may be able to stand in.
const PATIENCE: Patience = { stallMs: 30_000, retryDelaysMs: [500] };

/** Where Pyodide's own builds come from: its CDN, or `CODEWRIGHT_PYODIDE_PACKAGES`. */
export class BuildSource {
  readonly #location: string;
  /** Once the server has proved out of reach, it is not waited for again. */
  #outage: string | undefined;

  constructor(pyodideVersion: string) {
    this.#location =
      process.env.CODEWRIGHT_PYODIDE_PACKAGES ||
      `https://cdn.jsdelivr.net/pyodide/v${pyodideVersion}/full/`;
  }

  /** Puts a build at `target`, or says why it is not to be had. A wrong checksum is thrown. */
  fetch(build: PyodideBuild, target: string, job: Job): Promise<{ absent: string } | undefined> {
    return /^https?:/i.test(this.#location)
      ? this.#download(build, target, job)
      : this.#copy(build, target, job);
  }

  async #download({ file_name: name, sha256 }: PyodideBuild, target: string, job: Job) {
    if (this.#outage) return { absent: this.#outage };

    const address = `${this.#location.replace(/\/+$/, '')}/${name}`;
    if (!URL.canParse(address)) throw new Error('CODEWRIGHT_PYODIDE_PACKAGES is not a valid URL.');

    const file = { name, sha256, size: { atMost: MAX_DOWNLOAD_BYTES }, patience: PATIENCE };
    try {
      await downloadFile({ ...file, ...authorised(new URL(address)) }, target, job);
      return undefined;
    } catch (error) {
      if (error instanceof TransientError) this.#outage = error.message;
      else if (!(error instanceof RefusalError)) throw error;
      return { absent: error.message };
    }
  }

  async #copy({ file_name: name, sha256 }: PyodideBuild, target: string, { signal }: Job) {
    const location = this.#location;
    const folder = location.startsWith('file:') ? fileURLToPath(location) : resolve(location);
    if (!existsSync(folder)) {
      throw new Error(`CODEWRIGHT_PYODIDE_PACKAGES is ${location}, which does not exist.`);
    }

    const path = join(folder, name);
    if (!existsSync(path)) return { absent: `${folder} has no ${name}.` };

    await mkdir(dirname(target), { recursive: true });
    // The copy is what gets checked, so that the file can't change afterwards.
    await copyFile(path, target);
    if ((await sha256OfFile(target, signal)) === sha256) return undefined;
    throw new Error(
      `${path} has the wrong SHA-256 checksum. Use the files of this very release of Pyodide.`,
    );
  }
}
