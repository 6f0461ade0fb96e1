import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import type { SandboxOptions } from '../backends/options.js';
import { createSandbox, isSandbox, type KernelOptions, type Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import { optionsObject, parseOptions } from '../core/options.js';
import { type CellResult, notRun } from '../kernel/cell-result.js';
import {
  collectFiles,
  type InputFile,
  inputFiles,
  loadFiles,
  type OutputFile,
} from '../kernel/files.js';
import { type CellOptions, cellOptions, type Kernel } from '../kernel/kernel.js';
import type { Changes } from '../kernel/workspace/changes.js';
import { toolsOption } from '../tools/tools-option.js';
import type { CodeBlock } from './extract-code.js';
import { type Block, runBlock } from './run-block.js';

/** The options of {@link executeBlocks}. `timeoutMs` is for each block. */
export interface BlocksOptions
  extends Omit<KernelOptions, 'seed'>,
    Omit<CellOptions, 'language' | 'fileName' | 'trusted'> {
  /** A sandbox to use, which is left open, or the options for one that lasts for this call. */
  sandbox?: Sandbox | SandboxOptions;
  /** Copied into the working folder first. */
  files?: readonly InputFile[];
  /** How often to try again when the infrastructure fails before a block has begun. Default: 3. */
  retries?: number;
}

/** What some blocks came to. */
export interface BlocksResult {
  /** The last block's: 0 if all succeeded, and 124 on a timeout. */
  exitCode: number;
  /** Each block's stdout, stderr and traceback, end to end. */
  output: string;
  /** One for each block that was reached. Only the last can have failed. */
  results: CellResult[];
  /** Why the last one failed, if it did. */
  category?: FailureCategory;
  /** The files that the blocks saved, made or changed, as they stood at the end. */
  files: OutputFile[];
  /** With a `workspace`: what the blocks changed in it. */
  changes?: Changes;
  /** 1, and 1 more for each retry. */
  attempts: number;
  durationMs: number;
}

const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 30_000;

const blockList = z.array(
  z.object({ language: z.string(), code: z.string() }, 'expected { language, code }'),
  'pass an array of { language, code }, such as extractCode gives',
);

const forEachCell = cellOptions.omit({ language: true, fileName: true, trusted: true }).shape;
const blocksOptions = optionsObject({
  sandbox: z.object({}).optional(),
  files: inputFiles.optional(),
  tools: toolsOption().optional(),
  retries: z.int().min(0).default(3),
  ...forEachCell,
});

/** Runs blocks in order on one new kernel, until one fails. No block is ever run twice. */
export function executeBlocks(
  blocks: readonly CodeBlock<string>[],
  options: BlocksOptions = {},
): Promise<BlocksResult> {
  return executeWith(runBlock, blocks, options);
}

/** Like {@link executeBlocks}, with another way to run each, and to know where to stop. */
export async function executeWith(
  run: typeof runBlock,
  blocks: readonly Block[],
  options: BlocksOptions,
  { caller = 'executeBlocks', isLast = (result: CellResult) => result.status !== 'ok' } = {},
): Promise<BlocksResult> {
  const started = performance.now();
  parseOptions(blockList, blocks, caller);
  const { retries } = parseOptions(blocksOptions, options, caller);
  const { sandbox: given, files: inputs = [], tools, onApproval, retries: _, ...forCell } = options;
  const { signal } = options;

  let sandbox: Sandbox | undefined;
  let kernel: Kernel | undefined;
  let hasInputs = false;
  const prepare = async () => {
    sandbox ??= isSandbox(given) ? given : await createSandbox({ signal, ...given });
    kernel ??= await sandbox.open({ tools, onApproval, signal });
    if (!hasInputs) {
      const loaded = await loadFiles(inputs, sandbox.limits.diskMb * 2 ** 20);
      for (const { name, data } of loaded) await kernel.writeFile(name, data);
      hasInputs = true;
    }
    return { kernel, policy: sandbox.policy };
  };

  let attempts = 1;
  // A kernel reports what befalls a cell that has begun, and throws only before that.
  const runWithRetries = async (block: Block) => {
    while (!signal?.aborted) {
      try {
        return await run(await prepare(), block, forCell);
      } catch (error) {
        if (signal?.aborted) break;
        if (!isInfrastructure(error)) throw error;
        if (attempts > retries) return notRun('error', 'InfrastructureError', error.message);
      }
      const delayMs = Math.min(FIRST_DELAY_MS * 2 ** (attempts - 1), LONGEST_DELAY_MS);
      attempts += await sleep(delayMs, 1, { signal }).catch(() => 0);
    }
    return notRun('aborted', 'Aborted', 'the block was aborted before it began');
  };

  const results: CellResult[] = [];
  try {
    for (const block of blocks) {
      const result = await runWithRetries(block);
      results.push(result);
      if (isLast(result)) break;
    }
    const made = results.flatMap(({ files }) => files);
    const files =
      kernel && sandbox
        ? await collectFiles(kernel, made, sandbox.limits).catch(unlessInfrastructure)
        : [];
    const changes = sandbox?.workspace && hasInputs ? await kernel?.changes() : undefined;
    return {
      ...summaryOf(results),
      files,
      ...(changes && { changes }),
      attempts,
      durationMs: performance.now() - started,
    };
  } finally {
    await (isSandbox(given) ? kernel : sandbox)?.close();
  }
}

function summaryOf(results: CellResult[]) {
  const last = results.at(-1);
  const category = last && categoryOf(last);
  const output = results
    .map(({ stdout, stderr, error }) => stdout + stderr + (error?.traceback ?? ''))
    .join('');
  return { exitCode: last?.exitCode ?? 0, output, results, ...(category && { category }) };
}

function isInfrastructure(error: unknown): error is CodewrightError {
  const codes = ['backend-unavailable', 'sandbox-failed'];
  return error instanceof CodewrightError && codes.includes(error.code);
}

/** The files went with their kernel, but the results still stand. */
function unlessInfrastructure(error: unknown): [] {
  if (isInfrastructure(error)) return [];
  throw error;
}

/** Why a block failed. Only `infrastructure` is no fault of the code. */
export type FailureCategory =
  'syntax' | 'runtime' | 'missing-module' | 'policy' | 'timeout' | 'memory' | 'infrastructure';

const BY_NAME = new Map<string, FailureCategory>([
  ['ModuleNotFoundError', 'missing-module'],
  ['PolicyError', 'policy'],
  ['ImportPolicyError', 'policy'],
  ['LanguageError', 'policy'],
  ['KernelLost', 'infrastructure'],
  ['InfrastructureError', 'infrastructure'],
]);

/** Undefined for a cell that succeeded, or that its caller aborted. */
function categoryOf(result: CellResult): FailureCategory | undefined {
  const { status, state, error } = result;
  if (!error || status === 'aborted') return undefined;
  if (status === 'timeout') return 'timeout';
  if (status === 'out-of-memory') return 'memory';
  // The kernel died between blocks, and this one ran without their variables.
  if (status === 'error' && state === 'lost') return 'infrastructure';
  return BY_NAME.get(error.name) ?? (didNotParse(result) ? 'syntax' : 'runtime');
}

/** Code that runs may raise a SyntaxError too, as `eval` and `JSON.parse` do. */
function didNotParse({ error, exitCode, stderr }: CellResult): boolean {
  if (error?.name === 'ShellError') {
    const report = /^(\/dev\/fd|\.)\/.*: (line )?\d+: (syntax error|unexpected EOF)/im;
    return exitCode === 2 && report.test(stderr);
  }
  if (!error || !/^(Syntax|Indentation|Tab)Error$/.test(error.name)) return false;
  // Python's report then has no frames, and QuickJS's says so.
  const hasFrames = /^(Traceback \(| +at )/m.test(error.traceback);
  return !hasFrames || error.message.endsWith('Nothing was run');
}
