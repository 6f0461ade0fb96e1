import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { workflow } from '../../src/index.js';
import type { ScriptedReply } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { byName, heldReply, scriptedServers } from '../support/servers.js';
import { scratchStore, shopTools } from '../support/stores.js';

const serverWith = await scriptedServers();
const DONE = python('final_answer(1)');
const COUNT = python('n = globals().get("n", 0) + 1\nfinal_answer(n)');
const turn = { task: 'Go.', conversation: 'chat' };

async function replicas(
  scripts: [ScriptedReply[], ScriptedReply[]],
  options: Parameters<typeof serverWith>[1] = {},
) {
  const store = await scratchStore();
  const start = async (replies: ScriptedReply[]) =>
    serverWith(replies, {
      authenticate: byName,
      ...options,
      with: { ...options.with, store: await scratchStore(store.path) },
    });
  return [await start(scripts[0]), await start(scripts[1])] as const;
}

test('turns go in the order that they were accepted, on whichever replica', async () => {
  const held = heldReply(COUNT);
  const [a, b] = await replicas([
    [held.reply, COUNT],
    [COUNT, COUNT],
  ]);
  const ids = [await a.start(turn), await b.start(turn), await a.start(turn), await b.start(turn)];
  expect((await a.get(`/runs/${ids[1]}`)).status).toBe('queued');
  const ends = Promise.all(ids.map((id, index) => (index % 2 ? a : b).ended(id)));
  held.release();
  expect((await ends).map(({ answer }) => answer)).toEqual([1, 2, 3, 4]);
});

test('any replica cancels a run that is at work or queued on another, and resumes it', async () => {
  const held = heldReply('');
  const [a, b] = await replicas([[held.reply], [DONE, DONE]], { limits: { concurrentRuns: 1 } });
  const ids = [await a.start(), await a.start()].reverse();
  await held.asked;
  for (const id of ids)
    expect((await b.post(`/runs/${id}/cancel`)).body.status).toBe('interrupted');
  for (const id of ids) {
    await b.post(`/runs/${id}/resume`);
    expect((await a.ended(id)).answer).toBe(1);
  }
  expect(a.model.requests).toHaveLength(1);
});

test("a user's limit holds across replicas", async () => {
  const held = heldReply(DONE);
  const [a, b] = await replicas([[held.reply], [DONE]], {
    limits: { perUser: { concurrentRuns: 1, queuedRuns: 1 } },
  });
  await a.as('ann').start();
  const second = await b.as('ann').post('/runs', { task: 'Go.' });
  expect([second.body.status, (await a.as('ann').post('/runs', { task: 'Go.' })).status]).toEqual([
    'queued',
    429,
  ]);
  held.release();
  expect((await a.ended(second.body.runId)).answer).toBe(1);
});

describe('of requests that race on a paused run', () => {
  const PAY = python('try:\n    pay(1)\nexcept ToolError:\n    pass\nfinal_answer(1)');

  test.for([0, 4, 8, 16])(
    'only one of two opposite decisions is taken, %i ms apart',
    async (ms) => {
      const { tools, made } = shopTools();
      const [a, b] = await replicas([[PAY], []], { with: { tools } });
      const { runId, approvals } = await a.ended(await a.start());
      const decide = (on: typeof a, approved: boolean) =>
        on.post(`/runs/${runId}/resume`, { approvals: { [approvals[0].id]: { approved } } });
      const [yes, no] = await Promise.all([
        decide(a, true),
        sleep(ms).then(() => decide(b, false)),
      ]);
      expect([yes.status, no.status].filter((status) => status === 202)).toHaveLength(1);
      await expect.poll(async () => (await a.get(`/runs/${runId}`)).status).toBe('answered');
      expect(made).toEqual(yes.status === 202 ? ['pay 1'] : []);
    },
  );

  test('every cancel succeeds', async () => {
    const [a, b] = await replicas([[PAY], []], { with: { tools: shopTools().tools } });
    const { runId } = await a.ended(await a.start());
    const sent = await Promise.all([a, b, a, b].map((each) => each.post(`/runs/${runId}/cancel`)));
    expect(sent.map(({ status }) => status)).toEqual([200, 200, 200, 200]);
    expect((await a.get(`/runs/${runId}`)).status).toBe('interrupted');
  });
});

test('a run that the store fails to start does not hold up its conversation', async () => {
  const api = await serverWith([DONE]);
  vi.spyOn(api.store.storage, 'takeOver')
    .mockRejectedValueOnce(new Error('no room'))
    .mockRejectedValueOnce(new Error('no room'));
  const first = await api.start(turn);
  expect((await api.ended(await api.start(turn))).answer).toBe(1);
  expect((await api.get(`/runs/${first}`)).status).toBe('interrupted');
});

describe('an Idempotency-Key', () => {
  const key = { 'idempotency-key': 'k1' };

  test('starts one run, however many replicas get it at once', async () => {
    const [a, b] = await replicas([[DONE], [DONE]]);
    const sent = await Promise.all(
      [a, b, a, b].map((each) => each.as('ann', key).post('/runs', turn)),
    );
    expect(sent.map(({ status }) => status)).toEqual([202, 202, 202, 202]);
    expect(new Set(sent.map(({ body }) => body.runId)).size).toBe(1);
    await a.ended(sent[0]?.body.runId);
    expect((await b.as('ann', key).post('/runs', turn)).body.status).toBe('answered');
    expect(a.model.requests.length + b.model.requests.length).toBe(1);
  });

  test("is one user's, is for one request, and is not used up by a refusal", async () => {
    const api = await serverWith([DONE, DONE], { authenticate: byName });
    const [ann, bob] = [api.as('ann', key), api.as('bob', key)];
    const form = (text: string) => {
      const body = new FormData();
      body.set('task', 'Go.');
      body.set('file', new File([text], 'a.txt'));
      return body;
    };
    expect((await ann.post('/runs', { task: 'Go.', from: { runId: 'none' } })).status).toBe(404);
    const runId = await ann.start(form('one'));
    expect(await ann.start(form('one'))).toBe(runId);
    expect(await ann.post('/runs', form('two'))).toMatchObject({
      status: 422,
      body: { error: { code: 'key-reused' } },
    });
    expect(await bob.start(form('one'))).not.toBe(runId);
    expect(
      (await api.as('ann', { 'idempotency-key': 'x'.repeat(256) }).post('/runs', turn)).status,
    ).toBe(400);
  });

  test('waits for a twin that has begun its run, and goes on if that dies', async () => {
    const api = await serverWith([DONE, DONE], { authenticate: byName });
    const ann = api.as('ann', key);
    const runId = await ann.start(turn);
    await api.ended(runId);
    await api.store.deleteRun(runId);

    const twin = await api.store.storage.begin(runId, { task: 'Go.', user: 'ann' });
    const tries = vi.spyOn(api.store.storage, 'begin');
    const sent = ann.start(turn);
    await expect.poll(() => tries.mock.calls.length).toBeGreaterThan(1);
    await twin.release('interrupted');
    expect([await sent, (await api.ended(runId)).answer]).toEqual([runId, 1]);
  });

  test('finds its run though the server is full', async () => {
    const api = await serverWith([heldReply('').reply], {
      authenticate: byName,
      limits: { concurrentRuns: 1, queuedRuns: 0 },
    });
    const runId = await api.as('ann', key).start();
    expect(await api.as('ann', key).start()).toBe(runId);
    expect((await api.as('bob', key).post('/runs', { task: 'Go.' })).status).toBe(429);
  });

  test('starts a workflow once', async () => {
    let runs = 0;
    const [a, b] = await replicas([[], []], {
      workflows: [workflow({ name: 'w' }).phase('p', { run: () => ++runs })],
    });
    const sent = await Promise.all(
      [a, b].map((each) => each.as('ann', key).post('/workflows/w/runs')),
    );
    const ends = await Promise.all(sent.map(({ body }) => a.ended(body.runId)));
    expect(ends.map(({ results }) => results)).toEqual([{ p: 1 }, { p: 1 }]);
  });

  test('resumes once, though the run has failed again or ended since', async () => {
    const { tools, made } = shopTools();
    const down = new Error('the model is down');
    const api = await serverWith([down, down, python('final_answer(pay(1))')], {
      authenticate: byName,
      with: { tools },
    });
    const runId = await api.as('ann').start();
    const resume = async (name: string, body = {}) => {
      await api.ended(runId);
      const { status } = await api
        .as('ann', { 'idempotency-key': name })
        .post(`/runs/${runId}/resume`, body);
      return [status, (await api.ended(runId)).status, api.model.requests.length];
    };
    expect([await resume('k1'), await resume('k1')]).toEqual(Array(2).fill([202, 'failed', 2]));
    expect(await resume('k2')).toEqual([202, 'paused', 3]);
    const approvals = { [(await api.ended(runId)).approvals[0].id]: { approved: true } };
    expect([await resume('k3', { approvals }), await resume('k3', { approvals })]).toEqual(
      Array(2).fill([202, 'answered', 3]),
    );
    expect(made).toEqual(['pay 1']);
  });
});
