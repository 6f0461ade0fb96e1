import * as z from 'zod';
import { optionsObject, suggest } from '../../core/options.js';
import { loadSchema } from '../../tools/schema.js';
import { definitionIn, graphOf } from '../../workflow/definition.js';
import type { Workflow } from '../../workflow/workflow.js';
import { Refusal } from '../refusal.js';
import { type Route, route } from '../route.js';
import { nodesOf, phaseNode, runHeading } from '../run-report.js';
import type { Runs } from '../runs.js';

const workflowInfo = z
  .object({
    name: z.string(),
    description: z.string().optional(),
    input: z.record(z.string(), z.unknown()).optional().describe('A JSON Schema.'),
    graph: z.array(phaseNode),
  })
  .meta({ id: 'Workflow' });

/** A workflow, as clients get it. */
export type WorkflowInfo = z.infer<typeof workflowInfo>;

/** Listing and starting workflows. Their runs are read and steered like any other. */
export function workflowRoutes(runs: Runs, workflows: ReadonlyMap<string, Workflow>): Route[] {
  return [
    route(
      {
        id: 'listWorkflows',
        method: 'get',
        path: '/v1/workflows',
        summary: 'The workflows, with their inputs and graphs',
        reply: z.object({ workflows: z.array(workflowInfo) }),
      },
      async () => ({ workflows: await Promise.all([...workflows.values()].map(infoOf)) }),
    ),
    route(
      {
        id: 'startWorkflow',
        method: 'post',
        path: '/v1/workflows/:name/runs',
        summary: 'Start a run of a workflow',
        body: optionsObject({ input: z.unknown().default({}) }),
        admit: () => runs.queue.checkRoom(),
        status: 202,
        reply: runHeading,
      },
      ({ param, body }) => {
        const name = param('name');
        const flow = workflows.get(name);
        if (flow) return runs.startWorkflow(flow, body.input);
        const message = `There is no workflow ${JSON.stringify(name)}. ${suggest(name, [...workflows.keys()])}`;
        throw new Refusal(404, 'workflow-not-found', message.trim());
      },
    ),
  ];
}

async function infoOf(flow: Workflow): Promise<WorkflowInfo> {
  const definition = definitionIn(flow);
  const { name, description, input } = definition;
  const schema = input && (await loadSchema(input, 'input'));
  return { name, description, input: schema?.json, graph: nodesOf(graphOf(definition)) };
}
