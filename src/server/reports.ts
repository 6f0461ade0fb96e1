/** What clients are told of a run or a workflow. */

import * as z from 'zod';
import { usageSchema } from '../core/usage-schema.js';
import { RunState } from '../runs/run-state.js';
import { RUN_STATUSES, type RunReader, type RunSummary } from '../runs/storage.js';
import { changedFiles } from '../runs/stored-events.js';
import { loadSchema } from '../tools/schema.js';
import { graphOf } from '../workflow/definition.js';
import { type Graph, pathsOf } from '../workflow/graph.js';
import { recordedGraph } from '../workflow/local-engine.js';
import type { AnyWorkflow } from '../workflow/workflow.js';
import type { Caller } from './callers.js';

/** A call that waits for a decision. */
export const approval = z
  .object({ id: z.string(), tool: z.string(), input: z.unknown() })
  .meta({ id: 'Approval' });

const phaseNode = z.object({
  name: z.string(),
  after: z.array(z.string()),
  hasWhen: z.boolean(),
  isFanOut: z.boolean(),
  /** Those of a nested workflow. */
  get phases() {
    return z.array(phaseNode).optional();
  },
});
z.globalRegistry.add(phaseNode, { id: 'Phase' });

/** A phase in a graph. */
export type PhaseNode = z.infer<typeof phaseNode>;

const headingFields = {
  runId: z.string(),
  status: z.enum(RUN_STATUSES),
  task: z.string(),
  agent: z.string().optional(),
  workflow: z.string().optional(),
  conversation: z.string().optional(),
  user: z.string().optional(),
  title: z.string().optional(),
  waiting: z
    .object({ message: z.string(), doneBytes: z.int().optional(), totalBytes: z.int().optional() })
    .optional()
    .describe('An install or a download that it waits for. Only the replica that runs it knows.'),
  error: z.object({ message: z.string(), phase: z.string().optional() }).optional(),
  startedAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
};

const phaseStatus = z.enum(['pending', 'working', 'completed', 'failed', 'skipped']);

/** A run in a list. */
export const runHeading = z.object(headingFields).meta({ id: 'RunHeading' });

/** A run's result so far. */
export const runReport = z
  .object({
    ...headingFields,
    answer: z.unknown().optional(),
    steps: z.int().optional(),
    usage: usageSchema.optional(),
    files: z.array(z.object({ name: z.string(), size: z.int(), mediaType: z.string() })).optional(),
    leftOut: z.array(z.object({ name: z.string(), reason: z.string() })).optional(),
    changes: changedFiles.optional(),
    approvals: z.array(approval).optional(),
    results: z.record(z.string(), z.unknown()).optional(),
    phases: z.record(z.string(), phaseStatus).optional(),
    graph: z.array(phaseNode).optional(),
  })
  .meta({ id: 'Run' });

/** What a run has changed in its workspace. */
export const changesReport = changedFiles
  .extend({
    diff: z.string().describe('Text that `git apply` takes.'),
    leftOut: z.array(z.object({ name: z.string(), reason: z.string() })),
  })
  .meta({ id: 'Changes' });

/** A workflow that is served. */
export const workflowInfo = z
  .object({
    name: z.string(),
    description: z.string().optional(),
    input: z.record(z.string(), z.unknown()).optional().describe('A JSON Schema.'),
    graph: z.array(phaseNode),
  })
  .meta({ id: 'Workflow' });

/** What {@link workflowInfo} describes. */
export type WorkflowInfo = z.infer<typeof workflowInfo>;

/** What {@link runHeading} describes. */
export type RunHeading = z.infer<typeof runHeading>;

/** What {@link runReport} describes. */
export type RunReport = z.infer<typeof runReport>;

/** A run as its caller knows it. */
export function headingOf(summary: RunSummary, caller: Caller): RunHeading {
  const { conversation, error, startedAt, updatedAt, ...rest } = summary;
  return {
    ...rest,
    ...(conversation !== undefined && { conversation: caller.shown(conversation) }),
    ...(summary.status === 'failed' && error !== undefined && { error: { message: error } }),
    startedAt: startedAt.toISOString(),
    updatedAt: updatedAt.toISOString(),
  };
}

/** Its result, or what its events come to until it has one. */
export async function reportOf(heading: RunHeading, reader: RunReader): Promise<RunReport> {
  const graph = recordedGraph(reader, heading.runId);
  const known = { ...heading, ...(graph && { graph: nodesOf(graph) }) };
  const result = await resultOf(heading, reader);
  if (result) return { ...known, ...result };

  const state = new RunState(await reader.events());
  const own = state.of(heading.runId);
  const soFar = { ...known, usage: own?.usage, approvals: state.approvals };
  if (!graph) return { ...soFar, steps: own?.replies ?? 0 };

  // A run that is still queued has no event that names its phases.
  const phases = pathsOf(graph).map((path) => [path, own?.phases.get(path)?.status ?? 'pending']);
  return { ...soFar, phases: Object.fromEntries(phases) };
}

/** The result in a run's last event, unless it has none, or has been stopped or resumed since. */
export async function resultOf({ status }: RunHeading, reader: RunReader) {
  const last = await reader.lastEvent();
  const hasEnded = last?.type === 'run-end' && last.parentId === undefined;
  return hasEnded && last.result.status === status ? last.result : undefined;
}

/** A workflow's input and graph. */
export async function infoOf({ definition }: AnyWorkflow): Promise<WorkflowInfo> {
  const { name, description, input } = definition;
  const schema = input && (await loadSchema(input, 'input'));
  return { name, description, input: schema?.json, graph: nodesOf(graphOf(definition)) };
}

function nodesOf({ nodes }: Graph): PhaseNode[] {
  return nodes.map(({ name, after, hasWhen, isFanOut, graph }) => ({
    name,
    after: after.flatMap((index) => nodes[index]?.name ?? []),
    hasWhen,
    isFanOut,
    ...(graph && { phases: nodesOf(graph) }),
  }));
}
