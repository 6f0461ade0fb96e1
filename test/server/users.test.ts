import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { z } from 'zod';
import { codeToolWorkflow, openRegistry, Toolsmith, tool, workflow } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { byName, heldReply, scriptedServers } from '../support/servers.js';
import { shopTools } from '../support/stores.js';
import { DOUBLES, scale, toolReply } from '../support/toolsmiths.js';

const serverWith = await scriptedServers();
const users = { authenticate: byName };
const DONE = python('final_answer(1)');
const SECRET = 'marmot';

test("a second user gets nothing of the first's on any route, and changes nothing", async () => {
  const { tools, made } = shopTools();
  const flow = workflow({ name: 'echo', input: z.object({ word: z.string() }) }).phase('say', {
    run: ({ input }) => input.word,
  });
  const cell = python(`open("f.txt", "w").write("${SECRET}")\nfinal_answer(pay(1))`);
  const api = await serverWith([cell], { ...users, with: { tools }, workflows: [flow] });
  const [ann, bob] = [api.as('ann'), api.as('bob')];
  const paused = await ann.ended(await ann.start({ task: SECRET, conversation: 'chat' }));
  const flowId = (await ann.post('/workflows/echo/runs', { input: { word: SECRET } })).body.runId;
  await ann.ended(flowId);
  const own = () =>
    Promise.all(
      ['/runs', '/approvals', '/conversations/chat', `/runs/${paused.runId}/files/f.txt`].map(
        async (path) => (await ann.request(path)).text(),
      ),
    );
  const before = await own();
  expect(before.filter((text) => text.includes(paused.runId) || text === SECRET)).toHaveLength(4);

  const { paths } = await bob.get('/openapi.json');
  const approvals = { [paused.approvals[0].id]: { approved: true } };
  const stored = (await api.get(`/runs/${paused.runId}`)).conversation;
  let walked = 0;
  for (const [template, methods] of Object.entries<object>(paths)) {
    const isOfRun = template.startsWith('/v1/runs/{id}');
    for (const method of Object.keys(methods).map((each) => each.toUpperCase())) {
      for (const id of isOfRun ? [paused.runId, flowId] : ['chat', stored]) {
        const path = template.slice(3).replace('{id}', id).replace('{name}', 'f.txt');
        const body = method === 'GET' ? undefined : JSON.stringify({ approvals });
        const response = await bob.request(path, { method, body });
        // A refusal repeats the id that it was asked for.
        const text = (await response.text()).replace(isOfRun ? id : '', '');
        if (isOfRun) expect(response.status, `${method} ${path}`).toBe(404);
        for (const each of [SECRET, paused.runId, flowId])
          expect(text, `${method} ${path}`).not.toContain(each);
        walked += 1;
      }
    }
  }
  expect(walked).toBeGreaterThan(50);

  for (const path of [`/runs?before=${flowId}`, `/approvals?before=${flowId}`]) {
    expect((await bob.request(path)).status).toBe(404);
  }
  expect((await bob.post('/runs', { task: 'Go.', from: { runId: paused.runId } })).status).toBe(
    404,
  );
  expect(await bob.get(`/runs?conversation=${stored}`)).toEqual({ runs: [] });
  expect(await api.as('root').get('/runs')).toEqual({ runs: [] });
  expect([await own(), made]).toEqual([before, []]);
  expect((await api.get('/runs')).runs.map(({ user }: { user: string }) => user)).toEqual([
    'ann',
    'ann',
  ]);

  const protocols = (name: string) => [
    'codewright.v1',
    `bearer.${Buffer.from(name).toString('base64url')}`,
  ];
  for (const [name, type] of Object.entries({ ann: 'event', bob: 'error' })) {
    const socket = new WebSocket(`${api.url.replace('http', 'ws')}/v1/ws`, protocols(name));
    await once(socket, 'open');
    socket.send(JSON.stringify({ type: 'subscribe', runId: paused.runId }));
    expect(JSON.parse(String((await once(socket, 'message'))[0])).type).toBe(type);
    socket.terminate();
  }
});

test("what `authenticate` gives is the context of a user's runs, whoever resumes them", async () => {
  const who = tool({
    name: 'who',
    description: '',
    needsApproval: true,
    execute: (_, { context }) => context,
  });
  const flow = workflow({ name: 'ask' }).phase('ask', { run: ({ user }) => user });
  const api = await serverWith([python('final_answer(who())')], {
    ...users,
    with: { tools: [who] },
    workflows: [flow],
  });
  const ann = api.as('ann');
  const { runId, approvals } = await ann.ended(await ann.start());
  await api.post(`/runs/${runId}/resume`, { approvals: { [approvals[0].id]: { approved: true } } });
  expect((await ann.ended(runId)).answer).toEqual({ user: 'ann', admin: false });
  expect((await ann.ended((await ann.post('/workflows/ask/runs')).body.runId)).results).toEqual({
    ask: 'ann',
  });
});

test('a request with no user is refused, and a faulty `authenticate` lets nobody in', async () => {
  const api = await serverWith([], users);
  expect((await fetch(`${api.url}/v1/runs`)).status).toBe(401);
  for (const found of [{}, { user: '' }, { user: 7 }, true]) {
    const faulty = await serverWith([], { authenticate: () => found as never });
    expect((await faulty.as('ann').request('/runs')).status).toBe(500);
  }
});

test("the built-in workflow keeps each user's conversations apart", async () => {
  const solve = python('def solve():\n    return 1');
  const model = scriptedModel([solve, 'One.', solve, 'One.']);
  const api = await serverWith([], { ...users, workflows: [codeToolWorkflow({ model })] });
  for (const [name, task] of Object.entries({ ann: SECRET, bob: 'Go.' })) {
    const input = { task, conversation: 'chat' };
    await api.ended((await api.as(name).post('/workflows/code-tool/runs', { input })).body.runId);
  }
  expect(model.requests.map((each) => JSON.stringify(each).includes(SECRET))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

describe('saved tools', () => {
  const code = scale('return a * 2');

  test('are read by all, and changed by an admin', async () => {
    const registry = await openRegistry(scratchFolder());
    const smith = new Toolsmith({ registry });
    await smith.submit({ code, tests: DOUBLES }).finally(() => smith.close());
    const api = await serverWith([], { ...users, registry });
    const changes = [
      ['PATCH', '', { tags: ['a'] }],
      ['POST', '/rollback', { version: 1 }],
      ['DELETE', ''],
    ] as const;

    expect((await api.as('ann').get('/tools')).tools).toHaveLength(1);
    for (const [name, status] of Object.entries({ ann: 403, root: 204 })) {
      for (const [method, path, body] of changes) {
        expect((await api.as(name).call(method, `/tools/scale${path}`, body)).status).toBe(status);
      }
    }
  });

  test.for(['create_tool("Double a number.")', 'hand_off_to_toolsmith("Double a number.")'])(
    "are not added to by a user's agent, with %s",
    async (call) => {
      const registry = await openRegistry(scratchFolder());
      const smith = new Toolsmith({ registry, model: scriptedModel([toolReply(code)]) });
      const asking = python(`${call}\nfinal_answer(1)`);
      const reply = (messages: { role: string }[]) =>
        messages.some(({ role }) => role === 'assistant') ? DONE : asking;
      const api = await serverWith(Array(4).fill(reply), {
        ...users,
        with: { registry: smith, handoffs: [smith], createTools: true },
      });

      for (const [name, saved] of Object.entries({ ann: 0, root: 1 })) {
        await api.ended(await api.as(name).start());
        expect(await registry.list(), name).toHaveLength(saved);
      }
      await smith.close();
    },
  );
});

test("an agent that a user's workflow runs by itself cannot save tools either", async () => {
  const registry = await openRegistry(scratchFolder());
  const looking = python('final_answer("create_tool" in [*dir(), *dir(__import__("builtins"))])');
  const { agent } = await serverWith([looking, looking], { with: { registry, createTools: true } });
  const flow = workflow({ name: 'w' }).phase('p', {
    run: async () => (await agent.run('Go.')).answer,
  });
  const api = await serverWith([], { ...users, workflows: [flow] });
  for (const [name, p] of Object.entries({ ann: false, root: true })) {
    expect(
      (await api.ended((await api.as(name).post('/workflows/w/runs')).body.runId)).results,
    ).toEqual({ p });
  }
});

describe('limits', () => {
  test('a call to the model that is cancelled counts too', async () => {
    const held = heldReply('');
    const api = await serverWith([held.reply], {
      ...users,
      limits: { perUser: { tokensPerDay: 10 } },
    });
    const ann = api.as('ann');
    const runId = await ann.start();
    await held.asked;
    await ann.post(`/runs/${runId}/cancel`);
    expect((await ann.post('/runs', { task: 'Go.' })).status).toBe(429);
  });

  test('a user has so many runs at once and so many waiting, even in a burst', async () => {
    const limits = { perUser: { concurrentRuns: 1, queuedRuns: 2 } };
    const api = await serverWith([heldReply('').reply, DONE], { ...users, limits });
    const [ann, bob] = [api.as('ann'), api.as('bob')];
    const burst = await Promise.all([1, 2, 3, 4, 5].map(() => ann.post('/runs', { task: 'Go.' })));
    expect(burst.map(({ status }) => status).sort()).toEqual([202, 202, 202, 429, 429]);

    await expect.poll(() => api.model.requests).toHaveLength(1);
    expect((await bob.ended(await bob.start())).answer).toBe(1);
    expect((await ann.get('/runs')).runs.map(({ status }: { status: string }) => status)).toEqual([
      'queued',
      'queued',
      'running',
    ]);
  });

  test('users take turns in the queue', async () => {
    const held = heldReply(DONE);
    const api = await serverWith([held.reply, ...Array(5).fill(DONE)], {
      ...users,
      limits: { concurrentRuns: 1 },
    });
    const ids = [];
    for (const task of ['a1', 'a2', 'a3', 'b1', 'b2', 'c1'])
      ids.push(await api.as(task.slice(0, 1)).start({ task: `#${task}` }));
    held.release();
    await Promise.all(ids.map(api.ended));
    const order = api.model.requests.map((each) => /#(\w\d)/.exec(each.at(-1)?.content ?? '')?.[1]);
    expect(order).toEqual(['a1', 'b1', 'c1', 'a2', 'b2', 'a3']);
  });

  test('tokens stop a run before its next call to the model, and then refuse new ones', async () => {
    const api = await serverWith([python('x = 1'), DONE], {
      ...users,
      limits: { perUser: { tokensPerDay: 10 } },
    });
    const [ann, bob] = [api.as('ann'), api.as('bob')];
    const run = await ann.ended(await ann.start());
    expect(run).toMatchObject({
      status: 'failed',
      steps: 1,
      error: { message: expect.stringContaining('10 tokens') },
    });

    expect((await ann.post(`/runs/${run.runId}/resume`)).status).toBe(429);
    await ann.call('DELETE', `/runs/${run.runId}`);
    expect((await ann.post('/runs', { task: 'Go.' })).body.error.code).toBe('tokens-spent');
    expect((await bob.ended(await bob.start())).answer).toBe(1);
  });

  test("one user's streams leave room for another's", async () => {
    const api = await serverWith([heldReply('').reply, DONE], {
      ...users,
      limits: { perUser: { streams: 1 } },
    });
    const [ann, bob] = [api.as('ann'), api.as('bob')];
    const path = `/runs/${await ann.start()}/events`;
    const open = await ann.request(path);
    expect([open.status, (await ann.request(path)).status]).toEqual([200, 429]);
    await expect.poll(() => api.model.requests).toHaveLength(1);
    expect((await bob.events(await bob.start())).at(-1).type).toBe('run-end');
    await open.body?.cancel();
  });
});
