import { expect } from 'vitest';
import { createSandbox, type Notebook } from '../../src/index.js';

/** A code cell that has never run. */
export function code(source: string, tags: string[] = []) {
  return { cell_type: 'code', metadata: { tags }, source, outputs: [], execution_count: null };
}

/** Text stands for a code cell. */
export function notebookOf(cells: (string | object)[], metadata = {}) {
  const made = cells.map((cell) => (typeof cell === 'string' ? code(cell) : cell));
  return { nbformat: 4, nbformat_minor: 4, metadata, cells: made };
}

/** The plain text of each output of each code cell. A file's lines are joined. */
export function textsOf({ cells }: Notebook): string[][] {
  const joined = (text: unknown) => [text].flat().join('');
  return cells
    .filter((cell) => cell.cell_type === 'code')
    .map(({ outputs }) =>
      outputs.map((output) => {
        if ('data' in output) return joined(output.data['text/plain']);
        if ('ename' in output) return `${output.ename}: ${output.evalue}`;
        return (output.name === 'stderr' ? 'stderr: ' : '') + joined(output.text);
      }),
    );
}

/** Has the real `nbformat` check these files. It needs `native` and PyPI. */
export async function expectValid(...files: string[]): Promise<void> {
  const sandbox = await createSandbox({
    backend: 'native',
    packages: ['nbformat'],
    onProgress() {},
  });
  try {
    const kernel = await sandbox.open();
    // It would mend a missing or repeated id with only a warning.
    await kernel.run('import json, nbformat, warnings\nwarnings.simplefilter("error")');
    for (const file of files) {
      await kernel.writeFile('it.ipynb', file);
      const cell = await kernel.run('with open("it.ipynb") as f: nbformat.validate(json.load(f))');
      expect(cell.error).toBeUndefined();
    }
  } finally {
    await sandbox.close();
  }
}
