import type { Sandbox } from '../../backends/sandbox.js';
import { clip } from '../../core/text.js';
import { analyse } from '../../toolsmith/validator/facts.js';

/** How much of a result, an error or what was printed a model is shown. */
export const MAX_SHOWN_CHARS = 2000;

/** Calls the function that a model wrote for a task, in a fresh kernel. */
export async function callFunction(
  sandbox: Sandbox,
  code: string,
  signal: AbortSignal,
): Promise<{ value: unknown; printed: string } | { error: string }> {
  const facts = await analyse(sandbox, code);
  if ('syntaxError' in facts) {
    return { error: `Syntax error on line ${facts.line}: ${facts.syntaxError}.` };
  }
  const callable = facts.functions.filter(({ parameters }) =>
    parameters.every(({ isRequired }) => !isRequired),
  );
  const outermost = callable.filter(({ name }) => !facts.helperNames.includes(name));
  const [only, another] = callable.length > 1 ? outermost : callable;
  const entry = callable.find(({ name }) => name === 'solve') ?? (another ? undefined : only);
  if (!entry) {
    return { error: 'The reply defined no `solve` that can be called without arguments.' };
  }

  const kernel = await sandbox.open({ signal });
  const call = `final_answer(${entry.isAsync ? 'await ' : ''}${entry.name}())`;
  const { answer, error, stdout } = await kernel
    .run(`${code}\n${call}`, { signal })
    .finally(() => kernel.close());
  signal.throwIfAborted();
  const printed = clip(stdout.trim(), MAX_SHOWN_CHARS);
  if (answer && (answer.value !== null || printed)) return { value: answer.value, printed };
  return {
    error: clip(error?.traceback.trimEnd() ?? `${entry.name} returned nothing.`, MAX_SHOWN_CHARS),
  };
}
