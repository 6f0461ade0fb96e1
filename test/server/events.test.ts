import { on, once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { python } from '../support/agents.js';
import { eventsIn, heldReply, scriptedServers } from '../support/servers.js';
import { scratchStore } from '../support/stores.js';

const serverWith = await scriptedServers();
const DONE = python('final_answer(1)');
/** Some 40 MB of events, far more than a socket's buffers hold. */
const FLOOD = [...Array(20).keys()].map((step) => python(`print("${step % 10}" * 1_000_000)`));
const countsUp = (events: { seq: number }[]) => events.every(({ seq }, index) => seq === index + 1);

async function connect({ url, token }: { url: string; token: string }) {
  const socket = new WebSocket(`${url.replace('http', 'ws')}/v1/ws`, [
    'codewright.v1',
    `bearer.${Buffer.from(token).toString('base64url')}`,
  ]);
  onTestFinished(() => socket.terminate());
  const incoming = on(socket, 'message');
  await once(socket, 'open');

  async function readUntil(lastCount = 1) {
    const messages = [];
    while (messages.filter(({ type }) => type !== 'event').length < lastCount) {
      messages.push(JSON.parse(String((await incoming.next()).value[0])));
    }
    return messages;
  }
  const subscribe = (runId: string, after?: number) =>
    socket.send(JSON.stringify({ type: 'subscribe', runId, after }));
  return { socket, subscribe, readUntil };
}

describe('server-sent events', () => {
  test('pick up from any Last-Event-ID', async () => {
    const api = await serverWith([python('print("a\\r\\n\\ndata: 1\\u2028")'), DONE]);
    const runId = await api.start();
    const all = await api.events(runId);
    expect(countsUp(all)).toBe(true);

    const property = fc.asyncProperty(fc.nat(all.length + 1), async (seen) => {
      const response = await api.request(`/runs/${runId}/events`, {
        headers: { 'last-event-id': `${seen}` },
      });
      const ids = [...(await response.text()).matchAll(/^id: (.*)$/gm)].map(([, id]) => Number(id));
      expect(ids).toEqual(all.slice(seen).map(({ seq }) => seq));
      expect(response.status).toBe(ids.length > 0 ? 200 : 204);
    });
    await fc.assert(property, { seed: 8, numRuns: 30 });
    expect(
      (await api.request(`/runs/${runId}/events`, { headers: { 'last-event-id': 'x' } })).status,
    ).toBe(400);
  });

  test('bring output while its cell still runs', async () => {
    const api = await serverWith([python('import time\nprint(6 * 7, flush=True)\ntime.sleep(60)')]);
    const { body } = await api.request(`/runs/${await api.start()}/events`);
    let seen = '';
    for await (const piece of body?.pipeThrough(new TextDecoderStream()) ?? []) {
      seen += piece;
      if (seen.includes('"type":"output"')) break;
    }
    expect(eventsIn(seen).find(({ type }) => type === 'output')).toMatchObject({
      type: 'output',
      text: expect.stringContaining('42'),
    });
  });

  test('follow a run that another process drives', async () => {
    const held = heldReply(DONE);
    const store = await scratchStore();
    const driver = await serverWith([held.reply], { with: { store } });
    const watcher = await serverWith([], { with: { store: await scratchStore(store.path) } });
    const runId = await driver.start();
    await held.asked;

    const response = await watcher.request(`/runs/${runId}/events`);
    held.release();
    expect(eventsIn(await response.text())).toEqual(await driver.events(runId));
  });

  test('are limited in number, and a client that leaves makes room', async () => {
    const api = await serverWith([heldReply('').reply], { limits: { streams: 1 } });
    const path = `/runs/${await api.start()}/events`;
    await api.request(path, { method: 'HEAD' });
    const first = await api.request(path);
    expect([first.status, (await api.request(path)).status]).toEqual([200, 429]);
    await first.body?.cancel();
    await vi.waitFor(async () => expect((await api.request(path)).status).toBe(200), 5000);
  });
});

test('clients that do not read hold up no run, are kept no events, and lose none', async () => {
  const held = heldReply(python('pass'));
  const api = await serverWith([held.reply, ...FLOOD, DONE], { with: { maxSteps: 30 } });
  const read = vi.spyOn(api.store.storage, 'eventsAfter');
  const runId = await api.start();

  const headers = { authorization: `Bearer ${api.token}` };
  const [response] = (await once(
    get(`${api.url}/v1/runs/${runId}/events`, { headers }),
    'response',
  )) as [IncomingMessage];
  const client = await connect(api);
  client.subscribe(runId);
  client.socket.pause();
  held.release();

  await vi.waitFor(
    async () => expect((await api.get('/runs')).runs[0].status).toBe('answered'),
    60_000,
  );
  const bytesRead = read.mock.settledResults
    .flatMap(({ value }) => value?.events ?? [])
    .reduce((sum, { body }) => sum + body.length, 0);
  // Of 80 MB for the two. The system's own buffers have what was read.
  expect(bytesRead).toBeLessThan(25e6);

  client.socket.resume();
  const streamed = eventsIn(await text(response));
  expect([countsUp(streamed), streamed.at(-1).type]).toEqual([true, 'run-end']);
  expect((await client.readUntil()).length).toBe(streamed.length + 1);
});

describe('a WebSocket', () => {
  test('follows several runs, from any seq', async () => {
    const api = await serverWith([DONE, DONE]);
    const client = await connect(api);
    const [first = '', second = ''] = [await api.start(), await api.start()];
    client.subscribe(first);
    client.subscribe(second, 2);
    client.subscribe('nope');

    const messages = await client.readUntil(3);
    const of = (id: string) =>
      messages.filter(({ runId }) => runId === id).map((each) => each.event ?? each);
    expect(of(first)).toEqual([
      ...(await api.events(first)),
      { type: 'end', runId: first, status: 'answered' },
    ]);
    expect(of(second).slice(0, -1)).toEqual((await api.events(second)).slice(2));
    expect(of('nope')).toMatchObject([{ type: 'error', error: { code: 'run-not-found' } }]);
  });

  test.for<[string, number]>([
    ['{"type":', 1008],
    ['x'.repeat(5000), 1009],
  ])('is closed by a bad message (%#)', async ([message, code]) => {
    const api = await serverWith([]);
    const { socket } = await connect(api);
    socket.send(message);
    expect((await once(socket, 'close'))[0]).toBe(code);
    expect(await api.get('/runs')).toEqual({ runs: [] });
  });

  test('is told how its runs were left at shutdown', async () => {
    const api = await serverWith([heldReply('').reply]);
    const client = await connect(api);
    client.subscribe(await api.start());
    await once(client.socket, 'message');
    const closed = once(client.socket, 'close');
    await api.server.close();
    expect((await client.readUntil()).at(-1)).toMatchObject({ type: 'end', status: 'interrupted' });
    expect((await closed)[0]).toBe(1001);
  });

  test('needs the token and our own origin', async () => {
    const { url, token } = await serverWith([]);
    const refusalOf = async (headers: Record<string, string>) =>
      (await once(new WebSocket(`${url.replace('http', 'ws')}/v1/ws`, { headers }), 'error'))[0]
        .message;
    expect(await refusalOf({})).toContain('401');
    expect(
      await refusalOf({ authorization: `Bearer ${token}`, origin: 'https://example.com' }),
    ).toContain('403');
  });
});
