import * as z from 'zod';
import type { Agent } from '../agent/agent.js';
import { isHandoffTarget } from '../agent/team/specialist.js';
import { callback, optionsObject } from '../core/options.js';
import { type Registry, registryOption } from '../toolsmith/registry/registry.js';
import { type AnyWorkflow, workflowOption } from '../workflow/definition.js';

/** The options of `createApi`. Whoever made the agent, its store and the registry closes them. */
export interface ApiOptions {
  /** It needs a `store`. Give it no `onApproval`, so that its calls wait for a client. */
  agent: Agent;
  registry?: Registry;
  workflows?: readonly AnyWorkflow[];
  /** What clients send as a Bearer header. Default: a new random one. */
  token?: string;
  /** Names that it answers to, beside those of loopback. */
  allowedHosts?: readonly string[];
  /** Sites whose pages may call it, beside its own. */
  allowedOrigins?: readonly string[];
  limits?: {
    /** Default: 8. */
    concurrentRuns?: number;
    /** How many more may wait. Default: 100. */
    queuedRuns?: number;
    /** SSE responses, WebSockets and their subscriptions. Default: 1,000. */
    streams?: number;
    /** A JSON body. Default: 1. */
    bodyMb?: number;
    /** A task with its files, as a form. Default: 25. */
    uploadMb?: number;
  };
  /** How long `close` lets runs go on before it stops them. Default: 10,000. */
  drainMs?: number;
  /** Told of failed runs and of the server's own faults. Default: they are printed to stderr. */
  onError?(error: unknown, about: { runId?: string }): void;
}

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
  concurrentRuns: z.int().min(1).default(8),
  queuedRuns: z.int().min(0).default(100),
  streams: z.int().min(1).default(1000),
  bodyMb: z.number().positive().default(1),
  uploadMb: z.number().positive().default(25),
});

/** The limits that hold. */
export type Limits = z.infer<typeof limitsSchema>;

/** Checks {@link ApiOptions}. */
export const apiOptions = optionsObject({
  agent: z.custom(isHandoffTarget, 'expected an Agent'),
  registry: registryOption.optional(),
  workflows: z.array(workflowOption).optional(),
  token: z
    .string()
    .regex(/^[!-~]{1,500}$/, 'expected ASCII with no spaces, or leave it out to have one made')
    .optional(),
  allowedHosts: z.array(hostName).default([]),
  allowedOrigins: z.array(origin).default([]),
  limits: limitsSchema.prefault({}),
  drainMs: z.number().min(0).default(10_000),
  onError: callback.optional(),
});
