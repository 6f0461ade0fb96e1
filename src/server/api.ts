import { randomBytes } from 'node:crypto';
import { Hono, type MiddlewareHandler } from 'hono';
import { cors } from 'hono/cors';
import { basePath } from 'hono/route';
import { specialistIn } from '../agent/team/specialist.js';
import { CodewrightError, messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { packageVersion } from '../core/paths.js';
import { printable } from '../core/text.js';
import type { AnyWorkflow } from '../workflow/definition.js';
import { adopt, type Workflow } from '../workflow/workflow.js';
import { CONSOLE_FILES, consoleFile, consolePage } from './console.js';
import { checkPlace, checkToken } from './guard.js';
import { createNodeOptions, type NodeOptions } from './node-options.js';
import { openApiOf } from './openapi.js';
import { type ApiOptions, apiOptions, limitsSchema } from './options.js';
import { Refusal, refusalOf } from './refusal.js';
import { mount, route } from './route.js';
import { conversationRoutes } from './routes/conversations.js';
import { eventStreamRoute } from './routes/event-stream.js';
import { fileRoutes } from './routes/files.js';
import { runRoutes } from './routes/runs.js';
import { toolRoutes } from './routes/tools.js';
import { webSocketRoute } from './routes/websocket.js';
import { workflowRoutes } from './routes/workflows.js';
import { Runs } from './runs.js';

/** The HTTP API and the console, to mount in an app of your own. */
export interface Api {
  /** `yours.route('/agent', api.app)`, or hand requests to `api.app.fetch`. */
  app: Hono;
  token: string;
  /**
   * To spread into the options of `@hono/node-server`. Without them there is SSE, but no WebSocket.
   */
  nodeOptions: NodeOptions;
  /** Takes no more runs, lets those under way end or stops them, and ends the streams. */
  close(): Promise<void>;
}

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy': "default-src 'none'; sandbox",
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** Makes the API. It listens on nothing: see `serve`. */
export function createApi(options: ApiOptions): Api {
  const { allowedHosts, allowedOrigins, limits, drainMs } = parseOptions(
    apiOptions,
    options,
    'createApi',
  );
  const {
    agent,
    registry,
    token = randomBytes(24).toString('base64url'),
    onError = print,
  } = options;
  const { store, memory } = specialistIn(agent).options ?? {};
  if (!store) throw misuse('give the agent a `store`, where its runs are kept.');

  const workflows = byName(options.workflows ?? []);
  const runs = new Runs({ agent, store, workflows, limits, onError });
  const routes = [
    ...runRoutes(runs),
    eventStreamRoute(runs),
    webSocketRoute(runs),
    ...fileRoutes(runs),
    ...conversationRoutes(runs, memory ?? store.memory),
    ...toolRoutes(registry),
    ...workflowRoutes(runs, workflows),
    route(
      {
        id: 'getLimits',
        method: 'get',
        path: '/v1/limits',
        summary: "This server's limits",
        reply: limitsSchema,
      },
      () => limits,
    ),
  ];

  // No guard is on `*`, which would take in the routes of an app that mounts this at its root.
  const app = new Hono();
  const guards = [addHeaders, checkPlace(allowedHosts, allowedOrigins)];
  app.on('ALL', ['/', '/console/*', '/v1/*'], ...guards);
  app.use(
    '/v1/*',
    cors({ origin: allowedOrigins, exposeHeaders: ['Retry-After'] }),
    checkToken(token),
  );

  app.get('/', consolePage);
  app.get('/*', (context, next) => {
    const prefix = basePath(context);
    return context.req.path === `${prefix}/` ? context.redirect(prefix) : next();
  });
  for (const [name, type] of Object.entries(CONSOLE_FILES)) {
    app.get(`/console/${name}`, (context) => consoleFile(context, name, type));
  }
  mount(app, routes, limits);
  app.get('/v1/openapi.json', (context) => context.json(openApiOf(routes, packageVersion())));
  app.all('/v1/*', ({ req }) => {
    const message = `There is no route ${req.method} ${req.path}. GET /v1/openapi.json lists them.`;
    throw new Refusal(404, 'route-not-found', message);
  });
  app.onError((error, context) => {
    const { body, status, headers } = refusalOf(error);
    if (status === 500) onError(error, {});
    return context.json(body, status, headers);
  });

  async function close(): Promise<void> {
    await runs.queue.drain(drainMs);
    runs.feeds.close();
  }
  return { app, token, nodeOptions: createNodeOptions(), close };
}

const addHeaders: MiddlewareHandler = (context, next) => {
  for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
  return next();
};

function byName(given: readonly AnyWorkflow[]): Map<string, Workflow> {
  const workflows = new Map<string, Workflow>();
  for (const flow of given) {
    if (workflows.has(flow.name)) throw misuse(`two workflows are named "${flow.name}".`);
    workflows.set(flow.name, adopt(flow));
  }
  return workflows;
}

function print(error: unknown, { runId }: { runId?: string }): void {
  const fault = (error instanceof Error && error.stack) || messageOf(error);
  const text = runId ? `The run ${runId} failed: ${messageOf(error)}` : fault;
  process.stderr.write(`${printable(text)}\n`);
}

function misuse(problem: string): CodewrightError {
  return new CodewrightError('invalid-option', `createApi: ${problem}`);
}
