import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { serveStatic } from '@hono/node-server/serve-static';
import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { html } from 'hono/html';
import { basePath } from 'hono/route';
import { CodewrightError, messageOf } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { packageRoot } from '../core/paths.js';
import { printable } from '../core/text.js';
import { addHeaders, CONSOLE_POLICY, checkPlace, checkToken } from './guard.js';
import { openApiDocument, routerFor } from './openapi.js';
import { type ApiOptions, apiOptions, limitsSchema } from './options.js';
import { Refusal, refusalOf } from './refusal.js';
import { addEventRoutes, createNodeOptions, type NodeOptions } from './routes/events.js';
import {
  addChangesRoutes,
  addConversationRoutes,
  addRunRoutes,
  addWorkflowRoutes,
} from './routes/runs.js';
import { addToolRoutes } from './routes/tools.js';
import { Runs } from './runs.js';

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
  const { token = randomBytes(24).toString('base64url'), onError = printError } = settings;
  const { store, memory } = agent;
  if (!store) {
    const message = 'createApi: give the agent a `store`, where its runs are kept.';
    throw new CodewrightError('store-required', message);
  }
  const runs = new Runs({ agent, store, limits, onError }, settings.workflows);

  // No guard is on `*`, which would take in the routes of an app that mounts this at its root.
  const app = new Hono();
  app.on('ALL', ['/', '/console/*', '/v1/*'], addHeaders, checkPlace(allowedHosts, allowedOrigins));
  app.use('/v1/*', cors({ origin: [...allowedOrigins], exposeHeaders: ['Retry-After'] }));
  app.use('/v1/*', checkToken(token));

  addConsole(app);
  const route = routerFor(app, limits);
  addRunRoutes(route, runs);
  addChangesRoutes(route, runs);
  addEventRoutes(route, runs);
  addConversationRoutes(route, runs, memory);
  addToolRoutes(route, settings.registry);
  addWorkflowRoutes(route, runs);
  route('GET', '/limits', {
    operationId: 'getLimits',
    summary: "This server's limits",
    reply: limitsSchema,
    handle: () => limits,
  });
  app.get('/v1/openapi.json', openApiDocument(app));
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
    await runs.queue.drain(settings.drainMs);
    runs.feeds.close();
  }
  return { app, token, nodeOptions: createNodeOptions(), close };
}

/** The built console's page and files. They hold no secret, so they need no token. */
function addConsole(app: Hono): void {
  app.get('/', (context) => {
    // The links are relative, so that the page works wherever it is mounted.
    const last = new URL(context.req.url).pathname.split('/').at(-1);
    const folder = last ? `./${last}/console` : './console';
    context.header('Content-Security-Policy', CONSOLE_POLICY);
    return context.html(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Codewright</title>
<link rel="icon" href="${folder}/icon.svg">
<link rel="stylesheet" href="${folder}/app.css">
<script type="module" src="${folder}/app.js"></script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>`);
  });

  app.get('/*', (context, next) => {
    const prefix = basePath(context);
    return context.req.path === `${prefix}/` ? context.redirect(prefix) : next();
  });

  for (const name of ['app.js', 'app.css', 'icon.svg']) {
    app.get(`/console/${name}`, serveStatic({ path: join(packageRoot, 'dist', 'web', name) }));
  }
}

function printError(error: unknown, { runId }: { runId?: string }): void {
  const fault = (error instanceof Error && error.stack) || messageOf(error);
  const text = runId ? `The run ${runId} failed: ${messageOf(error)}` : fault;
  process.stderr.write(`${printable(text)}\n`);
}
