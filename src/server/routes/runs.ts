/** The routes of runs, and of the conversations and workflows that they belong to. */
import type { Context, HonoRequest } from 'hono';
import * as z from 'zod';
import { decisions, runPoint, taskText } from '../../agent/options.js';
import { messageOf } from '../../core/errors.js';
import { identifier, optionsObject } from '../../core/options.js';
import { asAttachment } from '../../core/text.js';
import { loadFiles, mediaTypeOf } from '../../kernel/files.js';
import { turnEntry } from '../../runs/memory.js';
import { loadSchema } from '../../tools/schema.js';
import { callerOf } from '../callers.js';
import { IDEMPOTENCY_KEY, type Repeatable, repeatableOf } from '../idempotency.js';
import { type AddRoute, wholeNumber } from '../openapi.js';
import { Refusal } from '../refusal.js';
import {
  approval,
  changesReport,
  infoOf,
  runHeading,
  runReport,
  workflowInfo,
} from '../reports.js';
import type { RunDriver } from '../run-driver.js';
import type { RunsOf } from '../runs.js';

const MAX_FILES = 100;
const MAX_TASK_CHARS = 1_000_000;
const MAX_LISTED = 200;

/** Code may have written anything, so a file keeps its type only if no browser would run it. */
const INERT_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

const jsonType = z.enum(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);
const taskFields = {
  task: taskText.max(MAX_TASK_CHARS),
  conversation: identifier.optional(),
  from: runPoint
    .optional()
    .describe(
      "Begin after this step, at this run's end or before it: a rewind in its own conversation, else a branch.",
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
const taskBody = optionsObject({ ...taskFields, files: z.array(file).max(MAX_FILES).default([]) });
const taskForm = z.object({ ...taskFields, file: z.array(z.file()).max(MAX_FILES).optional() });

const page = optionsObject({
  limit: wholeNumber.pipe(z.int().min(1).max(MAX_LISTED)).default(50),
  before: identifier.optional().describe('The last runId of the page before.'),
});

/** Starting, reading and steering runs. */
export function addRunRoutes(route: AddRoute, runsOf: RunsOf, driver: RunDriver): void {
  route('POST', '/runs', {
    operationId: 'startRun',
    summary: 'Start a run of the agent',
    startsWork: true,
    admit: (context) => checkRoom(context, driver),
    body: taskBody,
    form: taskForm,
    reply: runHeading,
    status: 202,
    async handle({ req }) {
      const job = req.valid('json');
      if (job.output) {
        await loadSchema(job.output, 'input').catch((error: unknown) => {
          throw new Refusal(400, 'invalid-option', `The body: output: ${messageOf(error)}.`);
        });
      }
      const files = await loadFiles(job.files, Number.POSITIVE_INFINITY);
      return runsOf(req).start({ ...job, files }, requestOf(req, job));
    },
  });

  route('GET', '/runs', {
    operationId: 'listRuns',
    summary: 'List runs, newest first',
    query: page.extend({ conversation: identifier.optional() }),
    reply: z.object({ runs: z.array(runHeading) }),
    handle: async ({ req }) => ({ runs: await runsOf(req).list(req.valid('query')) }),
  });

  route('GET', '/runs/:id', {
    operationId: 'getRun',
    summary: "A run's result so far",
    reply: runReport,
    handle: ({ req }) => runsOf(req).report(req.param('id')),
  });

  route('DELETE', '/runs/:id', {
    operationId: 'deleteRun',
    summary: 'Delete a run and its files',
    handle: ({ req }) => runsOf(req).delete(req.param('id')),
  });

  route('POST', '/runs/:id/cancel', {
    operationId: 'cancelRun',
    summary: 'Stop a run. It can be resumed',
    reply: runHeading,
    handle: ({ req }) => runsOf(req).cancel(req.param('id')),
  });

  route('POST', '/runs/:id/resume', {
    operationId: 'resumeRun',
    summary: 'Go on with a run, deciding any calls that wait',
    body: optionsObject({ approvals: decisions.default({}) }),
    reply: runHeading,
    status: 202,
    startsWork: true,
    handle({ req }) {
      const body = req.valid('json');
      return runsOf(req).resume(req.param('id'), body.approvals, requestOf(req, body));
    },
  });

  route('GET', '/approvals', {
    operationId: 'listApprovals',
    summary: 'The calls that paused runs wait on',
    query: page,
    reply: z.object({ approvals: z.array(approval.extend({ runId: z.string() })) }),
    handle: async ({ req }) => ({ approvals: await runsOf(req).approvals(req.valid('query')) }),
  });

  route('GET', '/runs/:id/attachments', {
    operationId: 'listAttachments',
    summary: 'The names of the files that a run was given',
    reply: z.object({ names: z.array(z.string()) }),
    handle: async ({ req }) => ({ names: await runsOf(req).attachments(req.param('id')) }),
  });

  route('GET', '/runs/:id/files/:name{.+}', {
    operationId: 'getFile',
    summary: 'Download a file that a run was given or made',
    query: optionsObject({
      run: identifier.optional().describe('The nested run that had it.'),
      cell: wholeNumber
        .optional()
        .describe('As this cell left it, or with 0 as it was given. Default: the latest.'),
    }),
    mediaType: 'application/octet-stream',
    async handle({ req, body }) {
      const { id, name } = req.param();
      const data = await runsOf(req).file(id, name, req.valid('query'));
      return body(new Uint8Array(data), 200, downloadHeaders(name));
    },
  });
}

/** Reviewing and applying what a run did to its workspace. */
export function addChangesRoutes(route: AddRoute, runsOf: RunsOf): void {
  const query = optionsObject({
    run: identifier.optional().describe('The nested run that made them.'),
  });

  route('GET', '/runs/:id/changes', {
    operationId: 'getChanges',
    summary: "A run's changes to its workspace",
    query,
    reply: changesReport,
    handle: ({ req }) => runsOf(req).changes(req.param('id'), req.valid('query')),
  });

  route('POST', '/runs/:id/changes/apply', {
    operationId: 'applyChanges',
    summary: 'Write them to the workspace: all, or on a conflict none',
    query,
    reply: changesReport.pick({ files: true }),
    async handle({ req }) {
      const { files, apply } = await runsOf(req).changes(req.param('id'), req.valid('query'));
      runsOf(req).caller.checkIsAdmin('change the workspace');
      await apply();
      return { files };
    },
  });
}

/** The agent's memory. A run joins a conversation by naming it. */
export function addConversationRoutes(route: AddRoute, runsOf: RunsOf): void {
  const turn = z.object({
    runId: z.string(),
    entries: z.array(turnEntry),
    step: z.int().optional(),
  });

  route('GET', '/conversations/:id', {
    operationId: 'getConversation',
    summary: "A conversation's turns, oldest first",
    reply: z.object({ turns: z.array(turn) }),
    handle: async ({ req }) => ({ turns: await runsOf(req).turns(req.param('id')) }),
  });

  route('DELETE', '/conversations/:id', {
    operationId: 'clearConversation',
    summary: 'Erase a conversation and all of its runs',
    async handle({ req }) {
      await runsOf(req).deleteConversation(req.param('id'));
    },
  });
}

/** Listing and starting workflows. Their runs are read and steered like any other. */
export function addWorkflowRoutes(route: AddRoute, runsOf: RunsOf, driver: RunDriver): void {
  route('GET', '/workflows', {
    operationId: 'listWorkflows',
    summary: 'The workflows, with their inputs and graphs',
    reply: z.object({ workflows: z.array(workflowInfo) }),
    handle: async () => ({
      workflows: await Promise.all([...driver.workflows.values()].map(infoOf)),
    }),
  });

  route('GET', '/runs/:id/phases/:path{.+}', {
    operationId: 'getPhaseResult',
    summary: "A phase's result, as soon as that phase has completed",
    reply: z.object({ result: z.unknown() }),
    async handle({ req }) {
      const { id, path } = req.param();
      return { result: await runsOf(req).phaseResult(id, path) };
    },
  });

  route('POST', '/workflows/:name/runs', {
    operationId: 'startWorkflow',
    summary: 'Start a run of a workflow',
    startsWork: true,
    admit: (context) => checkRoom(context, driver),
    body: optionsObject({ input: z.unknown().default({}) }),
    reply: runHeading,
    status: 202,
    handle({ req }) {
      const body = req.valid('json');
      return runsOf(req).startWorkflow(req.param('name'), body.input, requestOf(req, body));
    },
  });
}

/** A request that is sent again must find its run, however full the server is. */
function checkRoom({ req }: Context, { queue }: RunDriver): void {
  if (req.header(IDEMPOTENCY_KEY) === undefined) queue.checkRoom();
}

function requestOf(req: HonoRequest, body: object): Repeatable | undefined {
  return repeatableOf(req.header(IDEMPOTENCY_KEY), callerOf(req), req.path, body);
}

function downloadHeaders(name: string): Record<string, string> {
  const type = mediaTypeOf(name);
  return {
    'Content-Type': INERT_TYPES.includes(type) ? type : 'application/octet-stream',
    'Content-Disposition': asAttachment(name),
  };
}
