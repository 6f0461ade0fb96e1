/** Models are trained to save results under /tmp, from where no user would get them. */
import { posix } from 'node:path';
import type { FileInfo } from '../kernel/cell-result.js';
import { isAboutFile, mediaTypeOf, plainFileName } from '../kernel/files.js';
import { canonical } from '../runs/call-ids.js';
import type { AgentRun } from './agent-run.js';

const TEMPORARY_PATH = /(?<![\w.])\/tmp\/[^\s"'`*<>()[\],;:\\]*[^\s"'`*<>()[\],;:\\.!?/]/g;
const RANDOM_NAME = /\/tmp\w{8}\b/;
const MAX_RESCUED = 100;

/**
 * Copies to the working folder the temporary files that seem meant for the user, and gives their
 * paths. Those are the ones that the answer names, and the answering cell's, as no warning came in time.
 */
export async function rescueTemporaryFiles(agent: AgentRun, answer: unknown): Promise<string[]> {
  const { run, kernel, steps } = agent;
  const rescued = new Map<string, FileInfo>();
  const unlessAboutFile = (error: unknown): undefined => {
    if (!isAboutFile(error)) throw error;
  };

  for (const path of pathsMeant(agent, canonical(answer)).slice(0, MAX_RESCUED)) {
    const ready = await kernel.ready(run.signal);
    const data = await ready.readPath(path).catch(unlessAboutFile);
    if (!data) continue;

    const base = posix.basename(path);
    const rival = await ready.readFile(base).catch(unlessAboutFile);
    const isCopied = rival && Buffer.compare(rival, data) === 0;
    const name = rival && !isCopied ? path.slice(path.lastIndexOf('/tmp/') + 1) : base;
    if (!isCopied && !(await kernel.put([{ name, data }]))) break;
    rescued.set(path, { name, size: data.length, mediaType: mediaTypeOf(name) });
  }

  const changed = [...rescued.values()];
  for (const file of changed) agent.files.set(file.name, file);
  const mark = { kind: 'cell', cell: steps.progress.cells } as const;
  if (changed.length > 0) kernel.saveMeanwhile(mark, { slot: 'handoff', changed });
  return [...rescued.keys()];
}

function pathsMeant({ run, setup: { sandbox } }: AgentRun, said: string): string[] {
  const written = [...(run.state?.leftOut.keys() ?? [])];
  // Elsewhere /tmp is not the kernel's own.
  const isOwn = sandbox.capabilities.includes('confinement');
  const last = run.state?.lastCell?.result;
  // A folder of the user's is no place for a guess.
  const unwarned = last?.answer && !sandbox.workDir ? (last.leftOut ?? []) : [];
  const paths = [
    ...((isOwn && said.match(TEMPORARY_PATH)) || []),
    ...written.filter((path) => posix.extname(path) && said.includes(posix.basename(path))),
    ...unwarned.map(({ name }) => name).filter((path) => !RANDOM_NAME.test(path)),
  ];
  return [...new Set(paths)].filter((path) => `/${plainFileName(path.slice(1))}` === path);
}
