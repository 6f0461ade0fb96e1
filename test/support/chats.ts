import { once } from 'node:events';
import { Server } from 'node:http';
import { HttpAgent } from '@ag-ui/client';
import { serve } from '@hono/node-server';
import {
  AbstractChat,
  type ChatState,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  type UIMessage,
  validateUIMessages,
} from 'ai';
import { expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import type { Agent } from '../../src/index.js';
import { type ChatHandlerOptions, createChatHandler } from '../../src/ui.js';

/** What `useChat` is, less React. */
export class Chat extends AbstractChat<UIMessage> {
  constructor(api: string, { id = 'c1', user = 'ann', messages = [] as UIMessage[] } = {}) {
    const state: ChatState<UIMessage> = {
      status: 'ready',
      error: undefined,
      messages,
      pushMessage: (message) => void state.messages.push(structuredClone(message)),
      popMessage: () => void state.messages.pop(),
      replaceMessage: (at, message) => void state.messages.splice(at, 1, structuredClone(message)),
      snapshot: (thing) => structuredClone(thing),
    };
    super({
      id,
      state,
      transport: new DefaultChatTransport({ api, headers: { 'x-user': user } }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    });
  }

  get parts() {
    return this.lastMessage?.parts ?? [];
  }

  /** The last message in short. */
  get shown(): string[] {
    return shownIn(this.lastMessage);
  }

  /** Decides every call that waits, and waits for the stream that follows. */
  async decide(...decisions: boolean[]): Promise<void> {
    const waiting = this.parts
      .filter(isToolUIPart)
      .filter(({ state }) => state === 'approval-requested');
    for (const [index, { toolCallId: id }] of waiting.entries()) {
      await this.addToolApprovalResponse({ id, approved: decisions[index] ?? true, reason: 'why' });
    }
    const isSettled = () =>
      this.status === 'error' ||
      (this.status === 'ready' && !this.shown.some((part) => part.endsWith('approval-responded')));
    await expect.poll(isSettled).toBe(true);
  }
}

/** A message's parts, one line for each. */
export function shownIn(message: UIMessage | undefined): string[] {
  return (message?.parts ?? []).flatMap((part) => {
    if (part.type === 'text') return part.text;
    if (part.type === 'file') return `file ${part.providerMetadata?.codewright?.name}`;
    if (part.type === 'dynamic-tool') return `${part.toolName} ${part.state}`;
    if (!isToolUIPart(part)) return [];
    const output = z.object({ status: z.string(), text: z.string() }).safeParse(part.output).data;
    return `code ${output ? `${output.status} ${output.text}` : part.state}`.trim();
  });
}

/** Serves a handler on loopback, and gives its origin. */
export async function listen(fetch: (request: Request) => Response | Promise<Response>) {
  const server = serve({ fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  await once(server, 'listening');
  onTestFinished(() => {
    if (server instanceof Server) server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${z.object({ port: z.number() }).parse(server.address()).port}`;
}

/** Serves an agent's chats, to the user that the header `x-user` names. */
export async function serveChats(agent: Agent, options?: Partial<ChatHandlerOptions>) {
  const errors: unknown[] = [];
  const handler = createChatHandler({
    agent,
    authenticate({ headers }) {
      const user = headers.get('x-user');
      return user ? { user } : null;
    },
    onError: (error) => errors.push(error),
    ...options,
  });
  const origin = await listen(handler);
  const api = `${origin}/api/chat`;

  const request = (
    path: string,
    { user = 'ann', method = 'GET', body = undefined as unknown } = {},
  ) =>
    fetch(new URL(path, `${api}/`), {
      method,
      headers: { 'x-user': user, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
  const post = (body: unknown, user = 'ann') => request(api, { method: 'POST', body, user });
  /** A page that has just been loaded. It has yet to pick the stream up. */
  const load = async (user = 'ann') => {
    const messages = z.array(z.unknown()).parse(await (await request('c1', { user })).json());
    return new Chat(api, {
      user,
      messages: messages[0] ? await validateUIMessages({ messages }) : [],
    });
  };
  const agUi = (user = 'ann') =>
    new HttpAgent({ url: api, threadId: 'c1', headers: { 'x-user': user } });
  return { api, errors, request, post, load, agUi };
}
