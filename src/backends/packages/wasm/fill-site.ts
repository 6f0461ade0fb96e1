import { join } from 'node:path';
import type { Job } from '../../../core/progress.js';
import type { Workspace } from '../package-cache.js';
import { formatRequirement, type Requirement } from '../standards/requirement.js';
import { unpack } from './archive.js';
import { Catalogue } from './catalogue.js';
import { explainUnmet } from './explain-unmet.js';
import { describePyodide } from './pyodide.js';
import { resolve } from './resolve.js';

/** What to install, for which Pyodide, from where and to where. */
interface FillTask extends Workspace {
  requirements: readonly Requirement[];
  /** The text of Pyodide's package.json. */
  manifest: string;
  /** The text of its pyodide-lock.json. */
  lock: string;
  indexUrls: readonly string[];
}

/** Chooses, downloads and unpacks the packages of a task, with all that they depend on. */
export async function fillSite(task: FillTask, job: Job): Promise<void> {
  const wanted = task.requirements.map(formatRequirement).join(', ');
  job.onProgress({ type: 'notice', message: `Installing ${wanted} for the wasm backend.` });

  const catalogue = new Catalogue(describePyodide(task), task, job);
  const resolution = await resolve(task.requirements, (name, needs) =>
    catalogue.candidatesFor(name, needs),
  );
  if ('unmet' in resolution) throw new Error(explainUnmet(resolution.unmet, catalogue));

  for (const { path, isSharedLibrary } of resolution.chosen) {
    await unpack(path, isSharedLibrary ? join(task.site, '.libs') : task.site, job.signal);
  }
}
