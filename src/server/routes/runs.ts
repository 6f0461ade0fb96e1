/** The routes of runs, and of the conversations and workflows that they belong to. */
import { Hono, type MiddlewareHandler } from 'hono';
import * as z from 'zod';
import { decisions, runPoint, taskText } from '../../agent/options.js';
import { messageOf } from '../../core/errors.js';
import { identifier, optionsObject, suggest } from '../../core/options.js';
import { loadFiles, mediaTypeOf } from '../../kernel/files.js';
import type { Memory } from '../../runs/memory.js';
import { turnEntry } from '../../runs/memory.js';
import { type JsonSchema, loadSchema } from '../../tools/schema.js';
import type { Workflow } from '../../workflow/workflow.js';
import { answers, body, operation, query, replies, wholeNumber } from '../openapi.js';
import type { Limits } from '../options.js';
import { Refusal } from '../refusal.js';
import { approval, infoOf, runHeading, runReport, workflowInfo } from '../reports.js';
import type { Runs } from '../runs.js';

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
const taskBody = optionsObject({ ...taskFields, files: z.array(file).max(MAX_FILES).default([]) });
const taskForm = z.object({ ...taskFields, file: z.array(z.file()).max(MAX_FILES).optional() });

const page = optionsObject({
  limit: wholeNumber.pipe(z.int().min(1).max(MAX_LISTED)).default(50),
  before: identifier.optional().describe('The last runId of the page before.'),
});
const filePlace = optionsObject({
  run: identifier.optional().describe('The nested run that had it.'),
  cell: wholeNumber.optional().describe('As this cell left it. Default: the latest.'),
});

/** Starting, reading and steering runs. */
export function runRoutes(runs: Runs, limits: Limits): Hono {
  const app = new Hono();

  app.post(
    '/runs',
    operation('startRun', 'Start a run of the agent'),
    refuseIfFull(runs),
    body(taskBody, limits, taskForm),
    replies(runHeading, 202),
    async (context) => {
      const job = context.req.valid('json');
      if (job.output) await checkOutput(job.output);
      const files = await loadFiles(job.files, Number.POSITIVE_INFINITY);
      return context.var.reply(runs.start({ ...job, files }));
    },
  );

  app.get(
    '/runs',
    operation('listRuns', 'List runs, newest first'),
    query(page.extend({ conversation: identifier.optional() })),
    replies(z.object({ runs: z.array(runHeading) })),
    (context) => context.var.reply({ runs: runs.list(context.req.valid('query')) }),
  );

  app.get(
    '/runs/:id',
    operation('getRun', "A run's result so far"),
    replies(runReport),
    (context) => context.var.reply(runs.report(context.req.param('id'))),
  );

  app.delete(
    '/runs/:id',
    operation('deleteRun', 'Delete a run and its files'),
    answers(204),
    (context) => {
      runs.delete(context.req.param('id'));
      return context.body(null, 204);
    },
  );

  app.post(
    '/runs/:id/cancel',
    operation('cancelRun', 'Stop a run. It can be resumed'),
    replies(runHeading),
    async (context) => context.var.reply(await runs.cancel(context.req.param('id'))),
  );

  app.post(
    '/runs/:id/resume',
    operation('resumeRun', 'Go on with a run, deciding any calls that wait'),
    body(optionsObject({ approvals: decisions.default({}) }), limits),
    replies(runHeading, 202),
    (context) =>
      context.var.reply(runs.resume(context.req.param('id'), context.req.valid('json').approvals)),
  );

  app.get(
    '/approvals',
    operation('listApprovals', 'The calls that paused runs wait on'),
    query(page),
    replies(z.object({ approvals: z.array(approval.extend({ runId: z.string() })) })),
    (context) => context.var.reply({ approvals: runs.approvals(context.req.valid('query')) }),
  );

  app.get(
    '/runs/:id/files/:name{.+}',
    operation('getFile', 'Download a file that a run was given or made'),
    query(filePlace),
    answers(200, 'application/octet-stream'),
    (context) => {
      const { id, name } = context.req.param();
      const data = runs.file(id, name, context.req.valid('query'));
      return context.body(new Uint8Array(data), 200, downloadHeaders(name));
    },
  );
  return app;
}

/** The agent's memory. A run joins a conversation by naming it. */
export function conversationRoutes(runs: Runs, memory: Memory): Hono {
  const app = new Hono();
  const turn = z.object({
    runId: z.string(),
    entries: z.array(turnEntry),
    step: z.int().optional(),
  });

  app.get(
    '/conversations/:id',
    operation('getConversation', "A conversation's turns, oldest first"),
    replies(z.object({ turns: z.array(turn) })),
    async (context) => context.var.reply({ turns: await memory.load(context.req.param('id')) }),
  );

  app.delete(
    '/conversations/:id',
    operation('clearConversation', 'Erase a conversation and all of its runs'),
    answers(204),
    async (context) => {
      await runs.deleteConversation(context.req.param('id'));
      await memory.clear(context.req.param('id'));
      return context.body(null, 204);
    },
  );
  return app;
}

/** Listing and starting workflows. Their runs are read and steered like any other. */
export function workflowRoutes(
  runs: Runs,
  workflows: ReadonlyMap<string, Workflow>,
  limits: Limits,
): Hono {
  const app = new Hono();
  const named = (name: string) => {
    const flow = workflows.get(name);
    if (flow) return flow;
    const message = `There is no workflow ${JSON.stringify(name)}. ${suggest(name, [...workflows.keys()])}`;
    throw new Refusal(404, 'workflow-not-found', message);
  };

  app.get(
    '/workflows',
    operation('listWorkflows', 'The workflows, with their inputs and graphs'),
    replies(z.object({ workflows: z.array(workflowInfo) })),
    async (context) =>
      context.var.reply({ workflows: await Promise.all([...workflows.values()].map(infoOf)) }),
  );

  app.post(
    '/workflows/:name/runs',
    operation('startWorkflow', 'Start a run of a workflow'),
    refuseIfFull(runs),
    body(optionsObject({ input: z.unknown().default({}) }), limits),
    replies(runHeading, 202),
    async (context) => {
      const flow = named(context.req.param('name'));
      return context.var.reply(await runs.startWorkflow(flow, context.req.valid('json').input));
    },
  );
  return app;
}

/** Goes before the body is read, so that a full server takes in no upload. */
function refuseIfFull(runs: Runs): MiddlewareHandler {
  return (_context, next) => {
    runs.queue.checkRoom();
    return next();
  };
}

async function checkOutput(schema: JsonSchema): Promise<void> {
  await loadSchema(schema, 'input').catch((error: unknown) => {
    throw new Refusal(400, 'invalid-option', `The body: output: ${messageOf(error)}.`);
  });
}

function downloadHeaders(name: string): Record<string, string> {
  const type = mediaTypeOf(name);
  // RFC 8187 escapes four more characters than `encodeURIComponent` does.
  const fileName = encodeURIComponent(name.split('/').at(-1) ?? '').replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
  return {
    'Content-Type': INERT_TYPES.includes(type) ? type : 'application/octet-stream',
    'Content-Disposition': `attachment; filename*=UTF-8''${fileName}`,
  };
}
