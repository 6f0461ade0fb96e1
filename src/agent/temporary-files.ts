/** Models are trained to save results under /tmp, from where no user would get them. */
import { posix } from 'node:path';
import { isAboutFile, mediaTypeOf } from '../kernel/files.js';
import { canonical } from '../runs/call-ids.js';
import type { AgentRun } from './agent-run.js';

/**
 * Copies to the working folder the temporary files that seem meant for the user: those that the
 * answer names, and those that the answering cell wrote by name, as no warning came in time.
 */
export async function rescueTemporaryFiles(agent: AgentRun, answer: unknown): Promise<void> {
  const { run, kernel, setup, steps } = agent;
  await run.written;
  const { leftOut = [], lastCell } = run.state ?? {};
  const temporary = [...leftOut].filter((path) => path.startsWith('/') && posix.extname(path));
  if (temporary.length === 0) return;

  // A folder of the user's is no place for a guess.
  const unwarned = lastCell?.result?.answer && !setup.sandbox.workDir ? lastCell : undefined;
  const said = canonical(answer);
  const paths = temporary.filter((path) => {
    const isUnwarned = unwarned?.result?.leftOut?.some(({ name }) => name === path);
    return (isUnwarned ? said + unwarned?.code : said).includes(posix.basename(path));
  });

  const files = [];
  for (const path of paths) {
    const ready = await kernel.ready(run.signal);
    const base = posix.basename(path);
    // The code has copied it itself.
    if ([...agent.files.keys()].some((name) => posix.basename(name) === base)) continue;
    const name = ready.fileNames.includes(base) ? `tmp/${base}` : base;
    const data = await ready.readPath(path).catch((error: unknown) => {
      if (!isAboutFile(error)) throw error;
    });
    if (!data) continue;

    await kernel.put([{ name, data }]);
    const file = { name, size: data.length, mediaType: mediaTypeOf(name) };
    agent.files.set(name, file);
    files.push(file);
  }
  const mark = { kind: 'cell', cell: steps.progress.cells } as const;
  if (files.length > 0) kernel.saveMeanwhile(mark, { slot: 'handoff', changed: files });
}
