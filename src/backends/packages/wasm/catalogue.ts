/** Installing for the wasm backend: what Pyodide and the indexes offer, and why nothing fits. */

import { join } from 'node:path';
import { downloadFile } from '../../../core/download.js';
import { messageOf } from '../../../core/errors.js';
import { announce } from '../../../core/progress.js';
import type { InstallTask, Metadata } from '../installed.js';
import {
  type IndexFile,
  type IndexWheel,
  listProject,
  unknownProject,
  usableWheels,
} from '../package-index.js';
import { formatRequirement, isPrerelease, satisfies } from '../requirements.js';
import { readMetadata, unpack } from './archive.js';
import { dependenciesOfBuild, dependenciesOfWheel } from './dependencies.js';
import { buildFetcher, describePyodide, type Pyodide, type PyodideBuild } from './pyodide.js';
import { type Candidate, type Need, resolve } from './resolve.js';

/** An install for the Pyodide whose package.json and pyodide-lock.json have these texts. */
type WasmTask = InstallTask & { manifest: string; lock: string; indexUrls: readonly string[] };

/** A candidate whose file is at `path` once its dependencies have been asked for. */
interface Archive extends Candidate {
  path: string;
  isSharedLibrary?: boolean;
  isYanked?: boolean;
  /** Why it has turned out to be of no use. */
  problem?: string;
}

/** What has been found of one package. The last two are there once the indexes have been asked. */
interface Offer {
  build?: Archive;
  files?: IndexFile[];
  wheels?: Archive[];
}

const MAX_VERSIONS_SHOWN = 5;

/** Chooses, downloads and unpacks the packages of a task, with all that they depend on. */
export async function fillSite(task: WasmTask): Promise<void> {
  const { requirements, indexUrls, site, scratch, signal, onProgress } = task;
  const wanted = requirements.map(formatRequirement).join(', ');
  announce(onProgress, `Installing ${wanted} for the wasm backend.`);

  const pyodide = describePyodide(task);
  const fetchBuild = buildFetcher(pyodide, task);
  const offers = new Map<string, Offer>();

  const resolution = await resolve(requirements, async function* (name, needs) {
    const fixed = Object.hasOwn(task.versions, name) ? task.versions[name] : undefined;
    for await (const each of candidatesFor(name, needs)) {
      if (each.version === (fixed ?? each.version)) yield each;
    }
  });
  if ('unmet' in resolution) {
    const name = resolution.unmet[0]?.name ?? '';
    throw new Error(explainUnmet(name, resolution.unmet, offers.get(name), pyodide, indexUrls));
  }
  for (const { path, isSharedLibrary } of resolution.chosen) {
    await unpack(path, isSharedLibrary ? join(site, '.libs') : site, signal);
  }

  /** Best first. No index is asked while Pyodide's build will do. */
  async function* candidatesFor(name: string, needs: readonly Need[]): AsyncGenerator<Archive> {
    const build = pyodide.builds.get(name);
    const offer = offers.get(name) ?? { build: build && fromPyodide(name, build) };
    offers.set(name, offer);

    if (offer.build) yield offer.build;
    // On an index, the name of one of Pyodide's shared libraries could be anyone's.
    if (build && !build.file_name.endsWith('.whl')) return;

    offer.files ??= await listProject(name, indexUrls, signal);
    offer.wheels ??= usableWheels(name, offer.files, pyodide).map((each) => fromIndex(name, each));
    yield* inOrderOfChoice(offer.wheels, needs);
  }

  function fromPyodide(name: string, build: PyodideBuild): Archive {
    let metadata: Metadata | undefined;
    return {
      name,
      version: build.version,
      path: join(scratch, 'pyodide', build.file_name),
      isPyodideBuild: true,
      isSharedLibrary: build.install_dir === 'dynlib',
      async dependencies(extras) {
        if (!metadata && !this.problem) {
          this.problem = await fetchBuild(build, this.path);
          const message = `Pyodide's build of ${name} is not to be had: ${this.problem} Trying the index.`;
          if (this.problem) onProgress({ type: 'notice', message });
          else metadata = await readMetadata(this.path);
        }
        return metadata && dependenciesOfBuild(build, metadata, extras, pyodide.markers);
      },
    };
  }

  function fromIndex(name: string, wheel: IndexWheel): Archive {
    let metadata: Metadata | undefined;
    return {
      name,
      version: wheel.version,
      path: join(scratch, 'index', wheel.name),
      isYanked: wheel.isYanked,
      async dependencies(extras) {
        if (!metadata) await downloadFile(wheel, this.path, task);
        metadata ??= await readMetadata(this.path);
        try {
          return dependenciesOfWheel(metadata, extras, pyodide);
        } catch (error) {
          this.problem ??= `${wheel.name}: ${messageOf(error)}`;
          return undefined;
        }
      },
    };
  }
}

/** Says why no version of a package meets the needs on it, and what to do. */
function explainUnmet(
  name: string,
  needs: readonly Need[],
  { build, files = [], wheels = [] }: Offer = {},
  pyodide: Pyodide,
  indexUrls: readonly string[],
): string {
  const wanted = needs.map(describeNeed).join(' and ');
  if (build?.problem) {
    return (
      `Pyodide's build of ${wanted} is not to be had: ${build.problem} No wheel on the index can ` +
      'stand in. Set CODEWRIGHT_PYODIDE_PACKAGES to a URL or a folder with the packages of ' +
      `Pyodide ${pyodide.version}, or use the native backend.`
    );
  }
  if (!build && files.length === 0) {
    const isDependency = needs.some(({ via }) => via.length > 0);
    return `${unknownProject(name, indexUrls)}${isDependency ? ` Wanted: ${wanted}.` : ''}`;
  }

  const versions = [build, ...wheels].flatMap((each) =>
    each && !each.isYanked ? each.version : [],
  );
  const canBeMet = ({ specifiers }: Need) => versions.some((each) => satisfies(each, specifiers));
  const rejection = wheels.find(({ problem }) => problem)?.problem;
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

/** A pre-release is a last resort unless a need names one. A yanked wheel has to be pinned. */
function inOrderOfChoice(wheels: Archive[], needs: readonly Need[]): Archive[] {
  const specifiers = needs.flatMap((need) => need.specifiers);
  const isPinned = specifiers.some(
    ({ operator, isPrefix }) => operator.startsWith('==') && !isPrefix,
  );
  const wantsPrereleases = specifiers.some(
    ({ operator, version }) => operator !== '!=' && isPrerelease(version),
  );

  const isLastResort = ({ version, isYanked }: Archive) =>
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
