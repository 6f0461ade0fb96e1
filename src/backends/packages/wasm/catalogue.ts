import { join } from 'node:path';
import { downloadFile } from '../../../core/download.js';
import { messageOf } from '../../../core/errors.js';
import type { Job } from '../../../core/progress.js';
import { type IndexFile, type IndexWheel, listProject, usableWheels } from '../package-index.js';
import { type Metadata, parseMetadata } from '../standards/metadata.js';
import { admitsPython } from '../standards/specifier.js';
import { isPrerelease } from '../standards/version.js';
import { readWheelMetadata } from './archive.js';
import { BuildSource } from './build-source.js';
import { dependenciesOfBuild, dependenciesOfWheel } from './dependencies.js';
import type { Pyodide, PyodideBuild } from './pyodide.js';
import type { Candidate, Need } from './resolve.js';

/** A candidate whose file is at `path` once its dependencies have been asked for. */
export interface Archive extends Candidate {
  path: string;
  isSharedLibrary: boolean;
}

/** What is on offer during one install: Pyodide's builds, then the indexes' wheels. */
export class Catalogue {
  /** Why Pyodide's build of a package was not to be had. */
  readonly absentBuilds = new Map<string, string>();
  /** Why the newest wheel of a package that was tried was of no use. */
  readonly rejections = new Map<string, string>();
  /** The files of each project that was looked up. */
  readonly listings = new Map<string, IndexFile[]>();

  readonly pyodide: Pyodide;
  readonly indexUrls: readonly string[];
  readonly #scratch: string;
  readonly #job: Job;
  readonly #source: BuildSource;
  /** By the path of the downloaded file. */
  readonly #metadata = new Map<string, Metadata>();

  constructor(pyodide: Pyodide, from: { indexUrls: readonly string[]; scratch: string }, job: Job) {
    this.pyodide = pyodide;
    this.indexUrls = from.indexUrls;
    this.#scratch = from.scratch;
    this.#job = job;
    this.#source = new BuildSource(pyodide.version);
  }

  /** The candidates for a package, best first. No index is asked while Pyodide's build will do. */
  async *candidatesFor(name: string, needs: readonly Need[]): AsyncGenerator<Archive> {
    const build = this.pyodide.builds.get(name);
    if (build) yield this.#fromPyodide(name, build);
    // On an index, the name of one of Pyodide's shared libraries could be anyone's.
    if (build && !build.file_name.endsWith('.whl')) return;

    const files =
      this.listings.get(name) ?? (await listProject(name, this.indexUrls, this.#job.signal));
    this.listings.set(name, files);

    for (const wheel of inOrderOfChoice(usableWheels(name, files, this.pyodide), needs)) {
      yield this.#fromIndex(name, wheel);
    }
  }

  #fromPyodide(name: string, build: PyodideBuild): Archive {
    const path = join(this.#scratch, 'pyodide', build.file_name);
    return {
      name,
      path,
      version: build.version,
      isPyodideBuild: true,
      isSharedLibrary: build.install_dir === 'dynlib',
      dependencies: async (extras) => {
        const metadata = this.#metadata.get(path) ?? (await this.#fetchBuild(name, build, path));
        return metadata && dependenciesOfBuild(build, metadata, extras, this.pyodide.markers);
      },
    };
  }

  async #fetchBuild(
    name: string,
    build: PyodideBuild,
    path: string,
  ): Promise<Metadata | undefined> {
    if (this.absentBuilds.has(name)) return undefined;

    const failure = await this.#source.fetch(build, path, this.#job);
    if (!failure) return this.#readMetadata(path);

    this.absentBuilds.set(name, failure.absent);
    const message = `Pyodide's build of ${name} is not to be had: ${failure.absent} Trying the index.`;
    this.#job.onProgress({ type: 'notice', message });
    return undefined;
  }

  #fromIndex(name: string, wheel: IndexWheel): Archive {
    const path = join(this.#scratch, 'index', wheel.name);
    const { python, markers } = this.pyodide;
    const reject = (reason: string) => {
      if (!this.rejections.has(name)) this.rejections.set(name, `${wheel.name}: ${reason}`);
      return undefined;
    };

    return {
      name,
      path,
      version: wheel.version,
      isPyodideBuild: false,
      isSharedLibrary: false,
      dependencies: async (extras) => {
        if (!this.#metadata.has(path)) await downloadFile(wheel, path, this.#job);
        const metadata = this.#metadata.get(path) ?? (await this.#readMetadata(path));
        if (!admitsPython(metadata.requiresPython, python)) {
          return reject(`It requires Python ${metadata.requiresPython}.`);
        }

        try {
          return dependenciesOfWheel(metadata, extras, markers);
        } catch (error) {
          return reject(messageOf(error));
        }
      },
    };
  }

  async #readMetadata(path: string): Promise<Metadata> {
    const metadata = path.endsWith('.whl') ? await readWheelMetadata(path) : parseMetadata('');
    this.#metadata.set(path, metadata);
    return metadata;
  }
}

/** A pre-release is a last resort unless a need names one. A yanked wheel has to be pinned. */
function inOrderOfChoice(wheels: IndexWheel[], needs: readonly Need[]): IndexWheel[] {
  const specifiers = needs.flatMap((need) => need.specifiers);
  const isPinned = specifiers.some(
    ({ operator, isPrefix }) => operator.startsWith('==') && !isPrefix,
  );
  const wantsPrereleases = specifiers.some(
    ({ operator, version }) => operator !== '!=' && isPrerelease(version),
  );

  const isLastResort = ({ version, isYanked }: IndexWheel) =>
    isYanked || (isPrerelease(version) && !wantsPrereleases);
  return wheels
    .filter(({ isYanked }) => isPinned || !isYanked)
    .sort((a, b) => Number(isLastResort(a)) - Number(isLastResort(b)));
}
