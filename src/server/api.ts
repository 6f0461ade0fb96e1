import { randomBytes } from 'node:crypto';
import { Hono, type MiddlewareHandler } from 'hono';
import { cors } from 'hono/cors';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { callerOf, identify, isOperator, userOf } from './callers.js';
import { Feeds } from './feeds.js';
import { addHeaders, checkPlace } from './guard.js';
import { Monitor } from './monitor.js';
import { openApiDocument, routerFor } from './openapi.js';
import { type ApiOptions, apiOptions, limitsSchema } from './options.js';
import { Refusal, refusalOf } from './refusal.js';
import { addConsole } from './routes/console.js';
import { addEventRoutes, createNodeOptions, type NodeOptions } from './routes/events.js';
import { addHealthRoutes } from './routes/health.js';
import {
  addChangesRoutes,
  addConversationRoutes,
  addRunRoutes,
  addWorkflowRoutes,
} from './routes/runs.js';
import { addThreadRoutes } from './routes/threads.js';
import { addToolRoutes } from './routes/tools.js';
import { RunDriver } from './run-driver.js';
import { Runs, type RunsOf } from './runs.js';
import { ThreadReader } from './threads.js';

/** The HTTP API and the console, to mount in an app of your own. */
export interface Api {
  /** `yours.route('/agent', api.app)`, or hand requests to `api.app.fetch`. */
  app: Hono;
  token: string;
  /** To spread into the options of `@hono/node-server`. Without them there is no WebSocket. */
  nodeOptions: NodeOptions;
  /** Takes no more runs, lets those under way end or stops them, and ends the streams. */
  close(): Promise<void>;
}

/** Makes the API. It listens on nothing: see `serve`. */
export function createApi(options: ApiOptions): Api {
  const settings = parseOptions(apiOptions, options, 'createApi');
  const { agent, limits, allowedHosts, allowedOrigins } = settings;
  const { token = randomBytes(24).toString('base64url') } = settings;
  const { store, memory } = agent;
  if (!store) {
    const message = 'createApi: give the agent a `store`, where its runs are kept.';
    throw new CodewrightError('store-required', message);
  }
  const monitor: Monitor = new Monitor({
    log: settings.log,
    onError: settings.onError,
    hide: (json) => store.storage.withoutKeys?.(json) ?? json,
    counts: () => driver.queue.counts,
  });
  const driver = new RunDriver({ agent, store, limits, monitor, workflows: settings.workflows });
  const feeds = new Feeds(driver, limits);
  const threads = new ThreadReader(store.storage, memory);
  const runsOf: RunsOf = (request) => new Runs(driver, memory, threads, callerOf(request));

  // No guard is on `*`, which would take in the routes of an app that mounts this at its root.
  const app = new Hono();
  const route = routerFor(app, limits);
  const paths = ['/', '/console/*', '/v1/*'];
  app.on('ALL', paths, addHeaders);
  // A probe asks by whichever address the machine has.
  addHealthRoutes(route, driver);
  app.use('/v1/*', logRequests(monitor));
  app.on('ALL', paths, checkPlace(allowedHosts, allowedOrigins));
  app.use('/v1/*', cors({ origin: [...allowedOrigins], exposeHeaders: ['Retry-After'] }));
  app.use('/v1/*', identify(token, settings.authenticate));

  addConsole(app);
  addRunRoutes(route, runsOf, driver);
  addChangesRoutes(route, runsOf);
  addEventRoutes(route, runsOf, feeds);
  addConversationRoutes(route, runsOf);
  addThreadRoutes(route, runsOf);
  addToolRoutes(route, settings.registry);
  addWorkflowRoutes(route, runsOf, driver);
  route('GET', '/limits', {
    operationId: 'getLimits',
    summary: "This server's limits",
    reply: limitsSchema,
    handle: () => limits,
  });
  route('GET', '/me', {
    operationId: 'getCaller',
    summary: "Who sends this request. The server's token has no user",
    reply: z.object({ user: z.string().optional(), admin: z.boolean() }),
    handle: ({ req }) => ({ user: userOf(req), admin: callerOf(req).isAdmin }),
  });
  app.get('/v1/openapi.json', openApiDocument(app));
  app.all('/v1/*', ({ req }) => {
    const message = `There is no route ${req.method} ${req.path}. GET /v1/openapi.json lists them.`;
    throw new Refusal(404, 'route-not-found', message);
  });

  app.onError((error, context) => {
    const { body, status, headers, code } = refusalOf(error, {
      isPublic: !isOperator(context.req),
    });
    const { method, path } = context.req;
    if (status === 500) monitor.fault(error, { method, path, user: userOf(context.req) });
    if (status === 429) monitor.refused(code);
    return context.json(body, status, headers);
  });

  async function close(): Promise<void> {
    await driver.queue.drain(settings.drainMs);
    feeds.close();
    monitor.close();
  }
  return { app, token, nodeOptions: createNodeOptions(), close };
}

/** A stream is logged as it opens. */
function logRequests(monitor: Monitor): MiddlewareHandler {
  return async (context, next) => {
    const started = performance.now();
    await next();
    const { method, path } = context.req;
    const durationMs = Math.round(performance.now() - started);
    monitor.request({
      method,
      path,
      status: context.res.status,
      durationMs,
      user: userOf(context.req),
    });
  };
}
