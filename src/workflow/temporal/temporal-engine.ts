import type { Client } from '@temporalio/client';
import { CodewrightError } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import type { WorkflowResult } from '../../runs/events.js';
import { type Engine, type EngineRequest, resultOf, startOf } from '../engine.js';
import { checkSameGraph, fingerprintOf } from '../graph/graph-changes.js';
import { graphSchema } from '../graph/graph-schema.js';
import { checkWaiting, Follower, finishOf } from './follower.js';
import { decideIn, undecidedIn } from './held-tasks.js';
import { NAMES, overLimit, type Start, sizeOf } from './messages.js';
import {
  importSdk,
  serverFor,
  type TemporalOptions,
  temporalOptions,
  unreachable,
} from './server.js';

interface Session {
  client: Client;
  taskQueue: string;
  request: EngineRequest;
}

/**
 * Runs workflows on Temporal, where `startWorker` or `codewright worker` must be serving the same
 * one.
 */
export function temporalEngine(options: TemporalOptions = {}): Engine {
  parseOptions(temporalOptions, options, 'temporalEngine');
  return {
    kind: 'temporal',

    start: (request, input) =>
      connected(options, request, (session) => {
        const { graph } = request;
        return execute(
          session,
          { graph, fingerprint: fingerprintOf(graph), input, memory: {} },
          { isNew: true },
        );
      }),

    resume: (request, approvals) =>
      connected(options, request, async (session) => {
        const { handle, isRunning } = await find(session);
        if (isRunning) return new Follower(session.client, handle, request).goOn(approvals);

        const { walked, restart } = await finishOf(handle);
        const held = Object.values(restart?.held ?? {});
        checkWaiting(approvals, undecidedIn(held));
        decideIn(held, approvals);
        if (restart) {
          return execute(session, { ...restart, graph: request.graph }, { isNew: false });
        }
        if (walked?.status === 'completed') return resultOf(request, walked);
        const message = `The run ${request.runId} cannot be resumed: its results so far are over the 1.9 MB that an execution can start with.`;
        throw new CodewrightError('limit-exceeded', message);
      }),

    waiting: (request) =>
      connected(options, request, async (session) => {
        const { handle, isRunning } = await find(session);
        if (isRunning) return new Follower(session.client, handle, request).waiting();
        const { restart } = await finishOf(handle);
        return undecidedIn(Object.values(restart?.held ?? {}));
      }),
  };
}

async function connected<Result>(
  options: TemporalOptions,
  request: EngineRequest,
  work: (session: Session) => Promise<Result>,
) {
  if (request.store || request.onBreak) {
    const message =
      'On Temporal, a run is kept by the server and has no breaks. Leave out `store` and `onBreak` (--interactive).';
    throw new CodewrightError('invalid-option', message);
  }
  const sdk = await importSdk(() => import('@temporalio/client'));
  const { namespace, taskQueue, connection: settings } = serverFor(options, request.graph.name);
  const connection = sdk.Connection.lazy({ ...settings, connectTimeout: '5 seconds' });
  try {
    await connection.ensureConnected().catch((cause: unknown) => {
      throw unreachable(settings.address, cause);
    });
    return await work({ client: new sdk.Client({ connection, namespace }), taskQueue, request });
  } catch (cause) {
    const { runId } = request;
    if (cause instanceof sdk.WorkflowNotFoundError) {
      throw new CodewrightError(
        'run-not-found',
        `Temporal has no run ${JSON.stringify(runId)} in the namespace ${namespace}.`,
        { cause },
      );
    }
    if (cause instanceof sdk.WorkflowExecutionAlreadyStartedError) {
      throw new CodewrightError(
        'invalid-option',
        `Temporal has a run ${JSON.stringify(runId)} already. Resume it, or give another runId.`,
        { cause },
      );
    }
    if (cause instanceof sdk.WorkflowFailedError) {
      throw new CodewrightError(
        'engine-failed',
        `Temporal ended the run ${JSON.stringify(runId)}: ${cause.message}. Its web page has the history.`,
        { cause },
      );
    }
    throw cause instanceof sdk.ServiceError || cause instanceof sdk.NamespaceNotFoundError
      ? unreachable(settings.address, cause)
      : cause;
  } finally {
    await connection.close();
  }
}

async function execute(
  { client, taskQueue, request }: Session,
  start: Start,
  { isNew }: { isNew: boolean },
): Promise<WorkflowResult> {
  const tooLarge = overLimit("The workflow's input", sizeOf(start));
  if (tooLarge) throw new CodewrightError('limit-exceeded', tooLarge);
  request.signal?.throwIfAborted();

  const handle = await client.workflow.start(NAMES.workflow, {
    args: [start],
    taskQueue,
    workflowId: request.runId,
    workflowIdReusePolicy: isNew ? 'REJECT_DUPLICATE' : 'ALLOW_DUPLICATE',
    memo: { graph: start.graph },
  });
  return new Follower(client, handle, request).follow(startOf(request, start.input, !isNew));
}

async function find({ client, request }: Session) {
  const handle = client.workflow.getHandle(request.runId);
  const { memo, status } = await handle.describe();
  const graph = graphSchema.safeParse(memo?.graph).data;
  if (!graph) {
    throw new CodewrightError(
      'run-not-found',
      `The Temporal workflow ${request.runId} is none of Codewright's.`,
    );
  }
  checkSameGraph(graph, request.graph);
  return { handle, isRunning: status.name === 'RUNNING' };
}
