/** Reads a Jupyter notebook, in nbformat 4, and writes it as Jupyter does. */
import * as z from 'zod';
import { decodeText } from '../../core/decode-text.js';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { isRecord } from '../../core/values.js';
import { readHostFile } from '../../kernel/files.js';

type Fields = Record<string, unknown>;

/** Forms of one thing, by media type. They are untrusted, and a picture is in base64. */
interface Bundle {
  data: Fields;
  metadata: Fields;
}

/** One output of a code cell. */
export type JupyterOutput =
  | { output_type: 'stream'; name: 'stdout' | 'stderr'; text: string }
  | ({ output_type: 'display_data' } & Bundle)
  | ({ output_type: 'execute_result'; execution_count: number } & Bundle)
  | { output_type: 'error'; ename: string; evalue: string; traceback: string[] };

interface AnyCell {
  id?: string;
  source: string;
  metadata: Fields & { tags?: string[] };
}

/** A cell that can be run. */
export interface CodeCell extends AnyCell {
  cell_type: 'code';
  execution_count: number | null;
  outputs: JupyterOutput[];
}

/** A notebook in nbformat 4. Its JSON is an `.ipynb` file. */
export interface Notebook {
  nbformat: 4;
  nbformat_minor: number;
  metadata: Fields;
  cells: (CodeCell | (AnyCell & { cell_type: 'markdown' | 'raw'; attachments?: Fields }))[];
}

/** The most that a notebook's file may hold. */
export const MAX_NOTEBOOK_BYTES = 256 * 2 ** 20;

const FIRST_MINOR_WITH_IDS = 5;
const CELL_ID = /^[\w-]{1,64}$/;

const anyCell = z.object({
  id: z.string().optional().catch(undefined),
  source: z
    .union([z.string(), z.array(z.string())], 'expected text, or a list of lines')
    .transform((source) => [source].flat().join('')),
  metadata: z
    .looseObject({
      tags: z
        .array(z.string().regex(/^[^,]+$/, 'a tag cannot be empty or have a comma'))
        .transform((tags) => [...new Set(tags)])
        .optional(),
    })
    .prefault({}),
});

const notebookFile = z.object({
  nbformat: z.literal(4),
  nbformat_minor: z.int().min(0).default(0),
  metadata: z
    .looseObject({
      kernelspec: z
        .looseObject({
          name: z.string().default('python3'),
          display_name: z.string().default('Python 3'),
          language: z.string().optional(),
        })
        .optional(),
      language_info: z.looseObject({ name: z.string().default('python') }).optional(),
    })
    .prefault({}),
  cells: z.array(
    z.discriminatedUnion(
      'cell_type',
      [
        anyCell.extend({ cell_type: z.literal('code') }),
        anyCell.extend({
          cell_type: z.enum(['markdown', 'raw']),
          attachments: z.record(z.string(), z.record(z.string(), z.unknown())).optional(),
        }),
      ],
      'expected a code, markdown or raw cell',
    ),
  ),
});

/** Reads a file as {@link parseNotebook} does. */
export async function readNotebook(path: string): Promise<Notebook> {
  const tooLarge = () => {
    const message = `${path} is over ${MAX_NOTEBOOK_BYTES / 2 ** 20} MB. Clear its outputs first.`;
    return new CodewrightError('limit-exceeded', message);
  };
  const bytes = await readHostFile(path, MAX_NOTEBOOK_BYTES, tooLarge);
  return parseNotebook(decodeText(bytes, path), path);
}

/** A Python notebook with none of its old outputs, or an error that says what is wrong with it. */
export function parseNotebook(text: string, name: string): Notebook {
  const refuse = (problem: string): never => {
    throw new CodewrightError('invalid-file', `${name} ${problem}`);
  };

  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    refuse(whyNotJson(text, messageOf(error)));
  }
  if (!isRecord(json) || json.nbformat === undefined) {
    return refuse(
      'is JSON, but no notebook: it has no "nbformat". Name a file that Jupyter saved.',
    );
  }
  if (typeof json.nbformat === 'number' && json.nbformat !== 4) {
    const advice = 'Convert it with: jupyter nbconvert --to notebook --nbformat 4';
    refuse(`is in nbformat ${json.nbformat}, and only 4 can be run. ${advice}`);
  }

  const { data, error } = notebookFile.safeParse(json);
  if (!data) return refuse(`is malformed at ${describeIssue(error)}. Mend it, or save it again.`);

  const { kernelspec, language_info } = data.metadata;
  // A kernel's name is free, so only those of the usual other kernels say anything.
  const named = /^(ir|julia|deno|bash)\b/.exec(kernelspec?.name ?? '')?.[0];
  const language = kernelspec?.language || language_info?.name || named || 'python';
  if (!/python/i.test(language))
    refuse(`is for ${language}, and only Python notebooks can be run.`);

  const cells = data.cells.map((cell) => {
    if (cell.cell_type !== 'code') return cell;
    const { execution: _oldTimes, ...metadata } = cell.metadata;
    return { ...cell, metadata, execution_count: null, outputs: [] };
  });
  return withIds({ ...data, cells });
}

function whyNotJson(text: string, reason: string): string {
  const conflict = text.search(/^<{7}( |$)/m);
  if (conflict >= 0) {
    const line = text.slice(0, conflict).split('\n').length;
    return `has a merge conflict at line ${line}. Resolve it first.`;
  }
  if (!text.trim()) return 'is empty. Save it again from Jupyter.';
  if (text.startsWith('version https://git-lfs')) return 'is a Git LFS pointer. Run: git lfs pull';
  if (!/^\s*\{/.test(text)) {
    const advice = /^\s*</.test(text) ? 'Download the raw file' : 'Name a file that Jupyter saved';
    return `is not JSON, so it is no notebook. ${advice}.`;
  }
  const position = Number(/at position (\d+)/.exec(reason)?.[1]);
  return reason.includes('end of JSON') || position >= text.trimEnd().length
    ? 'is cut short: its JSON never ends. Copy or save it again.'
    : `is not valid JSON: ${reason}. Mend it, or save it again.`;
}

function describeIssue({ issues: [issue] }: z.ZodError): string {
  const [first, index, ...rest] = issue?.path ?? [];
  const place =
    first === 'cells' && typeof index === 'number'
      ? [`cell ${index + 1}`, rest.join('.')].filter(Boolean).join(', ')
      : issue?.path.join('.');
  return `${place}: ${issue?.message}`;
}

/** From nbformat 4.5 on, each cell must have an id of its own. Before that, none may. */
export function withIds(notebook: Notebook): Notebook {
  const given = new Set(notebook.cells.flatMap(({ id }) => id ?? []));
  if (notebook.nbformat_minor < FIRST_MINOR_WITH_IDS && given.size === 0) return notebook;

  const unclaimed = new Set(given);
  let count = 0;
  const newId = (): string => {
    do count += 1;
    while (given.has(`cell-${count}`));
    return `cell-${count}`;
  };
  const cells = notebook.cells.map(({ id = '', ...cell }) => ({
    ...cell,
    id: CELL_ID.test(id) && unclaimed.delete(id) ? id : newId(),
  }));
  const nbformat_minor = Math.max(notebook.nbformat_minor, FIRST_MINOR_WITH_IDS);
  return { ...notebook, nbformat_minor, cells };
}

/** Whether a cell has this among its tags. */
export function hasTag(cell: AnyCell, tag: string): boolean {
  return cell.metadata.tags?.includes(tag) ?? false;
}

/** Its file, with sorted keys and text in lines, so that it differs little from Jupyter's. */
export function formatNotebook(notebook: Notebook): string {
  const inLines = (text: string) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const formOf = ([type, form]: [string, unknown]) => [
    type,
    type.startsWith('text/') && typeof form === 'string' ? inLines(form) : form,
  ];
  const outputOf = (output: JupyterOutput) => ({
    ...output,
    ...('text' in output && { text: inLines(output.text) }),
    ...('data' in output && { data: Object.fromEntries(Object.entries(output.data).map(formOf)) }),
  });
  const sorted = (fields: object) =>
    Object.fromEntries(Object.entries(fields).sort(([one], [other]) => (one < other ? -1 : 1)));

  const cells = notebook.cells.map((cell) =>
    sorted({
      ...cell,
      source: inLines(cell.source),
      ...('outputs' in cell && { outputs: cell.outputs.map(outputOf).map(sorted) }),
    }),
  );
  return `${JSON.stringify(sorted({ ...notebook, cells }), null, 1)}\n`;
}
