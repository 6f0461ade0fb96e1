/** The routes of threads, which is how the console lists and shows work. */
import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { RUN_STATUSES } from '../../runs/storage.js';
import { type AddRoute, wholeNumber } from '../openapi.js';
import type { RunsOf } from '../runs.js';
import { threadContents, threadHeading, threadReport, threadTitle } from '../threads.js';

const MAX_LISTED = 1000;

/** A thread is a conversation, or a run that is in none. The id of any of its runs names it. */
export function addThreadRoutes(route: AddRoute, runsOf: RunsOf): void {
  route('GET', '/threads', {
    operationId: 'listThreads',
    summary: 'List conversations and lone runs, by their last run, newest first',
    query: optionsObject({
      limit: wholeNumber.pipe(z.int().min(1).max(MAX_LISTED)).default(50),
      search: z.string().max(500).optional().describe('Words that its title or its tasks have.'),
      status: z
        .string()
        .transform((given) => given.split(','))
        .pipe(z.array(z.enum(RUN_STATUSES)).max(RUN_STATUSES.length))
        .optional()
        .describe('Those that its last run may have, with commas between.'),
      kind: z.enum(['agent', 'workflow']).optional(),
    }),
    reply: z.object({ threads: z.array(threadHeading) }),
    async handle({ req }) {
      const { status: statuses, ...filter } = req.valid('query');
      return { threads: await runsOf(req).threads({ ...filter, statuses }) };
    },
  });

  route('GET', '/threads/:id', {
    operationId: 'getThread',
    summary: "A thread's turns, oldest first, without those that were rewound",
    reply: threadReport,
    handle: ({ req }) => runsOf(req).thread(req.param('id')),
  });

  route('PATCH', '/threads/:id', {
    operationId: 'renameThread',
    summary: 'Give a thread a title',
    body: optionsObject({ title: threadTitle }),
    handle: ({ req }) => runsOf(req).rename(req.param('id'), req.valid('json').title),
  });

  route('GET', '/threads/:id/contents', {
    operationId: 'getThreadContents',
    summary: "A thread's files, variables and use of tokens",
    reply: threadContents,
    handle: ({ req }) => runsOf(req).contents(req.param('id')),
  });
}
