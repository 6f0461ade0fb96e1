/** Output that was cut for the model stays readable from its code, through one more tool. */
import { createHash } from 'node:crypto';
import type { CellResult } from '../kernel/cell-result.js';
import type { Run, RunToolContext } from '../runs/run.js';
import type { Tool } from '../tools/tool.js';
import type { Dialect } from './dialects.js';
import type { StepReport } from './observation.js';

/** A run's outputs that were cut, by id. One that was resumed has its earlier ones in the store. */
const cutOutputs = new WeakMap<Run, Map<string, string>>();

/** No prompt declares it: the note on a cut output says how to call it. */
export const fullOutput: Tool<{ id: string }, string> = {
  name: 'full_cell_output',
  description: 'All that a cell printed, with any traceback.',
  input: { type: 'object', properties: { id: { type: 'string' } }, required: ['id'] },
  output: { type: 'string' },
  resumable: true,

  async execute({ id }, { run }: RunToolContext) {
    const found =
      run &&
      (cutOutputs.get(run)?.get(id) ?? (await storedIn(run)).find((text) => idOf(text) === id));
    if (found !== undefined) return found;
    throw new Error('no output of this task has that id. Those of earlier tasks are not kept');
  },
};

/** Keeps the outputs of a step that were too long to show, and says how to read them. */
export function keepWhole(run: Run, { results }: StepReport, dialect: Dialect): string {
  const texts = results.map(wholeOf).filter(Boolean);
  const kept = cutOutputs.get(run) ?? new Map<string, string>();
  cutOutputs.set(run, kept);
  const calls = texts.map((text) => {
    kept.set(idOf(text), text);
    return dialect.toCall(fullOutput.name, 'id', idOf(text));
  });
  return `That output was cut. To search or slice it, get it as a string with ${calls.join(' and ')}.`;
}

async function storedIn({ id, journal }: Run): Promise<string[]> {
  return ((await journal.reader?.events()) ?? []).flatMap((event) =>
    event.type === 'cell-end' && event.runId === id ? wholeOf(event.result) : [],
  );
}

function wholeOf({ stdout, stderr, value, error }: CellResult): string {
  return [stdout.trimEnd(), stderr.trimEnd(), value, error?.traceback.trimEnd()]
    .filter(Boolean)
    .join('\n');
}

function idOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 8);
}
