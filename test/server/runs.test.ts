import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { workflow } from '../../src/index.js';
import { runReport } from '../../src/server/reports.js';
import { createApi } from '../../src/server.js';
import { python } from '../support/agents.js';
import { heldReply, scriptedServers } from '../support/servers.js';
import { shopTools, slowUntilPaid } from '../support/stores.js';

const serverWith = await scriptedServers();
const answering = (code: string) => python(`final_answer(${code})`);

describe('a run', () => {
  test('is started, read, listed and deleted, with values in their encoding', async () => {
    const api = await serverWith([answering('[2**70, float("nan")]')]);
    const started = await api.post('/runs', { task: 'Go.' });
    expect(started).toMatchObject({ status: 202, body: { status: 'running', task: 'Go.' } });

    const { runId } = started.body;
    const report = await api.ended(runId);
    expect(runReport.parse(report)).toEqual(report);
    expect(report).toMatchObject({
      status: 'answered',
      steps: 1,
      answer: [{ $cw: 'bigint' }, { value: 'NaN' }],
    });
    expect((await api.events(runId))[0]).not.toHaveProperty('resumed');
    expect(await api.get('/runs')).toMatchObject({ runs: [{ runId, status: 'answered' }] });
    expect((await api.post(`/runs/${runId}/resume`)).status).toBe(409);

    expect((await api.call('DELETE', `/runs/${runId}`)).status).toBe(204);
    expect((await api.call('GET', `/runs/${runId}`)).status).toBe(404);
  });

  test('can be given a schema for its answer', async () => {
    const api = await serverWith([answering('"two"'), answering('2')]);
    const runId = await api.start({ task: 'Go.', output: { type: 'integer' } });
    expect(await api.ended(runId)).toMatchObject({ answer: 2, steps: 2 });
  });

  test('shows its result so far, and is cancelled and resumed', async () => {
    const held = heldReply('');
    const api = await serverWith([python('x = 6'), held.reply, answering('x * 7')]);
    const runId = await api.start();
    await held.asked;
    expect(await api.get(`/runs/${runId}`)).toMatchObject({ status: 'running', steps: 1 });
    expect((await api.call('DELETE', `/runs/${runId}`)).status).toBe(409);
    expect((await api.post(`/runs/${runId}/resume`)).status).toBe(409);

    expect((await api.post(`/runs/${runId}/cancel`)).body.status).toBe('interrupted');
    expect((await api.events(runId)).at(-1)).toEqual({
      type: 'stopped',
      runId,
      status: 'interrupted',
    });
    await api.post(`/runs/${runId}/resume`);
    expect(await api.ended(runId)).toMatchObject({ status: 'answered', answer: 42 });
  });

  test('that fails says why, also before its first event', async () => {
    const sandbox = () => Promise.reject(new Error('no sandbox today'));
    const api = await serverWith([], { with: { sandbox } });
    const runId = await api.start();
    const failure = { status: 'failed', error: { message: 'no sandbox today' } };
    expect(await api.events(runId)).toMatchObject([failure]);
    expect(await api.get(`/runs/${runId}`)).toMatchObject(failure);
  });

  test('that was cancelled is not handed to the next turn as a task', async () => {
    const held = heldReply('');
    const api = await serverWith([held.reply, answering('2')]);
    const first = await api.start({ task: 'Delete it all.', conversation: 'c' });
    await held.asked;
    await api.post(`/runs/${first}/cancel`);
    await api.ended(await api.start({ task: 'Add.', conversation: 'c' }));
    expect(api.model.requests[1]?.at(-1)?.content).toMatch(/Delete it all.*was stopped.*Add\./s);
  });

  test('is branched from, as JSON or as a form, while its state is kept', async () => {
    const cells = [python('n = 1'), answering('(n := 2)'), answering('n'), answering('n')];
    const api = await serverWith(cells);
    const { runId } = await api.ended(await api.start());
    const form = new FormData();
    form.set('task', 'Go.');
    form.set('from', JSON.stringify({ runId }));
    const step = { task: 'Go.', conversation: 'b', from: { runId, step: 1 } };
    expect((await api.ended(await api.start(step))).answer).toBe(1);
    expect((await api.ended(await api.start(form))).answer).toBe(2);

    await api.store.prune({ rewindMb: 0 });
    const statusOf = async (from: object) =>
      (await api.post('/runs', { task: 'Go.', from })).status;
    const places = [{ runId }, { runId: 'none' }, { runId, step: 9 }];
    expect(await Promise.all(places.map(statusOf))).toEqual([410, 404, 400]);
  });

  test('joins a conversation, which can be read and erased', async () => {
    const api = await serverWith([
      python('x = 5\nfinal_answer(x)'),
      answering('0'),
      answering('x + 1'),
    ]);
    const ask = async (conversation?: string) =>
      api.ended(await api.start({ task: 'Go.', conversation }));
    const [first, , second] = [await ask('a/b'), await ask(), await ask('a/b')];

    expect(second.answer).toBe(6);
    const ids = [{ runId: first.runId }, { runId: second.runId }];
    expect((await api.get('/conversations/a%2Fb')).turns).toMatchObject(ids);
    expect((await api.get('/runs?conversation=a/b')).runs).toMatchObject(ids.toReversed());
    await api.call('DELETE', '/conversations/a%2Fb');
    expect(await api.get('/conversations/a%2Fb')).toEqual({ turns: [] });
    expect((await api.get('/runs?conversation=a/b')).runs).toEqual([]);
  });
});

describe('approvals', () => {
  const BOTH = python(`import asyncio
results = await asyncio.gather(pay.aio(1), pay.aio(2), return_exceptions=True)
final_answer([str(each) for each in results])`);

  test('pause the run, are listed, and are decided one at a time', async () => {
    const { tools, made } = shopTools();
    const api = await serverWith([BOTH], { with: { tools } });
    const runId = await api.start();
    expect((await api.ended(runId)).status).toBe('paused');
    const [first, second] = (await api.get('/approvals')).approvals;
    expect([first, second]).toMatchObject([
      { runId, tool: 'pay', input: { n: 1 } },
      { input: { n: 2 } },
    ]);

    const decide = (id: string, decision: object) =>
      api.post(`/runs/${runId}/resume`, { approvals: { [id]: decision } });
    expect((await decide('nope', { approved: true })).status).toBe(400);
    expect((await decide(first.id, { approved: 'yes' })).status).toBe(400);
    expect(made).toEqual([]);

    // The second comes while the run is under way with the first.
    expect((await decide(first.id, { approved: true })).status).toBe(202);
    expect((await decide(second.id, { approved: false, reason: 'too dear' })).status).toBe(202);
    expect((await api.ended(runId)).answer).toEqual(['2', expect.stringContaining('too dear')]);
    expect(made).toEqual(['pay 1']);
    expect(await api.get('/approvals')).toEqual({ approvals: [] });
  });

  test('are acted on while other calls still run', async () => {
    const { pay, made } = shopTools();
    const tools = [pay, slowUntilPaid(made)];
    const cell = python(
      'import asyncio\nfinal_answer(await asyncio.gather(pay.aio(1), slow.aio()))',
    );
    const api = await serverWith([cell], { with: { tools } });
    const runId = await api.start();
    const waiting = async () => (await api.get(`/runs/${runId}`)).approvals;
    await expect.poll(waiting).toHaveLength(1);

    const approvals = { [(await waiting())[0].id]: { approved: true } };
    expect((await api.post(`/runs/${runId}/resume`, { approvals })).status).toBe(202);
    expect((await api.ended(runId)).answer).toEqual([2, 'done']);
  });

  test('are no longer listed once their run is cancelled', async () => {
    const api = await serverWith([answering('pay(1)')], { with: { tools: shopTools().tools } });
    const { runId } = await api.ended(await api.start());
    expect((await api.post(`/runs/${runId}/cancel`)).body.status).toBe('interrupted');
    expect(await api.get('/approvals')).toEqual({ approvals: [] });
  });

  test('that are sent twice at once run the call once', async () => {
    const { tools, made } = shopTools();
    const api = await serverWith([answering('pay(1)')], { with: { tools } });
    const { runId, approvals } = await api.ended(await api.start());
    const approve = () =>
      api.post(`/runs/${runId}/resume`, { approvals: { [approvals[0].id]: { approved: true } } });
    const statuses = (await Promise.all([approve(), approve()])).map(({ status }) => status);
    expect(statuses).toEqual([202, 202]);
    expect([(await api.ended(runId)).answer, made]).toEqual([2, ['pay 1']]);
  });
});

describe('the queue', () => {
  test('holds as many as it says, and then gives 429', async () => {
    const held = heldReply(answering('1'));
    const api = await serverWith([held.reply, answering('2')], {
      limits: { concurrentRuns: 1, queuedRuns: 2 },
    });
    const [, dropped = '', last = ''] = [await api.start(), await api.start(), await api.start()];
    const refused = await api.post('/runs', { task: 'Go.' });
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1']);
    expect((await api.get('/runs')).runs).toMatchObject([
      { status: 'queued' },
      { status: 'queued' },
      { status: 'running' },
    ]);

    await api.post(`/runs/${dropped}/cancel`);
    const ending = api.ended(last);
    held.release();
    expect((await ending).answer).toBe(2);
    api.model.assertDone();
  });

  test("lets others pass a turn that waits for its conversation, and keeps each request's context", async () => {
    const held = heldReply(answering('1'));
    const caller = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const noting = () => answering(`${seen.push(caller.getStore())}`);
    const { agent } = await serverWith([held.reply, noting, noting]);
    const { app, token, close } = createApi({ agent, limits: { concurrentRuns: 2 } });
    const start = async (name: string, conversation?: string) => {
      const init = {
        method: 'POST',
        headers: { authorization: `Bearer ${token}` },
        body: JSON.stringify({ task: 'Go.', conversation }),
      };
      return (await (await caller.run(name, () => app.request('/v1/runs', init))).json()).status;
    };

    await start('first', 'chat');
    await held.asked;
    expect([await start('second', 'chat'), await start('other')]).toEqual(['queued', 'running']);
    await expect.poll(() => seen, { timeout: 30_000 }).toEqual(['other']);
    held.release();
    await expect.poll(() => seen, { timeout: 30_000 }).toEqual(['other', 'second']);
    await close();
  });

  test('drains at shutdown, and another server resumes what is left, files and all', async () => {
    const [quick, slow] = [heldReply(answering('1')), heldReply('')];
    const first = await serverWith([quick.reply, slow.reply], {
      limits: { concurrentRuns: 2 },
      drainMs: 1500,
    });
    const finishes = await first.start();
    await quick.asked;
    const stopped = await first.start();
    await slow.asked;
    const queued = await first.start({ task: 'Read.', files: [{ name: 'a.txt', data: 'kept' }] });
    const stream = await first.request(`/runs/${finishes}/events`);

    const closed = first.server.close();
    expect((await first.post('/runs', { task: 'Late.' })).status).toBe(503);
    quick.release();
    expect(await stream.text()).toContain('"run-end"');
    await closed;

    const second = await serverWith([answering('2'), answering('open("a.txt").read()')], {
      with: { store: first.store },
    });
    const answers = [(await second.get(`/runs/${finishes}`)).answer];
    for (const runId of [stopped, queued]) {
      await second.post(`/runs/${runId}/resume`);
      answers.push((await second.ended(runId)).answer);
    }
    expect(answers).toEqual([1, 2, 'kept']);
  });
});

describe('files', () => {
  test('go in as a form, and come out as each cell left them', async () => {
    const api = await serverWith([
      python('open("é \\"x\\".bin", "wb").write(open("größe.bin", "rb").read())'),
      python('open("é \\"x\\".bin", "ab").write(b"!")\nfinal_answer(1)'),
    ]);
    const form = new FormData();
    form.set('task', 'Copy.');
    form.append('file', new Blob([new Uint8Array([0, 255, 13, 10])]), 'größe.bin');
    const { runId, files } = await api.ended(await api.start(form));

    const download = (query = '') =>
      api.request(`/runs/${runId}/files/${encodeURIComponent(files[0].name)}${query}`);
    const bytes = async (query = '') => [
      ...new Uint8Array(await (await download(query)).arrayBuffer()),
    ];
    expect(await bytes()).toEqual([0, 255, 13, 10, 33]);
    expect(await bytes('?cell=1')).toEqual([0, 255, 13, 10]);
    expect((await download()).headers.get('content-disposition')).toBe(
      "attachment; filename*=UTF-8''%C3%A9%20%22x%22.bin",
    );
    expect((await api.request(`/runs/${runId}/files/..%2Fruns.db`)).status).toBe(404);
  });

  test('that code made are never served as active content', async () => {
    const names = ['a.html', 'a.svg', 'a.js', 'a.xml', 'a.pdf', 'a.png'];
    const code = `for name in ${JSON.stringify(names)}: open(name, "w").write("<script>alert(1)</script>")`;
    const api = await serverWith([python(`${code}\nfinal_answer(1)`)]);
    const { runId } = await api.ended(await api.start());
    for (const name of names) {
      expect(
        Object.fromEntries((await api.request(`/runs/${runId}/files/${name}`)).headers),
      ).toMatchObject({
        'content-type': name === 'a.png' ? 'image/png' : 'application/octet-stream',
        'content-disposition': expect.stringMatching(/^attachment/),
        'content-security-policy': "default-src 'none'; sandbox",
        'x-content-type-options': 'nosniff',
      });
    }
  });
});

test('a workflow is described, checked, run and resumed', async () => {
  const held = heldReply('');
  const flow = workflow({ name: 'double it', input: z.object({ n: z.number() }) })
    .phase('first', { run: ({ input }) => input.n })
    .phase('second', {
      async run({ results, attempt }) {
        await held.reply();
        if (attempt === 1) throw new Error('not yet');
        return results.first * 2;
      },
    });
  const api = await serverWith([], { workflows: [flow] });
  expect((await api.get('/workflows')).workflows).toMatchObject([
    {
      name: 'double it',
      input: { required: ['n'] },
      graph: [{ name: 'first' }, { after: ['first'] }],
    },
  ]);
  expect((await api.post('/workflows/double/runs')).status).toBe(404);
  expect((await api.post('/workflows/double it/runs', { input: { n: 'x' } })).status).toBe(400);

  const { runId } = (await api.post('/workflows/double it/runs', { input: { n: 21 } })).body;
  await held.asked;
  expect((await api.get(`/runs/${runId}`)).phases).toEqual({
    first: 'completed',
    second: 'working',
  });
  held.release();
  expect((await api.ended(runId)).error).toEqual({ phase: 'second', message: 'not yet' });

  const other = await serverWith([], { with: { store: api.store } });
  expect((await other.post(`/runs/${runId}/resume`)).body.error.message).toContain(
    'not served here',
  );
  await api.post(`/runs/${runId}/resume`);
  expect(await api.ended(runId)).toMatchObject({ status: 'completed', results: { second: 42 } });
});
