import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { byName, eventsIn, heldReply, scriptedServers } from '../support/servers.js';

const serverWith = await scriptedServers();
const answering = (code = '') => python(`${code}\nfinal_answer("done")`);
const tasksOf = (thread: { turns: { task: string }[] }) => thread.turns.map(({ task }) => task);

test('a thread has the turns that its next one follows, through edits and branches', async () => {
  const held = heldReply(answering('c = 3'));
  const api = await serverWith([
    python('a = 1\nopen("a.txt", "w").write("1")'),
    answering('late = 0\nopen("a.txt", "w").write("22")'),
    answering('b = 2'),
    held.reply,
    'No code.',
    'No code.',
  ]);
  const turn = async (task: string, more = {}) => {
    const runId = await api.start({ task, conversation: 'c', ...more });
    await api.ended(runId);
    return runId;
  };
  const first = await turn('One', { files: [{ name: 'my\u00a0data.txt', data: 'x' }] });
  const second = await turn('Two');
  const third = await api.start({
    task: 'Three',
    conversation: 'c',
    from: { runId: second, before: true },
  });
  expect(tasksOf(await api.get(`/threads/${second}`))).toEqual(['One', 'Three']);
  held.release();
  await api.ended(third);
  expect(await api.get(`/threads/${third}`)).toMatchObject({
    id: first,
    title: 'One',
    conversation: 'c',
  });
  expect((await api.get(`/threads/${first}/contents`)).variables).toEqual([
    'a (int)',
    'late (int)',
    'c (int)',
  ]);
  expect(await api.get(`/runs/${first}/attachments`)).toEqual({ names: ['my data.txt'] });

  const branch = await turn('Aside', { conversation: 'd', from: { runId: first, step: 1 } });
  expect((await api.get(`/threads/${branch}`)).turns).toMatchObject([
    { task: 'One', step: 1 },
    { task: 'Aside' },
  ]);
  expect(await api.get(`/threads/${branch}/contents`)).toEqual({
    files: [
      { name: 'my data.txt', runId: first, cell: 0 },
      { name: 'a.txt', runId: first, cell: 1, size: 1 },
    ],
    variables: ['a (int)'],
    usage: (await api.get(`/runs/${branch}`)).usage,
  });
  const both = await api.post('/runs', {
    task: 'x',
    from: { runId: first, step: 1, before: true },
  });
  expect(both.body.error.message).toContain('not both');
});

test("another user's thread is not listed, found, read or renamed", async () => {
  const api = await serverWith([answering()], { authenticate: byName });
  const [ann, bob] = [api.as('ann'), api.as('bob')];
  const id = await ann.start({ task: 'Secret', conversation: 'c' });
  await ann.ended(id);

  for (const path of [
    `/threads/${id}`,
    `/threads/${id}/contents`,
    `/runs/${id}/attachments`,
    `/runs/${id}/phases/a`,
  ]) {
    expect((await bob.get(path)).error.code).toBe('run-not-found');
  }
  expect((await bob.call('PATCH', `/threads/${id}`, { title: 'Mine' })).status).toBe(404);
  expect(await bob.get('/threads?search=secret')).toEqual({ threads: [] });
  expect((await ann.call('PATCH', `/threads/${id}`, { title: ' ' })).status).toBe(400);
  expect((await ann.get('/threads?status=answered&kind=agent')).threads).toMatchObject([
    { id, title: 'Secret', last: { conversation: 'c' } },
  ]);
  expect([await ann.get('/me'), await api.get('/me')]).toEqual([
    { user: 'ann', admin: false },
    { admin: true },
  ]);
});

test('with wait=false, the events so far come at once, and take no stream', async () => {
  const held = heldReply(answering());
  const api = await serverWith([held.reply], { limits: { streams: 1 } });
  const runId = await api.start();
  await held.asked;
  const following = await api.request(`/runs/${runId}/events`);
  const soFar = await api.request(`/runs/${runId}/events?wait=false`);
  expect(eventsIn(await soFar.text())).toMatchObject([{ type: 'run-start' }]);
  held.release();
  await following.text();
});
