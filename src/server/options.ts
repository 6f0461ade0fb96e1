import * as z from 'zod';
import type { Agent } from '../agent/agent.js';
import { isDelegate } from '../agent/team.js';
import { callbackOf, checkedAs, listOf, optionsObject } from '../core/options.js';
import { type Registry, registryOption } from '../toolsmith/registry/registry.js';
import { workflowOption } from '../workflow/workflow.js';
import type { Authenticate } from './callers.js';
import type { LogEntry } from './monitor.js';

const hostName = z
  .string()
  .refine((name) => URL.parse(`http://${name}`)?.hostname === name.toLowerCase(), {
    error: 'expected a name with no scheme or port, such as agents.example.com',
  })
  .toLowerCase();
const origin = z.string().refine((given) => URL.parse(given)?.origin === given, {
  error: 'expected a scheme and a host with no path, such as https://app.example.com',
});

/** Checks the limits, and fills in their defaults. */
export const limitsSchema = optionsObject({
  /** How many runs go on at once. */
  concurrentRuns: z.int().min(1).default(8),
  /** How many more runs may wait. */
  queuedRuns: z.int().min(0).default(100),
  /** The most SSE responses, WebSockets and subscriptions on those, together. */
  streams: z.int().min(1).default(1000),
  /** The size of a JSON body. */
  bodyMb: z.number().positive().default(1),
  /** The size of a task with its files, as a form. */
  uploadMb: z.number().positive().default(25),
  /** What each user may take, on a server that has users. */
  perUser: optionsObject({
    /** How many of a user's runs go on at once, on all replicas together. */
    concurrentRuns: z.int().min(1).default(4),
    /** How many more of them may wait. */
    queuedRuns: z.int().min(0).default(20),
    /** The tokens that a user's runs may use in any 24 hours. `null` is no limit. */
    tokensPerDay: z.int().min(1).nullable().default(10_000_000),
    /** How many streams a user may have open on one replica. */
    streams: z.int().min(1).default(100),
  }).prefault({}),
});

/** The limits that hold. */
export type Limits = z.infer<typeof limitsSchema>;

/** Checks {@link ApiOptions}, and fills in the defaults. */
export const apiOptions = optionsObject({
  /** It needs a `store`. Give it no `onApproval`, so that its calls wait for a client. */
  agent: z.custom<Agent>(isDelegate, 'expected an Agent'),
  /** The saved tools that clients may list and manage. */
  registry: checkedAs<Registry>(registryOption).optional(),
  /** The workflows that clients may run. */
  workflows: listOf(workflowOption).optional(),
  /** What clients must send as a Bearer header. Default: a new random one. */
  token: z
    .string()
    .regex(/^[!-~]{1,500}$/, 'expected ASCII with no spaces, or leave it out to have one made')
    .optional(),
  /** Gives each request its user, who then sees only their own work. The token still sees all. */
  authenticate: callbackOf<Authenticate>().optional(),
  /** Names that it answers to, beside those of loopback. */
  allowedHosts: listOf(hostName).default([]),
  /** Sites whose pages may call it, beside its own. */
  allowedOrigins: listOf(origin).default([]),
  /** How much it takes on. It refuses a request that is over a limit. */
  limits: limitsSchema.prefault({}),
  /** How long runs may go on at shutdown before they are stopped. */
  drainMs: z.number().min(0).default(10_000),
  /** Told of failed runs and of the server's own faults. */
  onError: callbackOf<(error: unknown, about: { runId?: string }) => void>().optional(),
  /** Takes the log. Default: its errors go to stderr as lines of JSON, unless there is an `onError`. */
  log: callbackOf<(entry: LogEntry) => void>().optional(),
});

/** The options of `createApi`. Whoever made the agent, its store and the registry closes them. */
export interface ApiOptions extends z.input<typeof apiOptions> {}

const listenOptions = optionsObject({
  /** The port to listen on, or 0 for any that is free. */
  port: z.int().min(0).max(65535).default(7411),
  /** The address to listen on. */
  host: z.string().min(1).default('127.0.0.1'),
});

/** The options of `serve`. */
export interface ServeOptions extends ApiOptions, z.input<typeof listenOptions> {}

/** Checks {@link ServeOptions}, and fills in the defaults. */
export const serveOptions = apiOptions.extend(listenOptions.shape);
