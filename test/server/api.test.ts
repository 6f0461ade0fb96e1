import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { json } from 'node:stream/consumers';
import { Validator } from '@seriousme/openapi-schema-validator';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent } from '../../src/index.js';
import { createApi, serve } from '../../src/server.js';
import { scriptedModel } from '../../src/testing.js';
import { scriptedServers } from '../support/servers.js';
import { scratchStore } from '../support/stores.js';
import { DOUBLES, scale, toolsmiths } from '../support/toolsmiths.js';

const serverWith = await scriptedServers();
const { workshop } = await toolsmiths();

async function mounted(options = {}) {
  const api = createApi({
    agent: new Agent({ model: scriptedModel([]), store: await scratchStore() }),
    ...options,
  });
  onTestFinished(api.close);
  const app = new Hono()
    .route('/agent', api.app)
    .route('/', api.app)
    .get('/own', (context) => context.text('mine'));
  const request = (path: string, headers = {}, method = 'GET') =>
    app.request(path, { method, headers: { authorization: `Bearer ${api.token}`, ...headers } });
  return { app, request };
}

test('the OpenAPI document is valid, and each of its routes but the probes needs the token', async () => {
  const api = await serverWith([]);
  const document = await api.get('/openapi.json');
  const validator = new Validator();
  expect(await validator.validate(structuredClone(document))).toEqual({ valid: true });
  expect(document.components.schemas.Run.required).toContain('runId');

  const routes = Object.entries<object>(document.paths).flatMap(([path, each]) =>
    Object.keys(each).map((method) => [method.toUpperCase(), path]),
  );
  expect(routes.length).toBeGreaterThan(20);
  for (const [method, path] of [...routes, ['GET', '/v1/openapi.json'], ['GET', '/%761/runs']]) {
    const response = await fetch(`${api.url}${path}?token=${api.token}`, { method });
    const isOpen = ['/v1/health', '/v1/ready'].includes(path ?? '');
    expect(response.status, `${method} ${path}`).toBe(isOpen ? 200 : 401);
  }
});

describe('mounted in an app', () => {
  test("it serves under the prefix, and leaves the app's own routes alone", async () => {
    const { app, request } = await mounted();
    expect(await (await request('/agent/v1/runs')).json()).toEqual({ runs: [] });
    expect((await app.request('/agent/v1/runs')).status).toBe(401);
    expect(await (await app.request('/agent')).text()).toContain('src="./agent/console/app.js"');
    expect((await app.request('/agent/')).headers.get('location')).toBe('/agent');
    expect((await app.request('/agent/console/app.js')).status).toBe(200);
    expect(await (await app.request('http://example.com/own')).text()).toBe('mine');
  });

  test.for<[Record<string, string>, number]>([
    [{ host: 'localhost:1' }, 200],
    [{ host: '[::1]:1', origin: 'http://[::1]:1' }, 200],
    [{ host: 'Agents.Example.com', origin: 'https://agents.example.com' }, 200],
    [{ origin: 'https://app.example.com' }, 200],
    [{ host: 'example.com' }, 403],
    [{ host: 'localhost.example.com' }, 403],
    [{ host: 'example.com@localhost' }, 403],
    [{ host: 'localhost:1', origin: 'http://localhost:2' }, 403],
    [{ origin: 'null' }, 403],
    [{ authorization: 'Bearer ' }, 401],
  ])('it answers %j with %i', async ([headers, status]) => {
    const { request } = await mounted({
      allowedHosts: ['agents.example.com'],
      allowedOrigins: ['https://app.example.com'],
    });
    expect((await request('/v1/runs', headers)).status).toBe(status);
    if (status === 403) expect((await request('/', headers)).status).toBe(403);
  });

  test('an allowed site passes its preflight, and can read a refusal', async () => {
    const origin = 'https://app.example.com';
    const { request } = await mounted({ allowedOrigins: [origin] });
    for (const [method, status] of [
      ['OPTIONS', 204],
      ['GET', 401],
    ] as const) {
      const response = await request('/v1/runs', { origin, authorization: '' }, method);
      expect([response.status, response.headers.get('access-control-allow-origin')]).toEqual([
        status,
        origin,
      ]);
    }
  });
});

test.for<[string, unknown, number, RegExp]>([
  ['broken JSON', '{"task":', 400, /cannot be read as JSON/],
  ['no task', {}, 400, /task/],
  ['a blank task', { task: ' ' }, 400, /empty/],
  ['a backend', { task: 'a', backend: 'local' }, 400, /unknown option "backend"/],
  ['a model', { task: 'a', model: { baseUrl: 'x' } }, 400, /unknown option "model"/],
  ['a host path', { task: 'a', files: ['package.json'] }, 400, /files\.0/],
  ['a name outside the folder', { task: 'a', files: [{ name: '../a', data: '' }] }, 400, /\.\.\/a/],
  [
    'deep nesting',
    `{"task":"a","output":${'['.repeat(100_000)}${']'.repeat(100_000)}}`,
    400,
    /nested|deep/,
  ],
  ['a wrong schema', { task: 'a', output: { type: 'nonsense' } }, 400, /output.type/],
  ['a broken schema', { task: 'a', output: { $ref: '#/a' } }, 400, /points to nothing/],
  ['a long name', { task: 'a', files: [{ name: 'я'.repeat(140), data: '' }] }, 400, /255 bytes/],
  [
    'a file in a file',
    { task: 'a', files: ['a', 'a/b'].map((name) => ({ name, data: '' })) },
    400,
    /both/,
  ],
  ['too much', { task: 'a'.repeat(2 ** 20) }, 413, /limit of 1 MB/],
])('a request with %s is refused, and starts nothing', async ([, body, status, message]) => {
  const api = await serverWith([]);
  expect(await api.post('/runs', body)).toMatchObject({
    status,
    body: { error: { message: expect.stringMatching(message) } },
  });
  expect(await api.get('/runs')).toEqual({ runs: [] });
});

test('an upload is refused past its limit, also one that gives no length', async () => {
  const api = await serverWith([], { limits: { uploadMb: 2 } });
  const form = new FormData();
  form.set('task', 'Go.');
  form.set('file', new Blob([new Uint8Array(3e6)]), 'big.bin');
  expect((await api.post('/runs', form)).body.error.message).toContain('limit of 2 MB');

  const { body, headers } = new Response(form);
  const init = { method: 'POST', body, headers: Object.fromEntries(headers), duplex: 'half' };
  expect((await api.request('/runs', init)).status).toBe(413);

  form.set('file', 'package.json');
  expect((await api.post('/runs', form)).status).toBe(400);
});

test('the registry is searched, read, compared, rolled back and deleted from', async () => {
  const { smith, registry } = await workshop();
  for (const body of ['return a * 2', 'return a + a'])
    await smith.submit({ code: scale(body), tests: DOUBLES });
  const api = await serverWith([], { registry });

  await api.call('PATCH', '/tools/scale', { tags: ['maths'] });
  expect((await api.get('/tools?search=maths')).tools).toMatchObject([
    { name: 'scale', version: 2 },
  ]);
  expect((await api.get('/tools/scale/diff?from=1&to=2')).diff).toContain(
    '-    return a * 2\n+    return a + a',
  );
  expect((await api.post('/tools/scale/rollback', { version: 3 })).status).toBe(404);
  await api.post('/tools/scale/rollback', { version: 1 });
  expect((await api.get('/tools/scale')).versions).toMatchObject([
    { active: true, tests: DOUBLES },
    { active: false },
  ]);
  expect((await api.get('/tools/scale/source')).source).toBe(scale('return a * 2'));
  expect([400, 404]).toContain((await api.call('GET', '/tools/..%2F..')).status);
  await api.call('DELETE', '/tools/scale');
  expect(await api.get('/tools')).toEqual({ tools: [] });
});

test('a client that offers HTTP/2 is answered in HTTP/1.1', async () => {
  const { url, token } = await serverWith([]);
  const headers = { authorization: `Bearer ${token}`, connection: 'Upgrade', upgrade: 'h2c' };
  const sent = httpRequest(`${url}/v1/runs`, { method: 'POST', headers }).end('{"task": "Go."}');
  expect(await json((await once(sent, 'response'))[0])).toMatchObject({ task: 'Go.' });
});

test('a server that cannot work says what to do', async () => {
  const { agent, url } = await serverWith([]);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  await expect(serve({ agent, port: Number(new URL(url).port) })).rejects.toThrow(/another port/);
  expect(() => createApi({ agent, token: '' })).toThrow(/leave it out/);
  expect(() => createApi({ agent: new Agent({ model: scriptedModel([]) }) })).toThrow(
    /give the agent a `store`/,
  );
});
