/** What every store must do. `place` is SQLite's in one project, and PostgreSQL's in another. */
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { tool, type WorkflowEvent } from '../../src/index.js';
import { putChunk } from '../../src/kernel/state/chunks.js';
import { python, scriptedAgents } from '../support/agents.js';
import { gate } from '../support/gate.js';
import { heldReply } from '../support/servers.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';
import { anyValue } from '../support/values.js';

const scripted = await scriptedAgents({});
const chat = { conversation: 'chat' };
const answering = (value: string, code = '') => python(`${code}\nfinal_answer(${value})`);

/** The same store, as two processes have it. */
async function twoProcesses(options = {}) {
  const one = await scratchStore(undefined, options);
  return [one, await scratchStore(one.path, options)] as const;
}

test('any value, record, name and file comes back the same, in another process', async () => {
  const [{ storage }, other] = await twoProcesses();
  const text = fc.string({ unit: 'binary' });
  const bytes = fc.tuple(fc.uint8Array(), fc.constantFrom(1, 30_000)).map(([some, times]) => {
    return new Uint8Array(Buffer.concat(Array(times).fill(some)));
  });
  let count = 0;

  const property = fc.asyncProperty(anyValue, text, bytes, async (output, words, data) => {
    const runId = `run ${++count} é'"`;
    const writer = await storage.begin(runId, { task: `${words}\0` });
    const call = { type: 'tool-result', id: 'c', tool: 't', output, durationMs: 1 } as const;
    writer.addEvent({ ...call, runId, seq: 1, time: 0 });
    writer.addRecord(runId, 'a "name"', [words, '\0']);
    writer.addFiles(runId, 1, [{ name: 'é f.bin', data }]);
    writer.commit();
    await writer.release('failed', `${words}\0`);

    const reader = await other.storage.read(runId);
    expect(await other.getRun(runId)).toMatchObject({ task: `${words}\0`, error: `${words}\0` });
    expect(await reader.events()).toEqual([{ ...call, runId, seq: 1, time: 0 }]);
    expect(reader.records(runId, 'a "name"')).toEqual([[words, '\0']]);
    const file = await reader.file('é f.bin', { part: runId });
    expect(file && Buffer.compare(file.data, data)).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
  expect(await other.storage.find('\0')).toBeUndefined();
});

test('runs are listed by page, conversation and user, and an id is used once', async () => {
  const [{ storage }, other] = await twoProcesses();
  for (const [id, user] of Object.entries({ a: 'ann', b: 'bob', c: 'ann', d: undefined })) {
    const writer = await storage.begin(id, { task: id, user, conversation: user && 'chat' });
    writer.addRecord(id, 'n', 1);
    writer.commit();
    await writer.release(id === 'b' ? 'paused' : 'answered');
  }
  await (await storage.begin('never', { task: '', ...chat })).release('failed');

  const ids = async (filter: object) =>
    (await other.storage.list({ limit: 9, ...filter })).map(({ runId }) => runId).join('');
  expect(await ids({})).toBe('dcba');
  expect(await ids({ limit: 2, before: 'd' })).toBe('cb');
  expect([await ids({ user: 'ann' }), await ids(chat), await ids({ isPaused: true })]).toEqual([
    'ca',
    'cba',
    'b',
  ]);
  expect(await other.storage.line()).toEqual([]);
  await expect(other.storage.begin('a', { task: '' })).rejects.toMatchObject({
    code: 'run-exists',
  });
  await expect(other.storage.read('z')).rejects.toMatchObject({ code: 'run-not-found' });
});

test('threads are listed, searched, filtered and given titles', async () => {
  const [one, { storage }] = await twoProcesses();
  const runs = {
    a: { task: 'Straße \0 "Été" 100%', conversation: 'one', user: 'ann' },
    b: { task: 'digest {"workflow":1}', workflow: 'digest' },
    c: { task: 'More \\u0000', conversation: 'one', user: 'ann' },
    d: { task: '"workflow": lone', user: 'bob' },
    e: { task: 'Help', conversation: 'one' },
  };
  for (const [id, heading] of Object.entries(runs)) {
    const writer = await one.storage.begin(id, heading);
    writer.addRecord(id, 'n', 1);
    writer.commit();
    await writer.release(id === 'd' ? 'queued' : 'answered');
  }
  const found = async (filter: object) =>
    (await storage.threads({ limit: 9, ...filter }))
      .map(({ first, last }) => first.runId + last.runId)
      .join();

  expect([await found({}), await found({ limit: 1 }), await found({ user: 'ann' })]).toEqual([
    'ae,dd,bb',
    'ae',
    'ac',
  ]);
  expect([await found({ kind: 'workflow' }), await found({ kind: 'agent' })]).toEqual([
    'bb',
    'ae,dd',
  ]);
  const searches = {
    ' straße  MORE ': 'ae',
    '"éTÉ"': 'ae',
    '.*': '',
    '%': 'ae',
    _: '',
    task: '',
    'lone more': '',
    '\0': 'ae',
  };
  for (const [search, ids] of Object.entries(searches))
    expect(await found({ search }), search).toBe(ids);

  await storage.setTitle('c', 'Budget');
  expect([await found({ search: 'budg' }), (await one.getRun('a'))?.title]).toEqual([
    'ae',
    'Budget',
  ]);
  expect(await found({ statuses: ['queued', 'paused'] })).toBe('dd');
  await one.close();
  expect([
    await found({ statuses: ['queued'] }),
    await found({ statuses: ['interrupted'] }),
  ]).toEqual(['', 'dd']);
});

test('a queued run stays with its process and keeps its place, until that process goes', async () => {
  const [one, other] = await twoProcesses();
  for (const id of ['a', 'b']) {
    const writer = await one.storage.begin(id, { task: '', ...chat });
    writer.addRecord(id, 'n', 1);
    writer.commit();
    await writer.release('queued');
  }
  await expect(other.storage.takeOver('a')).rejects.toMatchObject({ code: 'run-busy' });
  await expect(other.deleteRun('a')).rejects.toMatchObject({ code: 'run-busy' });

  await other.storage.askToStop('a');
  const { writer, before } = await one.storage.takeOver('a');
  expect([before.status, writer.signal?.aborted]).toEqual(['queued', true]);
  expect((await other.storage.line('chat')).map(({ runId }) => runId)).toEqual(['a', 'b']);

  await one.close();
  expect((await other.listRuns()).map(({ status }) => status)).toEqual([
    'interrupted',
    'interrupted',
  ]);
  expect(await other.storage.line()).toEqual([]);
  expect((await other.storage.takeOver('a')).writer.signal?.aborted).toBe(false);
});

test("a user's tokens are counted by time, and stay counted when their run is deleted", async () => {
  const [{ storage }, other] = await twoProcesses();
  const writer = await storage.begin('r', { task: '', user: 'ann' });
  for (const count of [60, 40]) writer.addTokens?.(count);
  writer.commit();
  await writer.release('answered');
  await other.deleteRun('r');

  const used = (user: string, ms: number) =>
    other.storage.tokensUsed(user, new Date(Date.now() + ms));
  expect([await used('ann', -1e6), await used('ann', 1e6), await used('bob', -1e6)]).toEqual([
    100, 0, 0,
  ]);
});

describe('two processes', () => {
  test("take a conversation's turns one at a time, each with the variables of the last", async () => {
    const stores = await twoProcesses();
    let [active, most] = [0, 0];
    const execute = async () => {
      most = Math.max(most, ++active);
      await new Promise((resolve) => setTimeout(resolve, 30));
      active -= 1;
    };
    const tools = [tool({ name: 'work', description: '', execute })];
    const count = answering('n', 'work()\nn = globals().get("n", 0) + 1');
    const agents = stores.map((store) => scripted(Array(3).fill(count), { store, tools }).agent);

    const results = await Promise.all(
      [...agents, ...agents, ...agents].map((each) => each.run('Count.', chat)),
    );
    expect([most, results.map(({ answer }) => answer).sort()]).toEqual([1, [1, 2, 3, 4, 5, 6]]);
    expect(await stores[0].memory.load('chat')).toHaveLength(6);
  });

  test("follow and cancel each other's runs", async () => {
    const [one, other] = await twoProcesses();
    const held = heldReply('');
    const running = scripted([python('print(1)'), held.reply], { store: one }).agent.run('Go.', {
      runId: 'r',
    });
    const failure = running.catch((error) => error);
    await held.asked;

    const [followed, sawCell] = [[] as WorkflowEvent[], gate()];
    const following = (async () => {
      for await (const event of other.follow('r')) {
        followed.push(event);
        if (event.type === 'cell-end') sawCell.open();
      }
    })();
    await Promise.race([sawCell.opened, following]);
    expect((await other.cancelRun('r')).status).toBe('interrupted');
    await following;
    expect(await failure).toMatchObject({ name: 'AbortError', message: 'the run was cancelled' });
    expect(followed).toEqual(await one.getEvents('r'));
    expect((await scripted([answering('2')], { store: other }).agent.resume('r')).answer).toBe(2);
  });

  test('share a large state and a paused cell', async () => {
    const [one, other] = await twoProcesses();
    const { tools, made } = shopTools();
    const fill = 'import os, zlib\ndata = os.urandom(12 << 20)\nsum_ = zlib.crc32(data)';
    const replies = [python(fill), answering('[quote(1), pay(2), zlib.crc32(data) == sum_]')];
    const paused = await scripted(replies, { store: one, tools }).agent.run('Go.');
    const resumed = await scripted([], { store: other, tools }).agent.resume(
      paused.runId,
      deciding(paused),
    );
    expect([resumed.answer, made]).toEqual([
      [2, 3, true],
      ['quote 1', 'pay 2'],
    ]);
  });
});

test('a state comes back whole from a store that answers out of order', async () => {
  const [one, other] = await twoProcesses();
  const fill = 'import os, zlib\ndata = os.urandom(6 << 20)\nsum_ = zlib.crc32(data)';
  await scripted([answering('1', fill)], { store: one }).agent.run('Go.', chat);

  const begin = other.storage.begin.bind(other.storage);
  let delayMs = 60;
  other.storage.begin = async (...given) => {
    const writer = await begin(...given);
    const chunks = writer.chunksFor(given[0]);
    const get = async (hash: string) => sleep(Math.max(0, delayMs--), await chunks.get(hash));
    return Object.assign(writer, { chunksFor: () => ({ ...chunks, get }) });
  };
  const { agent } = scripted([answering('zlib.crc32(data) == sum_')], { store: other });
  expect((await agent.run('Check.', chat)).answer).toBe(true);
});

describe('erasing', () => {
  async function threeTurns() {
    const store = await scratchStore();
    const look = answering(
      '[[name for name in "abc" if name in globals()], sorted(__import__("os").listdir())]',
    );
    const turns = [...'abc'].map((name) =>
      answering('1', `${name} = 1\nopen("${name}", "w").close()`),
    );
    const { agent } = scripted([...turns, look], { store });
    for (const runId of 'abc') await agent.run('Go.', { ...chat, runId });
    return { store, look: async () => (await agent.run('Look.', chat)).answer };
  }

  test('the latest turn takes a conversation back, and an earlier one keeps later work', async () => {
    const { store, look } = await threeTurns();
    await store.storage.delete(['c', 'a']);
    expect((await store.storage.read('b')).follows()).toBeUndefined();
    expect(await look()).toEqual([[...'ab'], [...'ab']]);
  });

  test('is all or nothing', async () => {
    const { store } = await threeTurns();
    await expect(store.storage.delete(['a', 'z'])).rejects.toMatchObject({ code: 'run-not-found' });
    expect(await store.listRuns()).toHaveLength(3);
  });

  test('a conversation takes its runs, and by age only whole conversations go', async () => {
    const { store, look } = await threeTurns();
    const between = (await store.getRun('c'))?.updatedAt;
    expect((await store.prune({ before: between })).runs).toBe(0);
    await store.memory.clear('chat');
    expect([await store.listRuns(), await look()]).toEqual([[], [[], []]]);
    expect((await store.prune({ before: new Date(Date.now() + 1000) })).runs).toBe(1);
  });

  test("of earlier states keeps a conversation's last", async () => {
    const { store, look } = await threeTurns();
    await store.prune({ rewindMb: 0 });
    const rewinding = scripted([], { store }).agent.run('Go.', { from: { runId: 'a' } });
    await expect(rewinding).rejects.toMatchObject({ code: 'state-gone' });
    const states = (await store.storage.read('c')).states('c');
    expect(states.map(({ cell }) => cell)).toEqual([1]);
    expect(await look()).toEqual([[...'abc'], [...'abc']]);
  });

  test('a run frees the chunks that no other has, and only those', async () => {
    const { storage } = await scratchStore();
    const hashes: Record<string, string> = {};
    for (const id of ['a', 'b']) {
      const writer = await storage.begin(id, { task: '' });
      const put = (text: string) =>
        (hashes[text] = putChunk(writer.chunksFor(id), Buffer.from(text), true));
      writer.addState(id, { kind: 'cell', cell: 1 }, [put(id), put('both')]);
      writer.commit();
      await writer.release('failed');
    }
    await storage.delete(['a']);
    const chunks = (await storage.takeOver('b')).writer.chunksFor('b');
    const get = async (text: string) =>
      Buffer.from(await chunks.get(hashes[text] ?? '')).toString();
    expect([await get('b'), await get('both')]).toEqual(['b', 'both']);
    await expect(get('a')).rejects.toMatchObject({ code: 'state-damaged' });
  });
});
