/** The routes of a chat, as one function from a request to its response. */
import { type Context, Hono } from 'hono';
import * as z from 'zod';
import type { Agent } from '../agent/agent.js';
import { CodewrightError, ERRORS, type ErrorCode } from '../core/errors.js';
import { callbackOf, identifier, parseOptions } from '../core/options.js';
import { asAttachment } from '../core/text.js';
import { fieldOf, tryJson } from '../core/unknown-values.js';
import { mediaTypeOf } from '../kernel/files.js';
import type { StoredFile } from '../runs/storage.js';
import { conversationOf } from '../runs/users.js';
import { readAgUi } from './ag-ui.js';
import { type Chat, Chats } from './chats.js';
import { streamOptions } from './event-stream.js';
import { badRequest, chatId, parseRequest } from './protocol.js';
import { readUiMessages, uiMessageStream, uiMessagesOf } from './ui-messages.js';

const chatHandlerOptions = streamOptions.extend({
  /** It answers every chat, and needs a `store`. */
  agent: z.custom<Agent>(
    (given) => typeof fieldOf(given, 'resumeStream') === 'function',
    'expected an Agent',
  ),
  /** Says whose request it is, or refuses it with `null`. What it gives is the run's `context`. */
  authenticate:
    callbackOf<(request: Request) => { user: string } | null | Promise<{ user: string } | null>>(),
  /** The path that it is served at. */
  basePath: z
    .string()
    .regex(/^(\/[\w.~-]+)+$/, 'expected a path such as /api/chat')
    .default('/api/chat'),
  /** The most that one request may hold, with its attachments in base64. */
  maxRequestMb: z.number().positive().default(32),
});

/** The options of {@link createChatHandler}. */
export interface ChatHandlerOptions extends z.input<typeof chatHandlerOptions> {}

/** What the routes know of a request that has been let in. */
type Known = { Variables: Pick<Chat, 'caller'> };

const caller = z.object({ user: identifier }).nullish();
const fileQuery = z.object({
  run: identifier,
  name: z.string(),
  part: identifier.optional(),
  slot: z.union([z.literal('input'), z.coerce.number().int().min(1)]).optional(),
});

/** These are about the request. Any other error may tell of the server, so goes only to its log. */
const FOR_THE_CLIENT: ErrorCode[] = [
  'invalid-value',
  'limit-exceeded',
  'run-busy',
  'run-exists',
  'approval-not-found',
];

/** Serves each user's chats with an agent, to `useChat` and to AG-UI clients. */
export function createChatHandler(
  options: ChatHandlerOptions,
): (request: Request) => Promise<Response> {
  const settings = parseOptions(chatHandlerOptions, options, 'createChatHandler');
  const { agent, authenticate, basePath, maxRequestMb, onError } = settings;
  if (!agent.store) {
    const message = 'createChatHandler: chats are kept in a store. Give the agent a `store`.';
    throw new CodewrightError('store-required', message);
  }
  const chats = new Chats(agent, agent.store, onError);
  const app = new Hono<Known>().basePath(basePath);

  function chatOf(id: string, context: Context<Known>): Chat {
    const path = `${basePath}/${parseRequest(chatId, id)}`;
    return {
      conversation: conversationOf(context.var.caller.user, id),
      caller: context.var.caller,
      signal: context.req.raw.signal,
      urlOf({ runId, name, part = runId, slot }) {
        const query = new URLSearchParams({ run: runId, part, name });
        if (slot !== undefined) query.set('slot', String(slot));
        return `${path}/file?${query}`;
      },
    };
  }

  app.use(async (context, next) => {
    const given = await authenticate(context.req.raw);
    parseOptions(caller, given, 'createChatHandler: what `authenticate` gave');
    if (!given) return plainText('Sign in first.', 401);
    context.set('caller', given);
    return next();
  });

  app.post('/', async (context) => {
    const body = await readJson(context.req.raw, maxRequestMb);
    const posted = fieldOf(body, 'threadId') === undefined ? readUiMessages(body) : readAgUi(body);
    const chat = chatOf(posted.chatId, context);
    if ('message' in posted) return posted.respond(await chats.send(chat, posted.message));
    if ('decisions' in posted) return posted.respond(await chats.decide(chat, posted.decisions));
    return posted.replay(await chats.turns(chat));
  });

  app.get('/:id', async (context) => {
    const turns = await chats.turns(chatOf(context.req.param('id'), context));
    return Response.json(await uiMessagesOf(turns), { headers: { 'cache-control': 'no-store' } });
  });

  app.delete('/:id', async (context) => {
    await chats.erase(chatOf(context.req.param('id'), context));
    return noContent();
  });

  app.get('/:id/stream', async (context) => {
    const [last] = await chats.turns(chatOf(context.req.param('id'), context), 1);
    return last ? uiMessageStream(last.updates) : noContent();
  });

  app.delete('/:id/stream', async (context) => {
    await chats.stop(chatOf(context.req.param('id'), context));
    return noContent();
  });

  app.get('/:id/file', async (context) => {
    const { run: runId, ...place } = parseRequest(fileQuery, context.req.query());
    const file = await chats.file(chatOf(context.req.param('id'), context), { runId, ...place });
    return file ? download(file) : plainText('This chat has no such file.', 404);
  });

  app.notFound(() => plainText(`There is no such route. Chats are under ${basePath}.`, 404));
  app.onError((error) => {
    if (error instanceof CodewrightError && FOR_THE_CLIENT.includes(error.code)) {
      return plainText(error.message, ERRORS[error.code].httpStatus);
    }
    onError(error);
    return plainText('The server failed. Its log has the cause.', 500);
  });

  return async (request) => app.fetch(request);
}

async function readJson({ headers, body }: Request, maxMb: number): Promise<unknown> {
  // Another site's page cannot send this type, with the user's cookies, unless CORS allows it.
  if (!/^application\/json\s*(;|$)/i.test(headers.get('content-type') ?? '')) {
    throw badRequest('Send the request with the header `Content-Type: application/json`.');
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  // Cancelling would close the connection before the refusal is sent.
  for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > maxMb * 2 ** 20) {
      const message = `The request is over the limit of ${maxMb} MB. Attach less, or send only the last message.`;
      throw new CodewrightError('limit-exceeded', message);
    }
    chunks.push(chunk);
  }
  const json = tryJson(Buffer.concat(chunks).toString());
  if (json === undefined) throw badRequest('The request is not JSON.');
  return json;
}

/** Code wrote it, so it must never run as a page of the app's. An `<img>` shows it all the same. */
function download({ name, data }: StoredFile): Response {
  const type = mediaTypeOf(name);
  return new Response(new Uint8Array(data), {
    headers: {
      'content-type': type.startsWith('image/') ? type : 'application/octet-stream',
      'content-disposition': asAttachment(name),
      'content-security-policy': "sandbox; default-src 'none'; style-src 'unsafe-inline'",
      'x-content-type-options': 'nosniff',
      'cache-control': 'no-store',
    },
  });
}

/** `useChat` makes the body of a refusal its error's message. */
function plainText(message: string, status: number): Response {
  return new Response(message, { status, headers: { 'x-content-type-options': 'nosniff' } });
}

function noContent(): Response {
  return new Response(null, { status: 204, headers: { 'cache-control': 'no-store' } });
}
