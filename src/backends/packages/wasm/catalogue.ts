/** Installing for the wasm backend: what Pyodide and the indexes offer, and why nothing fits. */
import { join } from 'node:path';
import { downloadFile } from '../../../core/download.js';
import { messageOf } from '../../../core/errors.js';
import type { Job } from '../../../core/progress.js';
import type { Metadata } from '../installed.js';
import {
  type IndexFile,
  type IndexWheel,
  listProject,
  unknownProject,
  usableWheels,
} from '../package-index.js';
import { formatRequirement, isPrerelease, type Requirement, satisfies } from '../requirements.js';
import { readMetadata, unpack } from './archive.js';
import { dependenciesOfBuild, dependenciesOfWheel } from './dependencies.js';
import { BuildSource, describePyodide, type Pyodide, type PyodideBuild } from './pyodide.js';
import { type Candidate, type Need, resolve } from './resolve.js';

/** What to install, for which Pyodide, from where and to where. */
interface WasmTask {
  requirements: readonly Requirement[];
  /** The text of Pyodide's package.json. */
  manifest: string;
  /** The text of its pyodide-lock.json. */
  lock: string;
  indexUrls: readonly string[];
  site: string;
  scratch: string;
}

/** A candidate whose file is at `path` once its dependencies have been asked for. */
interface Archive extends Candidate {
  path: string;
  isSharedLibrary?: boolean;
}

const MAX_VERSIONS_SHOWN = 5;

/** Chooses, downloads and unpacks the packages of a task, with all that they depend on. */
export async function fillSite(task: WasmTask, job: Job): Promise<void> {
  const wanted = task.requirements.map(formatRequirement).join(', ');
  job.onProgress({ type: 'notice', message: `Installing ${wanted} for the wasm backend.` });

  const catalogue = new Catalogue(task, job);
  const resolution = await resolve(task.requirements, (name, needs) =>
    catalogue.candidatesFor(name, needs),
  );
  if ('unmet' in resolution) throw new Error(catalogue.explainUnmet(resolution.unmet));

  for (const { path, isSharedLibrary } of resolution.chosen) {
    await unpack(path, isSharedLibrary ? join(task.site, '.libs') : task.site, job.signal);
  }
}

/** What is on offer during one install: Pyodide's builds, then the indexes' wheels. */
class Catalogue {
  readonly #task: WasmTask;
  readonly #job: Job;
  readonly #pyodide: Pyodide;
  readonly #source: BuildSource;
  /** The files of each project that was looked up. */
  readonly #listings = new Map<string, IndexFile[]>();
  /** By the path of the downloaded file. */
  readonly #metadata = new Map<string, Metadata>();
  /** Why Pyodide's build of a package was not to be had. */
  readonly #absentBuilds = new Map<string, string>();
  /** Why the newest wheel of a package that was tried was of no use. */
  readonly #rejections = new Map<string, string>();

  constructor(task: WasmTask, job: Job) {
    this.#task = task;
    this.#job = job;
    this.#pyodide = describePyodide(task);
    this.#source = new BuildSource(this.#pyodide.version);
  }

  /** The candidates for a package, best first. No index is asked while Pyodide's build will do. */
  async *candidatesFor(name: string, needs: readonly Need[]): AsyncGenerator<Archive> {
    const build = this.#pyodide.builds.get(name);
    if (build) yield this.#fromPyodide(name, build);
    // On an index, the name of one of Pyodide's shared libraries could be anyone's.
    if (build && !build.file_name.endsWith('.whl')) return;

    const files =
      this.#listings.get(name) ?? (await listProject(name, this.#task.indexUrls, this.#job.signal));
    this.#listings.set(name, files);

    for (const wheel of inOrderOfChoice(usableWheels(name, files, this.#pyodide), needs)) {
      yield this.#fromIndex(name, wheel);
    }
  }

  #fromPyodide(name: string, build: PyodideBuild): Archive {
    const path = join(this.#task.scratch, 'pyodide', build.file_name);

    const dependencies = async (extras: readonly string[]) => {
      if (this.#absentBuilds.has(name)) return undefined;
      const failure =
        !this.#metadata.has(path) && (await this.#source.fetch(build, path, this.#job));
      if (!failure) {
        return dependenciesOfBuild(
          build,
          await this.#metadataOf(path),
          extras,
          this.#pyodide.markers,
        );
      }

      this.#absentBuilds.set(name, failure.absent);
      const message = `Pyodide's build of ${name} is not to be had: ${failure.absent} Trying the index.`;
      this.#job.onProgress({ type: 'notice', message });
      return undefined;
    };

    const isSharedLibrary = build.install_dir === 'dynlib';
    return {
      name,
      path,
      version: build.version,
      isPyodideBuild: true,
      isSharedLibrary,
      dependencies,
    };
  }

  #fromIndex(name: string, wheel: IndexWheel): Archive {
    const path = join(this.#task.scratch, 'index', wheel.name);

    const dependencies = async (extras: readonly string[]) => {
      if (!this.#metadata.has(path)) await downloadFile(wheel, path, this.#job);
      const metadata = await this.#metadataOf(path);
      try {
        return dependenciesOfWheel(metadata, extras, this.#pyodide);
      } catch (error) {
        const reason = `${wheel.name}: ${messageOf(error)}`;
        if (!this.#rejections.has(name)) this.#rejections.set(name, reason);
        return undefined;
      }
    };

    return { name, path, version: wheel.version, isPyodideBuild: false, dependencies };
  }

  async #metadataOf(path: string): Promise<Metadata> {
    const metadata = this.#metadata.get(path) ?? (await readMetadata(path));
    this.#metadata.set(path, metadata);
    return metadata;
  }

  /** Says why no version of a package meets the needs on it, and what to do. */
  explainUnmet(needs: readonly Need[]): string {
    const pyodide = this.#pyodide;
    const name = needs[0]?.name ?? '';
    const build = pyodide.builds.get(name);
    const files = this.#listings.get(name) ?? [];
    const wanted = needs.map(describeNeed).join(' and ');

    const absence = this.#absentBuilds.get(name);
    if (absence) {
      return (
        `Pyodide's build of ${wanted} is not to be had: ${absence} No wheel on the index can stand ` +
        'in. Set CODEWRIGHT_PYODIDE_PACKAGES to a URL or a folder with the packages of Pyodide ' +
        `${pyodide.version}, or use the native backend.`
      );
    }
    if (!build && files.length === 0) {
      const isDependency = needs.some(({ via }) => via.length > 0);
      return `${unknownProject(name, this.#task.indexUrls)}${isDependency ? ` Wanted: ${wanted}.` : ''}`;
    }

    const wheels = usableWheels(name, files, pyodide).filter(({ isYanked }) => !isYanked);
    const versions = [...(build ? [build] : []), ...wheels].map(({ version }) => version);
    const canBeMet = ({ specifiers }: Need) => versions.some((each) => satisfies(each, specifiers));
    const rejection = this.#rejections.get(name);
    if (!rejection && needs.length > 1 && needs.every(canBeMet)) {
      return `These requirements conflict: ${wanted}. Loosen or drop one of them.`;
    }

    const shown = [...new Set(versions)].slice(0, MAX_VERSIONS_SHOWN);
    const detail =
      rejection ?? (shown.length > 0 && `Versions that fit include ${shown.join(', ')}.`);
    return [
      `No wheel of ${wanted} runs on the wasm backend, which takes those for Python`,
      `${pyodide.python} that are pure or built for ${pyodide.platform}.`,
      ...(detail ? [detail] : []),
      'The native backend can install other wheels.',
    ].join(' ');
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

function describeNeed(need: Need): string {
  const parent = need.via.at(-1);
  const text = formatRequirement(need);
  return parent ? `${text} (for ${parent.name} ${parent.version})` : text;
}
