/** Gathers what a notebook's cells show into their `outputs`. */
import type { CellResult } from '../../kernel/cell-result.js';
import type { Output } from '../../kernel/cell-run.js';
import type { NotebookOutput } from '../../kernel/notebook-output.js';
import { type CodeCell, type JupyterOutput, MAX_NOTEBOOK_BYTES } from './format.js';

type Shown = Extract<JupyterOutput, { data: unknown }>;

// With a character at up to three bytes, what is written can still be read.
const MAX_CHARS = MAX_NOTEBOOK_BYTES / 4;
const LEFT_OUT = '[Outputs are left out from here: the notebook is full. Write them to files.]\n';

/** The outputs of one run of a notebook. A later cell may update an earlier one's display. */
export class Outputs {
  readonly #byId = new Map<string, Set<Shown>>();
  readonly #kept = new Map<JupyterOutput, { chars: number; id?: string }>();
  #chars = 0;
  #outputs: JupyterOutput[] = [];
  #count = 0;
  #clearsOnNext = false;
  #hasLeftOut = false;

  /** What comes from now on is this cell's. */
  begin(cell: CodeCell): void {
    cell.execution_count = ++this.#count;
    this.#outputs = cell.outputs;
    this.#clearsOnNext = false;
    this.#hasLeftOut = false;
  }

  print({ stream: name, text }: Output): void {
    if (this.#clearsOnNext) this.#clear();
    const last = this.#outputs.at(-1);
    if (last?.output_type !== 'stream' || last.name !== name) {
      this.#add({ output_type: 'stream', name, text }, text.length);
    } else if (this.#resize(last, last.text.length + text.length)) last.text += text;
  }

  show(message: NotebookOutput): void {
    if (message.kind === 'clear') {
      this.#clearsOnNext = true;
      if (!message.wait) this.#clear();
    }
    if (!('data' in message)) return;

    const { kind, id, data, metadata } = message;
    const chars = JSON.stringify(message).length;
    const namesakes = (id !== undefined && this.#byId.get(id)) || new Set();
    for (const earlier of namesakes) {
      if (this.#resize(earlier, chars)) Object.assign(earlier, { data, metadata });
    }
    if (kind === 'update') return;

    if (this.#clearsOnNext) this.#clear();
    const output: Shown =
      kind === 'result'
        ? { output_type: 'execute_result', execution_count: this.#count, data, metadata }
        : { output_type: 'display_data', data, metadata };
    if (this.#add(output, chars, id) && id !== undefined) this.#byId.set(id, namesakes.add(output));
  }

  fail(error: NonNullable<CellResult['error']>): void {
    if (this.#clearsOnNext) this.#clear();
    this.#outputs.push(errorOutput(error));
  }

  #add(output: JupyterOutput, chars: number, id?: string): boolean {
    const fits = this.#resize(output, chars, id);
    if (fits) this.#outputs.push(output);
    return fits;
  }

  /** False if the notebook has no room for that, which the cell is then made to say. */
  #resize(output: JupyterOutput, chars: number, id = this.#kept.get(output)?.id): boolean {
    const total = this.#chars + chars - (this.#kept.get(output)?.chars ?? 0);
    if (total <= MAX_CHARS) {
      this.#chars = total;
      this.#kept.set(output, { chars, id });
      return true;
    }
    if (!this.#hasLeftOut)
      this.#outputs.push({ output_type: 'stream', name: 'stderr', text: LEFT_OUT });
    this.#hasLeftOut = true;
    return false;
  }

  #clear(): void {
    for (const output of this.#outputs.splice(0)) {
      const { chars = 0, id } = this.#kept.get(output) ?? {};
      if (id !== undefined && 'data' in output) this.#byId.get(id)?.delete(output);
      this.#chars -= chars;
      this.#kept.delete(output);
    }
    this.#clearsOnNext = false;
    this.#hasLeftOut = false;
  }
}

/** A cell's error, as a notebook holds it. */
export function errorOutput(error: NonNullable<CellResult['error']>): JupyterOutput {
  const traceback = error.traceback.trimEnd().split('\n');
  return { output_type: 'error', ename: error.name, evalue: error.message, traceback };
}
