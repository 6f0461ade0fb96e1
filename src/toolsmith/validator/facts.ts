import * as z from 'zod';
import type { Sandbox } from '../../backends/sandbox.js';
import { CodewrightError } from '../../core/errors.js';
import type { Kernel } from '../../kernel/kernel.js';
import { codeToCall } from '../call-tool.js';

const named = z.object({ name: z.string(), line: z.int() });

const functionFacts = named.extend({
  signature: z.string(),
  docstring: z.string(),
  parameters: z.array(
    named.extend({
      hasHint: z.boolean(),
      isRequired: z.boolean(),
      schema: z.record(z.string(), z.unknown()),
    }),
  ),
  hasReturnHint: z.boolean(),
  takesOnlyNames: z.boolean(),
  isAsync: z.boolean(),
  hidesBuiltin: z.boolean(),
});

const facts = z.object({
  toolName: z.string().nullable(),
  helperNames: z.array(z.string()),
  unknownNames: z.array(named),
  imports: z.array(named),
  references: z.array(named.extend({ isCall: z.boolean() })),
  attributes: z.array(named),
  functions: z.array(functionFacts),
  endlessLoops: z.array(z.int()),
  declaredPackages: z.array(z.string()),
  importedPackages: z.array(z.string()),
  bareCode: z.string(),
});

const analysis = z.union([facts, z.object({ syntaxError: z.string(), line: z.int() })]);

const asserts = z.object({
  name: z.string().optional(),
  signature: z.string().optional(),
  code: z.string(),
  cases: z.array(z.unknown()),
  helperCases: z.array(z.unknown()),
  unread: z.array(z.string()),
});

/** What guest/codewright_guest/toolsmith/facts.py reads from code that parses. */
export type Facts = z.infer<typeof facts>;

/** A function at the top level of that code. */
export type FunctionFacts = z.infer<typeof functionFacts>;

const READING_TIMEOUT_MS = 30_000;

// No code is run in it, so one serves all who use its sandbox, and is closed with that.
const readers = new WeakMap<Sandbox, Promise<Kernel>>();

/** Parses code in the sandbox, with the Python that will run it. */
export async function analyse(sandbox: Sandbox, code: string): Promise<z.infer<typeof analysis>> {
  const { answer, error, status } = await read(sandbox, 'facts.facts_of', { code });
  if (answer) return analysis.parse(answer.value);
  if (status === 'aborted') {
    throw new CodewrightError('closed', 'This sandbox is closed. Create another.');
  }
  return { syntaxError: `it could not be read (${error?.message})`, line: 1 };
}

/** The cases in a block, not yet checked. Models write `None` in what they call JSON. */
export async function readCases(sandbox: Sandbox, text: string, signature: string | undefined) {
  const { answer, error } = await read(sandbox, 'cases.cases_in', { text, signature });
  if (answer) return answer.value;
  throw new Error(`The cases are not JSON: ${error?.message}.`);
}

/** Code without its asserts, and those as cases. Undefined if it does not parse. */
export async function readAsserts(sandbox: Sandbox, code: string, name: string | undefined) {
  const { answer } = await read(sandbox, 'asserts.split_asserts', { code, name });
  return asserts.safeParse(answer?.value).data;
}

async function read(sandbox: Sandbox, path: string, input: object) {
  const opening = readers.get(sandbox) ?? sandbox.open({ sealed: true });
  readers.set(sandbox, opening);
  const kernel = await opening.catch((error: unknown) => {
    readers.delete(sandbox);
    throw error;
  });
  return kernel.run(codeToCall(path, input), { timeoutMs: READING_TIMEOUT_MS, trusted: true });
}
