import { IncomingMessage } from 'node:http';
import type { WebSocketServerLike } from '@hono/node-server';
import { WebSocketServer } from 'ws';

const PROTOCOL = 'codewright.v1';
const MAX_MESSAGE_BYTES = 4096;

/** The options that let `@hono/node-server` take WebSockets. */
export interface NodeOptions {
  // Not the type of `ws`, which a user would need @types/ws for.
  websocket: { server: WebSocketServerLike & { clients: Set<{ terminate(): void }> } };
  serverOptions: { IncomingMessage: typeof IncomingMessage };
}

/**
 * Node takes any offer of an upgrade for one, and Java's client offers HTTP/2 with each request.
 * So `upgrade`, which Node sets and then reads, is made to hold for a WebSocket alone.
 */
class PlainUnlessWebSocket extends IncomingMessage {
  declare isOffered: boolean;

  get upgrade(): boolean {
    return this.isOffered && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(isOffered: boolean) {
    this.isOffered = isOffered;
  }
}

/** New {@link NodeOptions}, for one server. */
export function createNodeOptions(): NodeOptions {
  const server = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_MESSAGE_BYTES,
    handleProtocols: (offered) => offered.has(PROTOCOL) && PROTOCOL,
  });
  return { websocket: { server }, serverOptions: { IncomingMessage: PlainUnlessWebSocket } };
}
