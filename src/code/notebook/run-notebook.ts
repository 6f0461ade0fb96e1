import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import { type CellResult, notRun } from '../../kernel/cell-result.js';
import type { RunCellOptions } from '../../kernel/kernel.js';
import { type BlocksOptions, type BlocksResult, executeWith } from '../execute-blocks.js';
import type { runBlock } from '../run-block.js';
import { type CodeCell, hasTag, type Notebook, parseNotebook, readNotebook } from './format.js';
import { Outputs } from './outputs.js';
import { literalOfJson, withParameters } from './parameters.js';

/** The options of {@link runNotebook}. `timeoutMs` is for each cell. */
export interface NotebookOptions extends Omit<BlocksOptions, 'onDisplay'> {
  /** JSON values, by name. They are set in a new cell, after the one tagged `parameters`. */
  parameters?: Record<string, unknown>;
}

/** What a notebook came to. A failure in a cell tagged `raises-exception` does not count. */
export interface NotebookResult extends BlocksResult {
  /** A copy with this run's outputs, and none from before. */
  notebook: Notebook;
  /** One for each code cell that was reached, with its `index` in `notebook.cells`. */
  results: (CellResult & { index: number })[];
}

const parametersOption = z.object({
  parameters: z.record(z.string(), z.json('expected a value that JSON can hold')).default({}),
});

/**
 * Runs a Jupyter notebook on one new kernel, until a cell fails. Give its path or its parsed JSON.
 * Neither is changed.
 */
export async function runNotebook(
  notebook: string | object,
  { parameters: given, ...options }: NotebookOptions = {},
): Promise<NotebookResult> {
  const { parameters } = parseOptions(parametersOption, { parameters: given }, 'runNotebook');
  const literals = Object.entries(parameters).map(([name, value]): [string, string] => [
    name,
    literalOfJson(JSON.stringify(value)),
  ]);
  const copy =
    typeof notebook === 'string'
      ? await readNotebook(notebook)
      : parseNotebook(JSON.stringify(notebook ?? null), 'The notebook');
  return fillNotebook(withParameters(copy, new Map(literals)), options);
}

/** Runs a notebook that has just been read, and puts the outputs in it. */
export async function fillNotebook(
  notebook: Notebook,
  options: BlocksOptions,
): Promise<NotebookResult> {
  const cells = notebook.cells.filter(
    (cell): cell is CodeCell =>
      cell.cell_type === 'code' && cell.source.trim() !== '' && !hasTag(cell, 'skip-execution'),
  );
  const outputs = new Outputs();
  let reached = 0;
  let hasExited = false;
  let hasFailed = false;

  const beginCell = () => {
    const cell = cells[reached];
    if (cell?.execution_count === null) outputs.begin(cell);
    return cell;
  };

  const run: typeof runBlock = ({ kernel }, { code }, forCell) => {
    beginCell();
    const listening: RunCellOptions = {
      ...forCell,
      onOutput(output) {
        outputs.print(output);
        forCell.onOutput?.(output);
      },
      onNotebookOutput(output) {
        hasExited ||= output.kind === 'exit';
        outputs.show(output);
      },
    };
    return kernel.run(code, listening).catch(unlessTooLong);
  };

  const isLast = ({ status, state, error }: CellResult) => {
    const cell = beginCell();
    reached += 1;
    if (error) outputs.fail(error);
    const mayRaise = cell !== undefined && hasTag(cell, 'raises-exception');
    const isExpected = mayRaise && status === 'error' && state === 'kept' && !isHostFault(error);
    hasFailed = status !== 'ok' && !isExpected;
    hasExited &&= !mayRaise;
    return hasFailed || hasExited;
  };

  const blocks = cells.map(({ source }) => ({ language: 'python', code: source }));
  const ended = await executeWith(run, blocks, options, { caller: 'runNotebook', isLast });
  const { category, ...outcome } = ended;
  const indexes = cells.map((cell) => notebook.cells.indexOf(cell));
  return {
    ...outcome,
    ...(hasFailed ? category && { category } : { exitCode: 0 }),
    results: ended.results.map((result, at) => ({ ...result, index: indexes[at] ?? at })),
    notebook,
  };
}

function isHostFault(error: CellResult['error']): boolean {
  return error?.name === 'InfrastructureError';
}

/** One cell that is too long to send must not cost the outputs of those before it. */
function unlessTooLong(error: unknown): CellResult {
  if (!(error instanceof CodewrightError) || error.code !== 'limit-exceeded') throw error;
  return notRun('error', 'LimitError', error.message);
}
