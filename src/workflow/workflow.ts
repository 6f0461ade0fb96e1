import { randomUUID } from 'node:crypto';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { decisions } from '../agent/options.js';
import { CodewrightError } from '../core/errors.js';
import { identifier, parseOptions } from '../core/options.js';
import { isRecord } from '../core/values.js';
import type { Decision } from '../kernel/call-handler.js';
import type { WorkflowResult } from '../runs/events.js';
import type { JsonSchema } from '../tools/schema.js';
import { phasesOf } from './decorator.js';
import {
  type Definition,
  define,
  graphOf,
  isWorkflow,
  withPhase,
  withResource,
} from './definition.js';
import { type EngineOptions, type EngineRequest, engineOptions } from './engine.js';
import type { Completed, Kept, Phases, Visible, With } from './inference.js';
import { localEngine } from './local-engine.js';
import type { ItemContext, PhaseContext, PhaseOptions, PhaseView, Resource } from './phase.js';
import { traceWorkflow } from './tracing.js';
import { packInput } from './workflow-input.js';

/** A workflow, whatever its input and its phases. */
export interface AnyWorkflow {
  readonly name: string;
  /** Its phases and resources, as an engine reads them. */
  readonly definition: Definition;
  run(input: unknown, options?: FlowRunOptions): Promise<WorkflowResult>;
  resume(runId: string, options?: FlowResumeOptions): Promise<WorkflowResult>;
}

/** Checks a workflow. */
export const workflowOption = z.custom<AnyWorkflow>(isWorkflow, 'expected a workflow');

type FlowRunOptions = EngineOptions & { runId?: string };
type FlowResumeOptions = EngineOptions & { approvals?: Record<string, Decision> };

/** What the types know of a workflow, beside its phases. */
export interface Shape {
  /** Its input as `run` takes it, and as its phases get it. */
  given: unknown;
  input: unknown;
  resources: object;
}

type Names<Of> = readonly (keyof Of & string)[];
type New<Name, All> = Name extends keyof All ? never : Name;
type View<Of extends Shape, All extends Phases, After> = PhaseView<
  Of['input'],
  Visible<All, After>
>;
type Used<Of extends Shape, Uses> = Pick<Of['resources'], Uses & keyof Of['resources']>;
type Options<
  Of extends Shape,
  All extends Phases,
  After extends Names<All>,
  Uses,
  Test,
> = PhaseOptions<After, Uses, View<Of, All, After[number]>, Test>;
type Methods<Instance> = {
  [Key in keyof Instance & string as Instance[Key] extends (...given: never) => unknown
    ? Key
    : never]: {
    result: Instance[Key] extends (...given: never) => infer Result ? Kept<Awaited<Result>> : never;
    lineage: keyof Instance & string;
    certain: never;
    maySkip: boolean;
  };
};

const runOptions = engineOptions.extend({ runId: identifier.optional() });
const resumeOptions = engineOptions.extend({ approvals: decisions.optional() });

/**
 * Phases in a graph. Each method that adds to it gives a new workflow, and leaves this one as it
 * is.
 */
export class Workflow<
  Of extends Shape = Shape,
  All extends Phases = Phases,
  Last extends keyof All & string = never,
> {
  readonly name: string;
  readonly definition: Definition;

  constructor(definition: Definition) {
    this.name = definition.name;
    this.definition = definition;
  }

  /** Adds a resource, which may use those before it. */
  resource<
    const Name extends string,
    Value,
    const Uses extends keyof Of['resources'] & string = never,
  >(
    name: New<Name, Of['resources']>,
    resource: Resource<Value, Of['input'], Used<Of, Uses>, Uses>,
  ): Workflow<
    Omit<Of, 'resources'> & { resources: Of['resources'] & Record<Name, Value> },
    All,
    Last
  > {
    return new Workflow(withResource(this.definition, name, resource));
  }

  /** Adds a phase. */
  phase<
    const Name extends string,
    Result,
    const After extends Names<All> = Last[],
    const Uses extends Names<Of['resources']> = [],
    Test = never,
  >(
    name: New<Name, All>,
    phase: Options<Of, All, After, Uses, Test> & {
      over?: undefined;
      run(
        context: PhaseContext<Of['input'], Visible<All, After[number]>, Used<Of, Uses[number]>>,
      ): Result;
    },
  ): Workflow<Of, With<All, Name, After[number], Result, Test>, Name>;

  /** Adds a phase that runs once for each item of a list. Its result is a list too. */
  phase<
    const Name extends string,
    Item,
    Result,
    const After extends Names<All> = Last[],
    const Uses extends Names<Of['resources']> = [],
    Test = never,
  >(
    name: New<Name, All>,
    phase: Options<Of, All, After, Uses, Test> & {
      over(view: View<Of, All, After[number]>): readonly Item[] | Promise<readonly Item[]>;
      /** How many items run at once. Default: 8, or on Temporal as many as the workers take. */
      concurrency?: number;
      run(context: ItemContext<Of['input'], Kept<Item>, Used<Of, Uses[number]>>): Result;
    },
  ): Workflow<Of, With<All, Name, After[number], Awaited<Result>[], Test>, Name>;

  /**
   * Adds a workflow as a phase. Its result is that one's results. Its input is this one's by
   * default.
   */
  phase<
    const Name extends string,
    Inner extends Shape,
    InnerAll extends Phases,
    const After extends Names<All> = Last[],
    Test = never,
  >(
    name: New<Name, All>,
    phase: Pick<Options<Of, All, After, never, Test>, 'after' | 'when'> & {
      workflow: Workflow<Inner, InnerAll, keyof InnerAll & string>;
      input?(view: View<Of, All, After[number]>): Inner['given'] | Promise<Inner['given']>;
    },
  ): Workflow<Of, With<All, Name, After[number], Completed<InnerAll>, Test>, Name>;

  /** Adds a phase that is an object with its own name, which several workflows can share. */
  phase<
    const Name extends string,
    Result,
    const After extends Names<All> = Last[],
    const Uses extends Names<Of['resources']> = [],
    Test = never,
  >(
    phase: Options<Of, All, After, Uses, Test> & {
      name: Name;
      run: (
        context: PhaseContext<Of['input'], Visible<All, After[number]>, Used<Of, Uses[number]>>,
      ) => Result;
    },
  ): Workflow<Of, With<All, Name, After[number], Result, Test>, Name>;

  phase(first: unknown, second?: unknown): unknown {
    if (!isRecord(first)) {
      return new Workflow(withPhase(this.definition, first, second));
    }
    const { name, ...options } = first;
    return new Workflow(withPhase(this.definition, name, options));
  }

  /** Adds the `@phase` methods of an object, in order. */
  phases<Instance extends object>(
    instance: Instance,
  ): Workflow<Of, All & Methods<Instance>, keyof Methods<Instance> & string> {
    const add = (definition: Definition, [name, options]: [string, object]) =>
      withPhase(definition, name, options);
    return new Workflow(phasesOf(instance).reduce(add, this.definition));
  }

  /** Runs it. A phase's failure is a result. Only misuse, an abort or a failing engine throws. */
  async run(
    input: Of['given'],
    options: FlowRunOptions = {},
  ): Promise<WorkflowResult<Completed<All>>> {
    parseOptions(runOptions, options, 'flow.run');
    const { runId = randomUUID(), engine = localEngine } = options;
    const request = requestOf(this, runId, options);
    const packed = await packInput(request.definition, input);
    return typed(await traceWorkflow(request, (traced) => engine.start(traced, packed)));
  }

  /**
   * Goes on with a run that failed, paused, or was aborted or killed. No finished phase is
   * repeated.
   */
  async resume(
    runId: string,
    options: FlowResumeOptions = {},
  ): Promise<WorkflowResult<Completed<All>>> {
    parseOptions(identifier, runId, 'flow.resume');
    parseOptions(resumeOptions, options, 'flow.resume');
    const { approvals = {}, engine = localEngine } = options;
    const request = requestOf(this, runId, options);
    return typed(await traceWorkflow(request, (traced) => engine.resume(traced, approvals)));
  }
}

/** Begins a workflow. The types of its input, resources and results are all inferred. */
export function workflow<
  Given = Record<string, unknown>,
  Input = Given,
  Resources extends object = object,
>(options: {
  name: string;
  description?: string;
  /** An object schema gives the command line its flags. */
  input?: StandardSchemaV1<Given, Input> | JsonSchema;
  /** For one that uses another and needs its type, see {@link Workflow.resource}. */
  resources?: { [Name in keyof Resources]: Resource<Resources[Name], NoInfer<Input>> };
  /** How many phases run at once. Default: 8. */
  concurrency?: number;
}): Workflow<{ given: Given; input: Input; resources: Resources }, Record<never, never>> {
  return new Workflow(define(options));
}

/** What an engine is asked to run. */
export function requestOf(flow: AnyWorkflow, runId: string, options: EngineOptions): EngineRequest {
  const definition = flow.definition;
  if (definition.phases.size > 0) {
    const { store, signal, onApproval, onBreak, onEvent } = options;
    const given = { store, signal, onApproval, onBreak, listener: onEvent && { onEvent } };
    return { ...given, runId, definition, graph: graphOf(definition) };
  }
  const message = `The workflow "${definition.name}" has no phase. Each .phase() gives a new workflow, so keep what it returns.`;
  throw new CodewrightError('invalid-workflow', message);
}

/** The engines know the phases only by name. */
function typed<Results>(result: WorkflowResult): WorkflowResult<Results> {
  return result as WorkflowResult<Results>;
}
