import { copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../../test/support/agents.js';
import { startModelServer } from '../../../test/support/model-server.js';
import { startScript } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { deciding, scratchStore, shopTools } from '../../../test/support/stores.js';
import { anyValue } from '../../../test/support/values.js';
import { createMemory, openStore, tool } from '../../index.js';
import { decodeEvent, encodeEvent } from '../stored-events.js';
import { Database } from './sqlite/database.js';
import { prepareFormat } from './sqlite/format.js';
import { MIGRATIONS } from './sqlite/migrations.js';
import { threadsQuery } from './threads.js';

const scripted = await scriptedAgents({});

/** A copy of a kept database. */
function fixture(version = MIGRATIONS.length): string {
  const path = join(scratchFolder(), 'runs.db');
  copyFileSync(`test/fixtures/store-${version}.db`, path);
  return path;
}

// These files are never written again. A new format adds its own.
describe.each(MIGRATIONS.map((_, index) => index + 1))('a store of format %i', (version) => {
  test('opens whole', async () => {
    const store = await scratchStore(fixture(version));
    expect((await store.listRuns()).map(({ runId, status }) => `${runId} ${status}`)).toEqual([
      'killed interrupted',
      'failed failed',
      'paused paused',
      'answered answered',
    ]);
    expect(await scripted([], { store }).agent.resume('answered')).toMatchObject({
      answer: [2n ** 70n, Number.NaN, new Uint8Array([0, 255]), 'é\0'],
      files: [{ name: 'out.bin', data: new Uint8Array([1, 2]) }],
    });
    expect((await store.memory.load('chat')).map(({ runId }) => runId)).toEqual([
      'answered',
      'paused',
    ]);
    expect((await store.getRun('failed'))?.error).toContain('the model is down');
  });

  test('resumes its paused team and its killed run', async () => {
    const store = await scratchStore(fixture(version));
    const { tools, made } = shopTools();
    const clerk = scripted([], { name: 'clerk', tools }).agent;
    const files = python(
      'final_answer([open(name, "rb").read().hex() for name in ("in.txt", "out.bin")])',
    );
    const { agent, told } = scripted([files], { tools: [...tools, clerk.asTool()], store });

    const paused = await agent.resume('paused');
    const { answer } = await agent.resume('paused', deciding(paused));
    // Format 1 has no variables.
    expect(answer).toEqual(version === 1 ? ['696e', '0102'] : [2, 'in', 12]);
    if (version === 1) expect(told(0)).toMatch(/clerk\(.*gave 12.*variables.*are lost.*"in.txt"/s);
    expect((await agent.resume('killed')).answer).toMatch(/^outcome unknown/);
    expect(made).toEqual(['pay 11']);
  });
});

describe('a file that cannot be used is refused, and left untouched', () => {
  const alter = (sql: string) => (path: string) => {
    const database = new DatabaseSync(path);
    database.exec(`${sql}; PRAGMA wal_checkpoint(TRUNCATE)`);
    database.close();
  };
  const rewrite = (change: (bytes: Buffer) => Buffer | string) => (path: string) =>
    writeFileSync(path, change(readFileSync(path)));

  test.each([
    ['a newer format', alter('PRAGMA user_version = 99'), /format 99.*Upgrade Codewright/],
    ["another program's", alter('PRAGMA application_id = 0'), /other program's database/],
    ['text', rewrite(() => 'name,amount\n'.repeat(20)), /is damaged/],
    ['half of one', rewrite((bytes) => bytes.subarray(0, bytes.length / 2)), /is damaged/],
    [
      'one with a page overwritten',
      rewrite((bytes) => bytes.fill(0x5a, 4096 * 4, 4096 * 5)),
      /is damaged/,
    ],
  ])('%s', async (_, spoil, message) => {
    const path = fixture();
    spoil(path);
    const before = readFileSync(path);
    await expect(openStore(path)).rejects.toMatchObject({
      code: 'store-failed',
      message: expect.stringMatching(message),
    });
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  test('a folder', async () => {
    await expect(openStore(scratchFolder())).rejects.toThrow(/must be a file/);
  });
});

test('a migration is applied once, and one that fails changes nothing', () => {
  const database = new Database(fixture());
  onTestFinished(() => database.close());
  const count = () =>
    database.all(z.object({ n: z.int() }), 'SELECT count(*) AS n FROM runs')[0]?.n;
  const next = 'DELETE FROM runs WHERE key = (SELECT max(key) FROM runs)';

  expect(() => prepareFormat(database, [...MIGRATIONS, `${next}; nonsense`])).toThrow();
  expect(count()).toBe(4);
  for (let round = 0; round < 2; round += 1) prepareFormat(database, [...MIGRATIONS, next]);
  expect(count()).toBe(3);
});

test('processes share a new file, and only one drives a run until it dies', async () => {
  const path = join(scratchFolder(), 'deep', 'runs.db');
  const hosts = ['a', 'b', 'c'].map((name) =>
    startScript(`
      const archive = (await api.openStore(${JSON.stringify(path)})).storage;
      for (let n = 0; n < 100; n += 1) {
        const writer = await archive.begin('${name}' + n, { task: 'Go.' });
        writer.commit({ sync: n % 2 === 0 });
        if (n > 0) await writer.release('answered');
      }
      console.log('ready');
      setInterval(() => archive, 1000);`),
  );
  await Promise.all(hosts.map((host) => host.shows('ready')));

  const store = await scratchStore(path);
  expect(await store.listRuns({ limit: 1000 })).toHaveLength(300);
  expect(statSync(path).mode & 0o077).toBe(0);
  expect((await store.getRun('a0'))?.status).toBe('running');
  await expect(store.deleteRun('a0')).rejects.toMatchObject({ code: 'run-busy' });

  hosts[0]?.child.kill('SIGKILL');
  await hosts[0]?.finished;
  expect((await store.getRun('a0'))?.status).toBe('interrupted');
  expect((await store.storage.takeOver('a0')).before.status).toBe('interrupted');
  await expect(store.storage.takeOver('b0')).rejects.toThrow(/under way/);
});

test('runs are paged, and a deleted one leaves nothing in the file', async () => {
  const store = await scratchStore(fixture());
  const [, second] = await store.listRuns({ limit: 2 });
  expect(await store.listRuns({ before: second?.runId })).toMatchObject([
    { runId: 'paused' },
    { runId: 'answered' },
  ]);

  expect(readFileSync('test/fixtures/store-1.db').includes('the model is down')).toBe(true);
  for (const id of ['failed', 'paused']) await store.deleteRun(id);
  expect(await store.memory.load('chat')).toHaveLength(1);
  await expect(store.getEvents('failed')).rejects.toMatchObject({ code: 'run-not-found' });
  await store.close();
  expect(readFileSync(store.path).includes('the model is down')).toBe(false);
  await expect(store.listRuns()).rejects.toMatchObject({ code: 'closed' });
});

test('API keys never reach it, and a resumed run still has them', async () => {
  vi.stubEnv('WEATHER_API_KEY', 'weather-key-123');
  onTestFinished(() => void vi.unstubAllEnvs());
  const code = '[key] = leak()\nprint(key)\nother = "sk-stand-in-key"';
  const server = await startModelServer([
    python(code),
    python('pay(len(key + other))\nfinal_answer(key)'),
  ]);
  onTestFinished(server.close);
  const leak = tool({ name: 'leak', description: '', execute: () => ({ 'weather-key-123': 1 }) });
  const store = await scratchStore();
  const options = { model: server.model, tools: [leak, shopTools().pay], store };
  const { agent } = scripted([], options);

  const paused = await scripted([], options).agent.run(`Use ${server.model.apiKey}.`, {
    conversation: 'c',
  });
  expect((await agent.resume(paused.runId, deciding(paused))).answer).toBe('weather-key-123');
  const deltas = (await store.getEvents(paused.runId)).filter(({ type }) => type === 'text-delta');
  expect(deltas.map(({ text }) => text).join('')).not.toContain('stand-in-key');

  await store.close();
  const folder = dirname(store.path);
  const files = readdirSync(folder).filter((name) => statSync(join(folder, name)).isFile());
  const written = files.map((name) => readFileSync(join(folder, name), 'latin1')).join();
  expect(written).toContain('[API key ');
  expect(written).not.toMatch(/stand-in-key|weather-/);
});

test('any value in an event comes back the same, and what is no data is left out', () => {
  const head = {
    type: 'tool-result',
    runId: 'r',
    seq: 1,
    time: 0,
    id: '',
    tool: '',
    durationMs: 0,
  };
  const property = fc.property(anyValue, (output) => {
    expect(decodeEvent(encodeEvent({ ...head, output }))).toEqual({ ...head, output });
  });
  fc.assert(property, { seed: 7 });
  expect(decodeEvent(encodeEvent({ ...head, output: { n: 1, call() {} } }))).toMatchObject({
    output: { n: 1, call: '<not data>' },
  });
  expect(decodeEvent(encodeEvent({ ...head, output: undefined }))).toEqual(head);
  expect(() => decodeEvent(encodeEvent({ ...head, type: 'cell-end' }))).toThrow();
});

test.each(['in-memory', 'SQLite'])(
  'the %s memory keeps turns in order, and replaces in place',
  async (form) => {
    const memory = form === 'SQLite' ? (await scratchStore(':memory:')).memory : createMemory();
    const turn = (runId: string, text: string) => ({
      runId,
      entries: [{ kind: 'task' as const, text }],
    });
    for (const each of [turn('z', 'old'), turn('a', 'a\0\ud800'), turn('z', 'new')])
      await memory.save('c', each);
    await memory.save('other', turn('o', ''));
    await memory.clear('other');
    expect([await memory.load('c'), await memory.load('other')]).toEqual([
      [turn('z', 'new'), turn('a', 'a\0\ud800')],
      [],
    ]);
  },
);

test("a user's threads find their turns by conversation, and not among all that user's runs", () => {
  const database = new Database(fixture());
  onTestFinished(() => database.close());
  const dialect = { table: 'runs', mark: '?', status: 'status', mentions: () => '1' };
  const { sql, values } = threadsQuery({ limit: 50, user: 'ada', search: 'word' }, dialect);

  const plan = database.all(
    z.object({ detail: z.string() }),
    `EXPLAIN QUERY PLAN ${sql}`,
    ...values,
  );
  const ofTurns = plan.map(({ detail }) => detail).filter((detail) => / turn\b/.test(detail));
  expect(ofTurns).toContainEqual(expect.stringContaining('runs_by_conversation'));
  expect(ofTurns.filter((detail) => /runs_by_owner|^SCAN/.test(detail))).toEqual([]);
});

test('paused threads are found without a look at every run', () => {
  const database = new Database(fixture(5));
  onTestFinished(() => database.close());
  prepareFormat(database);
  const dialect = { table: 'runs', mark: '?', status: 'trim(status)', mentions: () => '1' };
  const { sql, values } = threadsQuery({ limit: 50, statuses: ['paused'] }, dialect);

  const plan = database.all(
    z.object({ detail: z.string() }),
    `EXPLAIN QUERY PLAN ${sql}`,
    ...values,
  );
  expect(plan[0]?.detail).toContain('runs_by_status');
});
