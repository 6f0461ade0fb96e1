import {
  CLIENT_CAPABILITIES_META_KEY,
  type McpRequestContext,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { messageOf } from '../../core/errors.js';
import type { ApprovalHandler } from '../../kernel/mediator.js';
import { identity } from '../identity.js';
import { APPROVAL_TIMEOUT_MS, CANNOT_ASK, canAsk, decisionOf, formFor } from './approval-form.js';
import type { Interpreter } from './interpreter.js';
import { RoundTrips } from './round-trips.js';

/** A server for one client. It can greet that while the interpreter is still starting. */
export function createServer(ready: Promise<Interpreter>, { era }: McpRequestContext): Server {
  // `McpServer` would need the tools before it connects.
  const server = new Server(identity(), { capabilities: { tools: {} } });
  const roundTrips = new RoundTrips();

  server.setRequestHandler('tools/list', async () => ({ tools: (await ready).listing }));

  server.setRequestHandler('tools/call', async ({ params }, { mcpReq: request }) => {
    const interpreter = await ready;
    const call = interpreter.call.bind(interpreter, params.name, params.arguments ?? {});
    const capabilities =
      era === 'modern'
        ? Reflect.get(request.envelope ?? {}, CLIENT_CAPABILITIES_META_KEY)
        : server.getClientCapabilities();

    const { signal } = request;
    if (!canAsk(capabilities)) return call({ signal, onApproval: () => CANNOT_ASK });
    if (era === 'modern') return roundTrips.serve(request, call);

    // A question that outlives its cell is withdrawn.
    const ended = new AbortController();
    return call({ signal, onApproval: eliciting(request, ended.signal) }).finally(() =>
      ended.abort(),
    );
  });
  return server;
}

/** Asks by a request to the client, as the revisions of 2025 do. */
function eliciting(request: ServerContext['mcpReq'], signal: AbortSignal): ApprovalHandler {
  return (call) =>
    request
      .send(
        { method: 'elicitation/create', params: formFor(call) },
        { signal, timeout: APPROVAL_TIMEOUT_MS },
      )
      .then(decisionOf, (error: unknown) => ({
        approved: false,
        reason: `the user could not be asked (${messageOf(error)})`,
      }));
}
