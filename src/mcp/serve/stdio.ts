import { Writable } from 'node:stream';
import {
  CLIENT_CAPABILITIES_META_KEY,
  type McpRequestContext,
  Server,
} from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { packageVersion } from '../../core/paths.js';
import { abortable } from '../../core/timing.js';
import { askByRequest, askByRoundTrip, CANNOT_ASK, canAsk } from './approvals.js';
import type { Interpreter } from './interpreter.js';

/** What {@link serveOnStdio} needs. */
interface StdioOptions {
  /** Called once stdout is safe. Serving may end before this does. */
  open(): Promise<Interpreter>;
  signal: AbortSignal;
  onError(error: Error): void;
}

/** Serves until stdin ends. Throws if the interpreter cannot be opened, or the signal aborts. */
export async function serveOnStdio({
  open,
  signal,
  onError: onerror,
}: StdioOptions): Promise<void> {
  let onHangUp = () => {};
  const hungUp = new Promise<void>((resolve) => {
    onHangUp = resolve;
  });
  // `serveStdio` takes the transport's `onclose` for itself.
  class WatchedTransport extends StdioServerTransport {
    override close(): Promise<void> {
      return super.close().finally(onHangUp);
    }
  }

  const transport = new WatchedTransport(process.stdin, takeStdout());
  const ready = open();
  const handle = serveStdio((context) => createServer(ready, context), { transport, onerror });
  try {
    await abortable(Promise.race([hungUp, ready.then(() => hungUp)]), signal);
  } finally {
    await handle.close();
  }
}

/** The only way left to stdout. What a tool module writes there goes to stderr. */
function takeStdout(): Writable {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  return new Writable({ write: (chunk, _encoding, done) => void write(chunk, done) });
}

/** A server for one client. It can greet that while the interpreter is still starting. */
function createServer(ready: Promise<Interpreter>, { era }: McpRequestContext): Server {
  // `McpServer` would need the tools before it connects.
  const identity = { name: 'codewright', version: packageVersion() };
  const server = new Server(identity, { capabilities: { tools: {} } });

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
    return era === 'modern' ? askByRoundTrip(request, call) : askByRequest(request, call);
  });
  return server;
}
