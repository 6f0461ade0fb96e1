import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { extractCode } from '../../src/code/extract-code.js';

/** A reply that the server streams. */
export interface StreamedReply {
  content?: string;
  reasoning?: string;
  /** Native calls: the code of one to `run_code`, or any name and arguments. */
  calls?: (string | { name: string; arguments: string; id?: string })[];
  /** Deltas to send first, as they are. */
  deltas?: object[];
  /** Waits this long before the content, and sends a comment every 20 ms meanwhile. */
  keepAliveMs?: number;
  /** The `finish_reason`. Default: `stop`, or `tool_calls`. */
  finish?: string;
  /** Whether to report 10 tokens in and 5 out. Default: true. */
  usage?: boolean;
  /** What goes wrong after the content: silence, a dropped socket, an early end, an error event. */
  fault?: 'stall' | 'drop' | 'end' | { error: object };
}

/** An HTTP error. Its body is OpenAI's form of `message` and `code`, unless `body` is given. */
export interface ErrorReply {
  status: number;
  headers?: Record<string, string>;
  message?: string;
  code?: string;
  body?: string;
}

/**
 * One step of a server's script. A `silent` one never sends even its headers. A string's code is
 * sent as native calls if the request offers `run_code`, as a real model would send it.
 */
export type ServerReply = string | StreamedReply | ErrorReply | { silent: true };

const partSchema = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('text'), text: z.string() }),
  z.strictObject({ type: z.literal('image_url'), image_url: z.object({ url: z.string() }) }),
]);

const bodySchema = z.looseObject({
  model: z.string(),
  messages: z.array(
    z.looseObject({ role: z.string(), content: z.string().or(z.array(partSchema)).nullable() }),
  ),
});

/** A request's JSON body, and how it arrived. */
export type RecordedRequest = z.infer<typeof bodySchema> & {
  url: string | undefined;
  authorization: string | undefined;
  headers: IncomingHttpHeaders;
  receivedAtMs: number;
  /** Settles when the response is complete or the client has hung up. */
  closed: Promise<unknown>;
};

/** A running stand-in for a model's server. */
export interface ModelServer {
  requests: RecordedRequest[];
  /** The model option that reaches it. */
  model: { name: string; baseUrl: string; apiKey: string };
  close(): Promise<void>;
}

/** Starts an OpenAI-compatible server on loopback that gives the replies in order. */
export async function startModelServer(replies: readonly ServerReply[]): Promise<ModelServer> {
  const requests: RecordedRequest[] = [];

  const server = createServer(async (request, response) => {
    const { url, headers } = request;
    if (url?.split('?')[0] !== '/v1/chat/completions') {
      return sendError(response, { status: 404, message: `Nothing is served at ${url}.` });
    }

    const body = bodySchema.parse(await json(request));
    const reply = replies[requests.length] ?? { status: 400, message: 'The script has ended.' };
    const arrival = {
      url,
      headers,
      authorization: headers.authorization,
      receivedAtMs: Date.now(),
    };
    requests.push({ ...body, ...arrival, closed: once(response, 'close') });

    if (typeof reply === 'string') sendStream(response, asModelWould(reply, 'tools' in body));
    else if ('status' in reply) sendError(response, reply);
    else if (!('silent' in reply)) sendStream(response, reply);
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = z.object({ port: z.number() }).parse(server.address());

  return {
    requests,
    model: { name: 'stand-in', baseUrl: `http://127.0.0.1:${port}/v1`, apiKey: 'sk-stand-in-key' },
    close() {
      const closed = new Promise<void>((resolve) => server.close(() => resolve()));
      server.closeAllConnections();
      return closed;
    },
  };
}

function asModelWould(content: string, hasTools: boolean): StreamedReply {
  const calls = hasTools ? extractCode(content).map(({ code }) => code) : [];
  return calls.length > 0 ? { calls } : { content };
}

function sendError(response: ServerResponse, reply: ErrorReply): void {
  const { status, headers, message = 'Something went wrong.', code, body } = reply;
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(body ?? JSON.stringify({ error: { message, code } }));
}

async function sendStream(response: ServerResponse, reply: StreamedReply): Promise<void> {
  const { content = '', reasoning = '', calls = [], usage = true, fault } = reply;
  const { finish = calls.length > 0 ? 'tool_calls' : 'stop', keepAliveMs = 0 } = reply;
  const send = (event: object) => response.write(`data: ${JSON.stringify(event)}\n\n`);
  const sendDelta = (delta: object) => send({ choices: [{ index: 0, delta }] });

  response.writeHead(200, { 'content-type': 'text/event-stream' });
  sendDelta({ role: 'assistant', content: null });
  for (let waited = 0; waited < keepAliveMs && !response.destroyed; waited += 20) {
    response.write(': keep-alive\n\n');
    await setTimeout(20);
  }
  for (const delta of reply.deltas ?? []) sendDelta(delta);
  for (const piece of piecesOf(reasoning)) sendDelta({ reasoning_content: piece });
  for (const piece of piecesOf(content)) sendDelta({ content: piece });
  for (const [index, call] of calls.entries()) {
    const { id = `call_${randomUUID().slice(0, 8)}`, ...made } =
      typeof call === 'string'
        ? { name: 'run_code', arguments: JSON.stringify({ code: call }) }
        : call;
    sendDelta({ tool_calls: [{ index, id, type: 'function', function: made }] });
  }

  if (fault === 'stall') return;
  if (fault === 'drop') {
    response.write(': dropping\n\n', () => response.socket?.end());
  } else if (fault) {
    if (fault !== 'end') send(fault);
    response.end();
  } else {
    send({ choices: [{ index: 0, delta: {}, finish_reason: finish }] });
    if (usage) send({ choices: [], usage: { prompt_tokens: 10, completion_tokens: 5 } });
    response.end('data: [DONE]\n\n');
  }
}

function piecesOf(text: string): string[] {
  return text.match(/.{1,6}/gsu) ?? [];
}
