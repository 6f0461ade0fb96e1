import { onTestFinished } from 'vitest';
import type { AgentOptions, SandboxOptions } from '../../src/index.js';
import { type ServeOptions, serve } from '../../src/server.js';
import type { ScriptedReply } from '../../src/testing.js';
import { scriptedAgents } from './agents.js';
import { scratchStore } from './stores.js';

/** Requests to a server, with its token. */
export function clientOf({ url, token }: { url: string; token: string }, always: object = {}) {
  const request = (path: string, init: RequestInit = {}) =>
    fetch(`${url}/v1${path}`, {
      ...init,
      headers: { authorization: `Bearer ${token}`, ...always, ...init.headers },
    });

  async function call(method: string, path: string, given?: unknown) {
    const body =
      given instanceof FormData || typeof given === 'string' ? given : JSON.stringify(given);
    const response = await request(path, { method, body });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
  }
  const get = async (path: string) => (await call('GET', path)).body;
  const post = (path: string, body?: unknown) => call('POST', path, body);

  /** Until the stream ends. */
  const events = async (runId: string, headers = {}) =>
    eventsIn(await (await request(`/runs/${runId}/events`, { headers })).text());
  const start = async (body: unknown = { task: 'Go.' }): Promise<string> =>
    (await post('/runs', body)).body.runId;
  const ended = async (runId: string) => (await events(runId)) && get(`/runs/${runId}`);
  return { url, token, request, call, get, post, events, start, ended };
}

/** Takes a Bearer token for its user's name. `root` is an admin. */
export function byName({ headers }: Request) {
  const user = headers.get('authorization')?.replace('Bearer ', '');
  return user ? { user, admin: user === 'root' } : null;
}

export const eventsIn = (stream: string) =>
  [...stream.matchAll(/^data: (.*)$/gm)].map(([, data = '']) => JSON.parse(data));

/** A reply that the model gives only once it is let go. */
export function heldReply(text: string) {
  let [release, onAsked] = [() => {}, () => {}];
  const asked = new Promise<void>((resolve) => {
    onAsked = resolve;
  });
  const released = new Promise<string>((resolve) => {
    release = () => resolve(text);
  });
  return {
    release,
    asked,
    reply: () => {
      onAsked();
      return released;
    },
  };
}

/** Gives a maker of servers around scripted agents, which share one sandbox for the test file. */
export async function scriptedServers(sandbox: SandboxOptions = {}) {
  const agentWith = await scriptedAgents(sandbox);
  return async (
    replies: ScriptedReply[],
    options: Partial<ServeOptions> & { with?: AgentOptions } = {},
  ) => {
    const { with: own, ...rest } = options;
    const store = own?.store ?? (await scratchStore());
    const { agent, model } = agentWith(replies, { ...own, store });
    const server = await serve({ agent, port: 0, drainMs: 0, onError() {}, ...rest });
    onTestFinished(() => server.close());
    const as = (name: string, headers?: object) =>
      clientOf({ url: server.url, token: name }, headers);
    return { ...clientOf(server), as, server, agent, model, store };
  };
}
