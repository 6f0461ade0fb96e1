import { once } from 'node:events';
import { createServer, get } from 'node:http';
import type { AddressInfo } from 'node:net';
import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import fc from 'fast-check';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, onTestFinished, test } from 'vitest';
import { workflow } from '../../src/index.js';
import { mayGo } from '../../src/server/run-queue.js';
import { type LogEntry, verifyJwts } from '../../src/server.js';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { scratchFolder } from '../support/scratch.js';
import { byName, clientOf, heldReply, scriptedServers } from '../support/servers.js';

const serverWith = await scriptedServers();
const DONE = python('final_answer(1)');

test('the probes answer to any host with no token, and readiness follows the store and a drain', async () => {
  const probe = async (url: string, path: string) => {
    const [response] = await once(
      get(`${url}/v1/${path}`, { headers: { host: '10.1.2.3:7411' } }),
      'response',
    );
    return response.resume().statusCode;
  };
  const both = async ({ url }: { url: string }) => [
    await probe(url, 'health'),
    await probe(url, 'ready'),
  ];

  const held = heldReply(DONE);
  const draining = await serverWith([held.reply], { drainMs: 60_000 });
  expect([await both(draining), await probe(draining.url, 'runs')]).toEqual([[200, 200], 403]);
  await draining.start();
  await held.asked;
  const closed = draining.server.close();
  expect(await both(draining)).toEqual([200, 503]);
  held.release();
  await closed;

  const storeless = await serverWith([]);
  await storeless.store.close();
  expect(await both(storeless)).toEqual([200, 503]);
});

test('the log has each request and run, and the cause of each failure with no key in it', async () => {
  const [entries, key] = [[] as LogEntry[], 'sk-4f9a1c7e2b8d6035'];
  const fail = () => Promise.reject(new Error('no table', { cause: new Error(`bad key ${key}`) }));
  const api = await serverWith([DONE, new Error('the model is down')], {
    authenticate: byName,
    workflows: [workflow({ name: 'w' }).phase('load', { run: fail })],
    log: (entry) => void entries.push(entry),
  });
  api.store.storage.hideKeys([key]);
  const ann = api.as('ann');
  for (const path of ['/runs', '/runs', '/workflows/w/runs']) {
    await ann.ended(
      (await ann.post(path, path === '/runs' ? { task: 'Private.' } : {})).body.runId,
    );
  }

  await expect
    .poll(() => entries.filter(({ event }) => event === 'run-end'))
    .toMatchObject([
      { level: 'info', user: 'ann', status: 'answered', tokens: expect.any(Number) },
      {
        level: 'error',
        status: 'failed',
        error: { message: expect.stringContaining('the model is down') },
      },
      {
        level: 'error',
        status: 'failed',
        error: { cause: { cause: { message: expect.stringContaining('bad key') } } },
      },
    ]);
  expect(entries).toContainEqual(
    expect.objectContaining({
      event: 'request',
      method: 'POST',
      path: '/v1/runs',
      status: 202,
      user: 'ann',
    }),
  );
  expect(JSON.stringify(entries)).not.toMatch(new RegExp(`${key}|Private`));
});

test('metrics count runs, the queue, kernels, tokens and refusals', async () => {
  const reader = new (class extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  })();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => metrics.disable());
  const read = async (name: string) => {
    const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap(
      (scope) => scope.metrics,
    );
    return all.find(({ descriptor }) => descriptor.name === `codewright.${name}`)?.dataPoints ?? [];
  };
  const sum = async (name: string) =>
    (await read(name)).reduce((total, { value }) => total + Number(value), 0);

  const held = heldReply(DONE);
  const api = await serverWith([python('x = 1'), held.reply, DONE], {
    limits: { concurrentRuns: 1, queuedRuns: 1 },
  });
  const kernels = await sum('kernels.open');
  const ids = [await api.start(), await api.start()];
  await api.start();
  await held.asked;
  const levels = ['runs.active', 'queue.size', 'kernels.open', 'requests.refused'];
  expect(await Promise.all(levels.map(sum))).toEqual([1, 1, kernels + 1, 1]);

  held.release();
  const ends = await Promise.all(ids.map(api.ended));
  await expect.poll(() => Promise.all(levels.map(sum))).toEqual([0, 0, kernels, 1]);
  expect(await sum('tokens')).toBe(ends[0].usage.totalTokens + ends[1].usage.totalTokens);
  expect(await read('run.duration')).toMatchObject([
    { attributes: { 'codewright.run.status': 'answered' }, value: { count: 2 } },
  ]);
  expect(await read('queue.wait')).toMatchObject([{ value: { count: 2 } }]);
});

test('a run that may go keeps that right as others end, and no limit is ever passed', () => {
  const place = fc.record({
    conversation: fc.constantFrom(null, 'x', 'y', 'z'),
    user: fc.constantFrom('ann', 'bob'),
  });
  const property = fc.property(fc.array(place, { minLength: 1 }), fc.nat(), (places, pick) => {
    const line = places.map(({ user, conversation }, index) => ({
      runId: `${index}`,
      user,
      conversation: conversation && user + conversation,
      isStopping: false,
    }));
    const free = [...mayGo(line, 2)];
    const going = line.filter(({ runId }) => free.includes(runId));
    const conversations = going.flatMap(({ conversation }) => conversation ?? []);
    expect(new Set(conversations).size).toBe(conversations.length);
    expect(going.filter(({ user }) => user === 'ann').length).toBeLessThanOrEqual(2);

    const [ended] = free.splice(pick % free.length, 1);
    expect([
      ...mayGo(
        line.filter(({ runId }) => runId !== ended),
        2,
      ),
    ]).toEqual(expect.arrayContaining(free));
  });
  fc.assert(property, { seed: 1 });
});

describe('JWTs', async () => {
  const [own, other] = [await generateKeyPair('ES256'), await generateKeyPair('ES256')];
  const sign = (claims: object, { privateKey } = own) =>
    new SignJWT({
      iss: 'https://id.example',
      aud: 'agents',
      sub: 'ann',
      exp: Date.now() / 1000 + 600,
      ...claims,
    })
      .setProtectedHeader({ alg: 'ES256', kid: 'k' })
      .sign(privateKey);

  async function keySet(status = 200) {
    const keys = JSON.stringify({ keys: [{ ...(await exportJWK(own.publicKey)), kid: 'k' }] });
    const provider = createServer((_, response) => response.writeHead(status).end(keys));
    await once(provider.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void provider.close());
    return `http://127.0.0.1:${(provider.address() as AddressInfo).port}`;
  }

  async function served(status = 200) {
    const jwks = await keySet(status);
    const authenticate = verifyJwts({
      jwks,
      issuer: 'https://id.example',
      audience: 'agents',
      adminRole: 'boss',
    });
    return serverWith([DONE], { authenticate });
  }

  test('name the user, and a role makes an admin', async () => {
    const api = await served();
    expect((await api.as(await sign({})).post('/runs', { task: 'Go.' })).body.user).toBe('ann');
    const statuses = [{}, { roles: ['bosses'] }, { roles: ['boss'] }, { scope: 'read boss' }].map(
      async (claims) => (await api.as(await sign(claims)).call('DELETE', '/tools/none')).status,
    );
    expect(await Promise.all(statuses)).toEqual([403, 403, 404, 404]);
  });

  test('are verified by the command, which logs whose each request is', async () => {
    const trust = [
      '--jwks',
      await keySet(),
      '--issuer',
      'https://id.example',
      '--audience',
      'agents',
    ];
    const flags = [
      'serve',
      '--port',
      '0',
      '--json',
      '--store',
      ':memory:',
      ...(await modelFlags([])),
    ];
    expect((await codewright([...flags, ...trust.slice(0, 2)]).finished).code).toBe(2);

    const server = codewright([...flags, ...trust], { cwd: scratchFolder() });
    const [line] = await once(server.child.stdout, 'data');
    const as = (token: string) => clientOf({ url: JSON.parse(line).url, token });
    expect(await as(await sign({})).get('/runs')).toEqual({ runs: [] });
    expect((await as(await sign({}, other)).request('/runs')).status).toBe(401);
    server.child.kill('SIGTERM');
    expect((await server.finished).stderr).toMatch(/"event":"request".*"status":200.*"user":"ann"/);
  });

  test('that are stale, for others, unsigned or signed by others are refused', async () => {
    const api = await served();
    const claims = [
      { exp: 1 },
      { exp: undefined },
      { aud: 'other' },
      { iss: 'other' },
      { sub: undefined },
    ];
    const secret = new SignJWT({ sub: 'ann' })
      .setProtectedHeader({ alg: 'HS256' })
      .sign(new Uint8Array(32));
    const tokens = [
      ...claims.map((each) => sign(each)),
      sign({}, other),
      secret,
      new UnsecuredJWT({ sub: 'ann' }).encode(),
      'x',
    ];
    for (const token of await Promise.all(tokens))
      expect((await api.as(token).request('/runs')).status).toBe(401);
  });

  test("a key set that is down is the server's fault, and one in clear is refused", async () => {
    expect((await (await served(502)).as(await sign({})).request('/runs')).status).toBe(500);
    expect(() =>
      verifyJwts({ jwks: 'http://id.example/keys', issuer: 'a', audience: 'b' }),
    ).toThrow(/https/);
  });
});
