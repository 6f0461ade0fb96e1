import type { Job } from '../../../core/progress.js';
import { readInstalled } from '../installed.js';
import { formatRequirement, normaliseName } from '../standards/requirement.js';
import { runCommand } from './command.js';
import { explainFailure } from './explain-failure.js';
import { installWithPip } from './pip.js';
import type { InstallTask } from './task.js';
import { uvCommand } from './uv.js';

/** Fills the task's site-packages folder, with uv if it is on PATH, else with pip. */
export async function runInstaller(task: InstallTask, job: Job): Promise<void> {
  const uv = uvCommand(task);
  const installer = uv ? 'uv' : 'pip';
  const wanted = task.requirements.map(formatRequirement).join(', ');
  job.onProgress({ type: 'notice', message: `Installing ${wanted} with ${installer}.` });

  const outcome = await (uv ? runCommand(uv, job.signal) : installWithPip(task, job));
  if (!outcome.succeeded) throw await explainFailure(installer, outcome.output, task, job.signal);

  // A setting such as dry-run lets an installer succeed at nothing, and that must not be cached.
  const present = (await readInstalled(task.site)).map(({ name }) => normaliseName(name));
  const missing = task.requirements.find(({ name }) => !present.includes(name));
  if (missing) throw new Error(`${installer} left ${missing.name} out. Check its configuration.`);
}
