/** The code by which an exported conversation runs with no agent and no host. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { packageRoot } from '../../core/paths.js';
import { encodeValue } from '../../core/values.js';
import { isScript } from '../../kernel/backend.js';
import type { CallState, CellState } from '../../runs/run-state.js';
import { filesIn, type RunReader } from '../../runs/storage.js';
import { toLiteral, toPythonName } from '../../tools/syntax.js';

// A kernel takes a cell of four million characters.
const MAX_LINE_CHARS = 2_000_000;
const MAX_CELL_CHARS = 1_000_000;
const REFUSALS = ['PolicyError', 'ImportPolicyError', 'LanguageError'];

const definition = z.object({ name: z.string(), source: z.string() });
const definitions = z
  .array(definition.extend({ needs: z.array(definition).default([]) }))
  .transform((all) => all.flatMap((each) => [...each.needs, each]));
const definingOutput = z.object({ value: z.unknown(), define: definitions });

/** Defines `final_answer`, and the class `Recorded` that the other cells of this file use. */
export function standInsSource(): string {
  const path = join(packageRoot, 'guest', 'codewright_guest', 'notebook', 'stand_ins.py');
  return readFileSync(path, 'utf8').trimEnd();
}

/** The cells that give a run its attached files, its Python tools and its tools' answers. */
export async function preparationsOf(
  reader: RunReader,
  runId: string,
  cells: CellState[],
): Promise<string[]> {
  const files = (await filesIn(reader, runId, 'input')).map(({ name, data }) => {
    const fits = (data.length * 4) / 3 <= MAX_LINE_CHARS;
    const content = fits ? Buffer.from(data).toString('base64') : null;
    return `_ = Recorded.attach(${toLiteral(name)}, ${toLiteral(content)})`;
  });
  const tools = reader
    .records(runId, 'python-tools')
    .flatMap((record) => definitions.safeParse(record).data ?? [])
    .map(({ name, source }) => `Recorded.define(${toLiteral(name)}, ${toLiteral(source)})`);
  const calls = cells
    .flatMap((cell) => [...cell.calls.values()])
    .filter(({ tool }) => tool !== 'install_packages')
    .map((call) => `Recorded.add_call(${toLiteral(toPythonName(call.tool))}, ${recordOf(call)})`);

  const sources: string[] = [];
  for (const line of [...files, ...tools, ...calls]) {
    const isFull = (sources.at(-1)?.length ?? Infinity) > MAX_CELL_CHARS;
    sources.push(isFull ? line : `${sources.pop()}\n${line}`);
  }
  return sources;
}

function recordOf(call: CallState): string {
  const literal = (record: object) => toLiteral(JSON.stringify(record));
  const whole = literal({ input: encodeValue(call.input), ...outcomeOf(call) });
  if (whole.length <= MAX_LINE_CHARS) return whole;
  return literal({ input: {}, error: `this call of ${call.tool} was too large to export` });
}

function outcomeOf({ tool, result, decision, isHandoff }: CallState): object {
  if (!result) {
    const why = decision?.approved === false ? 'was denied' : 'never ended';
    return { error: [`the call of ${tool} ${why}`, decision?.reason].filter(Boolean).join(': ') };
  }
  if ('error' in result) return { error: result.error };
  if (isHandoff) return { endsCell: true };

  const defining = definingOutput.safeParse(result.output).data;
  if (!defining) return { output: encodeValue(result.output) };
  const defines = Object.fromEntries(defining.define.map(({ name, source }) => [name, source]));
  return { output: encodeValue(defining.value), defines };
}

/** False for a cell that was undone, refused or cut off, and for one that Jupyter's Python cannot run. */
export function canRunAgain({ language, result }: CellState): boolean {
  if (!result || isScript(language)) return false;
  const { status, error } = result;
  return status === 'ok' || (status === 'error' && !REFUSALS.includes(error?.name ?? ''));
}

/** A cell's source and tags, so that it ends just where it did. */
export function runnableFormOf(cell: CellState): { source: string; tags: string[] } {
  const { language, code, result } = cell;
  if (language !== 'python') {
    return { source: `%%${language}\n${code}`, tags: result?.error ? ['raises-exception'] : [] };
  }
  if (!result?.answer || answersLast(code)) {
    return { source: code, tags: result?.error ? ['raises-exception'] : [] };
  }
  return { source: `Recorded.answer_ends_cell = True\n${code}`, tags: ['raises-exception'] };
}

/** Whether its one answer is its last statement, and in no block. A doubt counts as no. */
function answersLast(code: string): boolean {
  const [first, ...others] = code.matchAll(/\b(?:final_answer|hand_off_to_\w+)\(/g);
  if (!first || others.length > 0 || !/(^|\n)$/.test(code.slice(0, first.index))) return false;
  return !/[\n;][^\s)\]}#]|;\s/.test(code.slice(first.index));
}
