/** Models are trained to save results under /tmp, from where no user would get them. */
import { posix } from 'node:path';
import type { Sandbox } from '../backends/sandbox.js';
import type { FileInfo } from '../kernel/cell-result.js';
import { mediaTypeOf, plainFileName, skipUnusableFile } from '../kernel/files.js';
import { OWN_FOLDER } from '../kernel/workspace/version.js';
import { canonical } from '../runs/call-ids.js';
import type { PartState } from '../runs/run-state.js';
import type { AgentKernel } from './agent-kernel.js';

const TEMPORARY_PATH = /(?<![\w.])\/tmp\/[^\s"'`*<>()[\],;:\\]*[^\s"'`*<>()[\],;:\\.!?/]/g;
const RANDOM_NAME = /\/tmp\w{8}\b/;
const MAX_RESCUED = 100;

/**
 * Copies to the working folder the temporary files that seem meant for the user, and gives the
 * copies by their paths. Those are the ones that the answer names, and the answering cell's, as no
 * warning came in time.
 */
export async function rescueTemporaryFiles(
  kernel: AgentKernel,
  answer: unknown,
): Promise<Map<string, FileInfo>> {
  const { run, sandbox } = kernel.user;
  const rescued = new Map<string, FileInfo>();

  for (const path of pathsMeant(run.state, sandbox, canonical(answer)).slice(0, MAX_RESCUED)) {
    const ready = await kernel.ready(run.signal);
    const data = await ready.readPath(path).catch(skipUnusableFile);
    if (!data) continue;

    // It is for the user, but is no change to a workspace.
    const base = (sandbox.workspace ? `${OWN_FOLDER}/` : '') + posix.basename(path);
    const rival = await ready.readFile(base).catch(skipUnusableFile);
    const isCopied = rival && Buffer.compare(rival, data) === 0;
    const name =
      rival && !isCopied ? posix.join(base, '..', path.slice(path.lastIndexOf('/tmp/') + 1)) : base;
    if (!isCopied && !(await kernel.put([{ name, data }]))) break;
    rescued.set(path, { name, size: data.length, mediaType: mediaTypeOf(name) });
  }

  const mark = { kind: 'cell', cell: run.state?.lastCell?.number ?? 0 } as const;
  if (rescued.size > 0)
    kernel.saveMeanwhile(mark, { slot: 'handoff', changed: [...rescued.values()] });
  return rescued;
}

function pathsMeant(part: PartState | undefined, sandbox: Sandbox, said: string): string[] {
  const written = [...(part?.leftOut.keys() ?? [])];
  // Elsewhere /tmp is not the kernel's own.
  const isOwn = sandbox.capabilities.includes('confinement');
  const last = part?.lastCell?.result;
  // A folder of the user's is no place for a guess.
  const unwarned =
    last?.answer && !sandbox.workDir && !sandbox.workspace ? (last.leftOut ?? []) : [];
  const paths = [
    ...((isOwn && said.match(TEMPORARY_PATH)) || []),
    ...written.filter((path) => posix.extname(path) && said.includes(posix.basename(path))),
    ...unwarned.map(({ name }) => name).filter((path) => !RANDOM_NAME.test(path)),
  ];
  return [...new Set(paths)].filter((path) => `/${plainFileName(path.slice(1))}` === path);
}
