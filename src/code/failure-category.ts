import type { CellResult } from '../kernel/cell-result.js';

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
export function categoryOf(result: CellResult): FailureCategory | undefined {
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
    return (
      exitCode === 2 &&
      /^(\/dev\/fd|\.)\/.*: (line )?\d+: (syntax error|unexpected EOF)/im.test(stderr)
    );
  }
  if (!error || !/^(Syntax|Indentation|Tab)Error$/.test(error.name)) return false;
  // Python's report then has no frames, and QuickJS's says so.
  return (
    !/^(Traceback \(| +at )/m.test(error.traceback) || error.message.endsWith('Nothing was run')
  );
}
