import { Writable } from 'node:stream';
import {
  CLIENT_CAPABILITIES_META_KEY,
  type McpRequestContext,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { packageVersion } from '../../core/paths.js';
import { asTerminalLeaves } from '../../core/terminal-output.js';
import { printable, truncate } from '../../core/text.js';
import { abortable } from '../../core/timing.js';
import type { Output } from '../../kernel/cell-run.js';
import { askByRequest, askByRoundTrip, CANNOT_ASK, canAsk } from './approvals.js';
import type { Asker, Interpreter } from './interpreter.js';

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
    const call = async (asker: Asker) =>
      (await ready).call(params.name, params.arguments ?? {}, { ...asker, onOutput });
    const { onOutput, end } = reportProgress(request);
    const capabilities =
      era === 'modern'
        ? Reflect.get(request.envelope ?? {}, CLIENT_CAPABILITIES_META_KEY)
        : server.getClientCapabilities();

    const { signal } = request;
    if (!canAsk(capabilities)) return call({ signal, onApproval: () => CANNOT_ASK }).finally(end);
    return (era === 'modern' ? askByRoundTrip : askByRequest)(request, call).finally(end);
  });
  return server;
}

const PROGRESS_MS = 1000;
const KEPT_OUTPUT_CHARS = 2000;
const MAX_PROGRESS_CHARS = 200;

/** Tells a client that has asked for it that its call goes on, with the last line of output. */
function reportProgress(request: ServerContext['mcpReq']) {
  const progressToken = request._meta?.progressToken;
  let [progress, printed] = [0, ''];

  function report(): void {
    if (progressToken === undefined) return;
    const line = asTerminalLeaves(printed).trim().split('\n').at(-1) || 'Running';
    const params = {
      progressToken,
      progress: ++progress,
      message: truncate(printable(line), MAX_PROGRESS_CHARS),
    };
    // A client that has gone is noticed elsewhere.
    request.notify({ method: 'notifications/progress', params }).catch(() => {});
  }
  const timer = setInterval(report, PROGRESS_MS).unref();
  return {
    onOutput({ text }: Output): void {
      printed = (printed + text).slice(-KEPT_OUTPUT_CHARS);
    },
    end: () => clearInterval(timer),
  };
}
