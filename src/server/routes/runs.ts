import * as z from 'zod';
import { decisions, runPoint, taskText } from '../../agent/options.js';
import { messageOf } from '../../core/errors.js';
import { identifier, optionsObject } from '../../core/options.js';
import { loadFiles } from '../../kernel/kernel-files.js';
import { type JsonSchema, loadSchema } from '../../tools/schema.js';
import { Refusal } from '../refusal.js';
import { type Route, route, wholeNumber } from '../route.js';
import { approval, runHeading, runReport } from '../run-report.js';
import type { Runs } from '../runs.js';

const MAX_FILES = 100;
const MAX_TASK_CHARS = 1_000_000;
const MAX_LISTED = 200;

const jsonType = z.enum(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);
const fields = {
  task: taskText.max(MAX_TASK_CHARS),
  conversation: identifier.optional(),
  from: runPoint
    .optional()
    .describe(
      "Begin after this step, or at this run's end: a rewind in its own conversation, else a branch.",
    ),
  output: z
    .looseObject({
      type: z
        .union([jsonType, z.array(jsonType)], `expected one of ${jsonType.options.join(', ')}`)
        .optional(),
    })
    .optional()
    .describe('A JSON Schema for the answer.'),
};
// Never a bare string, which the library would take for a path on the host.
const file = optionsObject({
  name: z.string(),
  data: z
    .union([z.string(), z.instanceof(Uint8Array)], 'expected text, or bytes in the value encoding')
    .describe('Text, or { "$cw": "bytes", "value": BASE64 }.'),
});

/** The `limit` and `before` of a list of runs. */
const paging = {
  limit: wholeNumber.pipe(z.int().min(1).max(MAX_LISTED)).default(50),
  before: identifier.optional().describe('The last runId of the page before.'),
};

/** Starting, reading and steering runs. */
export function runRoutes(runs: Runs): Route[] {
  const path = '/v1/runs/:id';
  return [
    route(
      {
        id: 'startRun',
        method: 'post',
        path: '/v1/runs',
        summary: 'Start a run of the agent',
        body: optionsObject({ ...fields, files: z.array(file).max(MAX_FILES).default([]) }),
        form: z.object({ ...fields, file: z.array(z.file()).max(MAX_FILES).optional() }),
        admit: () => runs.queue.checkRoom(),
        status: 202,
        reply: runHeading,
      },
      async ({ body }) => {
        if (body.output) await checkOutput(body.output);
        return runs.start({
          ...body,
          files: await loadFiles(body.files, Number.POSITIVE_INFINITY),
        });
      },
    ),
    route(
      {
        id: 'listRuns',
        method: 'get',
        path: '/v1/runs',
        summary: 'List runs, newest first',
        query: optionsObject({ ...paging, conversation: identifier.optional() }),
        reply: z.object({ runs: z.array(runHeading) }),
      },
      ({ query }) => ({ runs: runs.list(query) }),
    ),
    route(
      { id: 'getRun', method: 'get', path, summary: "A run's result so far", reply: runReport },
      ({ param }) => runs.report(param('id')),
    ),
    route(
      { id: 'deleteRun', method: 'delete', path, summary: 'Delete a run and its files' },
      ({ param }) => runs.delete(param('id')),
    ),
    route(
      {
        id: 'cancelRun',
        method: 'post',
        path: `${path}/cancel`,
        summary: 'Stop a run. It can be resumed',
        reply: runHeading,
      },
      ({ param }) => runs.cancel(param('id')),
    ),
    route(
      {
        id: 'resumeRun',
        method: 'post',
        path: `${path}/resume`,
        summary: 'Go on with a run, deciding any calls that wait',
        body: optionsObject({ approvals: decisions.default({}) }),
        status: 202,
        reply: runHeading,
      },
      ({ param, body }) => runs.resume(param('id'), body.approvals),
    ),
    route(
      {
        id: 'listApprovals',
        method: 'get',
        path: '/v1/approvals',
        summary: 'The calls that paused runs wait on',
        query: optionsObject(paging),
        reply: z.object({ approvals: z.array(approval.extend({ runId: z.string() })) }),
      },
      ({ query }) => ({
        approvals: runs
          .list({ ...query, isPaused: true })
          .flatMap(
            ({ runId }) => runs.report(runId).approvals?.map((call) => ({ ...call, runId })) ?? [],
          ),
      }),
    ),
  ];
}

async function checkOutput(schema: JsonSchema): Promise<void> {
  await loadSchema(schema, 'input').catch((error: unknown) => {
    throw new Refusal(400, 'invalid-option', `The body: output: ${messageOf(error)}.`);
  });
}
