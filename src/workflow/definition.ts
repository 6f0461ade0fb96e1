/** A workflow with its functions, checked as it is built. */
import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import {
  callback,
  callbackOf,
  milliseconds,
  optionsObject,
  parseOptions,
  suggest,
} from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import { type JsonSchema, schemaOption } from '../tools/schema.js';
import type { Graph } from './graph.js';
import type { Resource } from './phase.js';

/** A phase as it is kept. */
export interface PhaseDefinition extends Omit<z.infer<typeof phaseOptions>, 'after' | 'workflow'> {
  name: string;
  after: string[];
  workflow?: Definition | undefined;
}

/** All that a workflow is. */
export interface Definition {
  name: string;
  description?: string | undefined;
  input?: StandardSchemaV1 | JsonSchema | undefined;
  concurrency: number;
  resources: ReadonlyMap<string, Resource>;
  phases: ReadonlyMap<string, PhaseDefinition>;
}

// They go into paths, keys and diagrams. An object would put one of only digits out of order.
const name = z
  .string()
  .regex(
    /^(?!__proto__$|\d+$)[\p{L}\p{N}_][\p{L}\p{N}_ .-]{0,99}$/u,
    'expected up to 100 letters, digits, spaces and _ . -, not all digits, and not beginning with a space . or -',
  );
const names = z.array(z.string());
const userFunction = callbackOf<(context: object) => unknown>();
const MAX_CONCURRENCY = 1000;

/** Whether this is a workflow, perhaps one that another copy of the package made. */
export function isWorkflow(given: unknown): boolean {
  return fieldOf(fieldOf(given, 'definition'), 'phases') instanceof Map;
}

const resource = optionsObject({
  uses: names.optional(),
  open: callback,
  close: callback.optional(),
});

const workflowOptions = optionsObject({
  name,
  description: z.string().optional(),
  input: schemaOption.optional(),
  resources: z.record(name, resource).optional(),
  concurrency: z.int().min(1).max(MAX_CONCURRENCY).default(8),
});

const phaseOptions = optionsObject({
  after: names.optional(),
  uses: names.default([]),
  when: userFunction.optional(),
  retries: z.int().min(0).default(0),
  timeoutMs: milliseconds.optional(),
  run: userFunction.optional(),
  over: userFunction.optional(),
  concurrency: z.int().min(1).max(MAX_CONCURRENCY).optional(),
  workflow: z.custom<{ definition: Definition }>(isWorkflow, 'expected a workflow').optional(),
  input: userFunction.optional(),
})
  .refine(
    ({ run, workflow }) => Boolean(run) !== Boolean(workflow),
    'give it `run`, or a `workflow`',
  )
  .refine(({ over, concurrency }) => over || !concurrency, '`concurrency` goes with `over`')
  .refine(({ workflow, input }) => workflow || !input, '`input` goes with `workflow`')
  .refine(
    ({ workflow, over, uses, retries, timeoutMs }) =>
      !workflow || !(over || uses.length > 0 || retries || timeoutMs),
    'a nested workflow has its own resources, retries and time limits, and cannot fan out',
  );

/** A workflow with no phases yet. */
export function define(
  options: Pick<Definition, 'name' | 'input'> & { resources?: Record<string, Resource> },
): Definition {
  const settings = parseOptions(workflowOptions, options, 'workflow');
  const resources = new Map(Object.entries(options.resources ?? {}));
  const definition = { ...settings, input: options.input, resources, phases: new Map() };
  neededFor(definition, [...resources.keys()], 'workflow');
  return definition;
}

/** The same, with one more resource. */
export function withResource(definition: Definition, given: string, added: Resource): Definition {
  const caller = `resource "${parseOptions(name, given, 'resource')}"`;
  parseOptions(resource, added, caller);
  if (definition.resources.has(given)) throw misuse(caller, 'there is one of that name already.');
  neededFor(definition, added.uses ?? [], caller);
  return { ...definition, resources: new Map(definition.resources).set(given, added) };
}

/** The same, with one more phase. */
export function withPhase(definition: Definition, given: unknown, options: unknown): Definition {
  const own = parseOptions(name, given, 'phase');
  const caller = `phase "${own}"`;
  const { workflow, ...parsed } = parseOptions(phaseOptions, options, caller);
  const known = [...definition.phases.keys()];
  if (definition.phases.has(own)) throw misuse(caller, 'there is one of that name already.');

  const after = [...new Set(parsed.after ?? known.slice(-1))];
  const unknown = after.find((each) => !definition.phases.has(each));
  if (unknown !== undefined) {
    throw misuse(caller, `there is no phase "${unknown}" above it. ${suggest(unknown, known)}`);
  }
  neededFor(definition, parsed.uses, caller);

  const phase = { ...parsed, name: own, after, workflow: workflow?.definition };
  return { ...definition, phases: new Map(definition.phases).set(own, phase) };
}

/** Its shape, as data. */
export function graphOf(definition: Definition): Graph {
  const { name, concurrency, phases } = definition;
  const indices = new Map([...phases.keys()].map((each, index) => [each, index]));
  const nodes = [...phases.values()].map((phase) => ({
    name: phase.name,
    after: phase.after.flatMap((each) => indices.get(each) ?? []),
    uses: neededFor(definition, phase.uses, phase.name),
    hasWhen: phase.when !== undefined,
    isFanOut: phase.over !== undefined,
    retries: phase.retries,
    concurrency: phase.concurrency,
    graph: phase.workflow && graphOf(phase.workflow),
  }));
  return { name, concurrency, nodes };
}

/** These resources and all that they need. Throws if one is unknown, or needs itself. */
function neededFor({ resources }: Definition, wanted: readonly string[], caller: string): string[] {
  const found = new Set<string>();
  const visit = (each: string, chain: string[]) => {
    const uses = resources.get(each)?.uses ?? [];
    if (!resources.has(each)) {
      const advice = suggest(each, [...resources.keys()]);
      throw misuse(caller, `there is no resource "${each}". ${advice}`);
    }
    if (chain.includes(each)) {
      throw misuse(caller, `resources need each other: ${[...chain, each].join(' → ')}.`);
    }
    if (found.has(each)) return;
    for (const used of uses) visit(used, [...chain, each]);
    found.add(each);
  };
  for (const each of wanted) visit(each, []);
  return [...found];
}

function misuse(caller: string, problem: string): CodewrightError {
  return new CodewrightError('invalid-workflow', `${caller}: ${problem}`.trim());
}
