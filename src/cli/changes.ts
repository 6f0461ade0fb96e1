/** Shows what code has changed in a workspace, and applies that if the user wants. */
import { CodewrightError } from '../core/errors.js';
import { printable } from '../core/text.js';
import { whenAborted } from '../core/timing.js';
import type { OutputFile } from '../kernel/files.js';
import type { Changes } from '../kernel/workspace/changes.js';
import type { SandboxFlags } from './flags.js';
import { say } from './terminal/print-result.js';
import type { Screen } from './terminal/screen.js';

const MAX_LEFT_OUT = 10;
// Every line of a text file's part begins with a mark, so none can pass for this.
const BINARY_PATCH = /(?<=^|\n)GIT binary patch\nliteral (\d+)\n[^ ]*?\n\nliteral \d+\n[^ ]*?\n\n/g;

/** What came of a review. */
export interface Review {
  /** For `--json`. */
  changes?: Omit<Changes, 'apply'> & { applied: boolean };
  /** They were to be applied, and could not be. */
  isRefused: boolean;
}

interface Reviewer {
  screen: Screen;
  /** `--apply` holds only for work that is. */
  isFinished: boolean;
  /** A command that applies them afterwards. */
  later?: string;
  /** Withdraws the question. */
  signal?: AbortSignal;
}

/** The files to save. Those that are changes to a workspace are in its diff, unless `--out` asks. */
export function beside(result: { files: OutputFile[]; changes?: Changes }, { out }: SandboxFlags) {
  const changed = new Set(out ? [] : result.changes?.files.map(({ name }) => name));
  return result.files.filter(({ name }) => !changed.has(name));
}

/** Without `--apply`, a person is asked, if one is there. */
export async function reviewChanges(
  changes: Changes | undefined,
  flags: Pick<SandboxFlags, 'apply' | 'json'>,
  { screen, isFinished, later, signal }: Reviewer,
): Promise<Review> {
  if (!changes) return { isRefused: false };
  const review = (applied: boolean, isRefused = false) => ({
    changes: { ...changes, applied },
    isRefused,
  });
  const count = `${changes.files.length} ${changes.files.length === 1 ? 'file' : 'files'}`;
  const canAsk = !flags.apply && !flags.json && process.stdin.isTTY && process.stderr.isTTY;

  screen.settle();
  if (!flags.json) for (const line of diffLines(changes.diff, screen)) screen.line(line);
  sayLeftOut(changes);
  if (changes.files.length === 0) {
    say('The workspace has no changes.');
    return review(false);
  }

  const question = `Apply the changes to ${count}? ${screen.colors.dim('[y/N]')} `;
  const asking = whenAborted(signal, () => screen.settle());
  const answer = canAsk ? await screen.ask([question]) : '';
  asking.cancel();
  signal?.throwIfAborted();
  const isWanted = /^y(es)?$/i.test(answer) || (flags.apply && isFinished);
  if (!isWanted) {
    const otherwise = isFinished ? 'Add --apply for that.' : 'The work is not finished.';
    say(
      `The changes to ${count} were not applied. ${later ? `To apply them: ${later}` : otherwise}`,
    );
    return review(false);
  }
  try {
    await changes.apply();
  } catch (error) {
    if (!(error instanceof CodewrightError)) throw error;
    say(error.message);
    return review(false, true);
  }
  say(`Applied the changes to ${count}.`);
  return review(true);
}

/** On stderr, so that a piped diff stays whole. */
export function sayLeftOut({ leftOut }: Changes): void {
  for (const { name, reason } of leftOut.slice(0, MAX_LEFT_OUT)) {
    say(`Not among the changes: ${JSON.stringify(name)}, as ${reason}.`);
  }
}

/** Safe for a terminal, with a binary file's bytes left out. */
export function diffLines(diff: string, { colors }: Pick<Screen, 'colors'>): string[] {
  const styles: Record<string, (text: string) => string> = {
    '+': colors.green,
    '-': colors.red,
    '@': colors.cyan,
    d: colors.bold,
  };
  const lines = diff
    .replace(BINARY_PATCH, 'Binary file, now of $1 bytes\n')
    .split('\n')
    .slice(0, -1);
  return lines.map((line) => (styles[line.charAt(0)] ?? String)(printable(line)));
}
