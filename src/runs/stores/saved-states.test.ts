/** What a store keeps of kernels' states: how much, for how long, and what is left after a delete. */
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { copyFileSync, readdirSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../../test/support/agents.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { deciding, scratchStore, shopTools } from '../../../test/support/stores.js';
import { openStore, tool } from '../../index.js';
import { ChunkTable } from './sqlite/chunk-table.js';
import { Database } from './sqlite/database.js';
import { prepareFormat } from './sqlite/format.js';

const scripted = await scriptedAgents({});
const chat = { conversation: 'c' };
const answering = (code: string, value = '0') => python(`${code}\nfinal_answer(${value})`);

function query(path: string, sql: string): number {
  const database = new DatabaseSync(path);
  const [value] = Object.values(database.prepare(sql).get() ?? {});
  database.close();
  return Number(value);
}

const chunkBytes = (path: string) =>
  query(path, 'SELECT coalesce(sum(length(data)), 0) FROM chunks');

/** Whether the store or its log has this text, while the store is open. */
function holds(path: string, text: string): boolean {
  // By another process: closing a file here would drop SQLite's locks on it.
  return spawnSync('grep', ['-qsaF', text, path, `${path}-wal`]).status === 0;
}

describe('cost follows the work', () => {
  test('appends, and steps beside large variables and an upload, store nothing twice', async () => {
    const store = await scratchStore();
    const make =
      'import os\nsmall = []\nrows = [{"key": os.urandom(8).hex()} for _ in range(50_000)]\nblob = os.urandom(2 << 20)';
    const append = python('open("in", "ab").write(b"x")\nsmall.append(str(len(small)))');
    const { agent } = scripted([answering(make), ...Array(20).fill(append), answering('')], {
      store,
      maxSteps: 21,
    });
    await agent.run('One.', { ...chat, files: [{ name: 'in', data: randomBytes(3_100_000) }] });
    const before = chunkBytes(store.path);
    expect(before).toBeLessThan(7_000_000);

    await agent.run('Two.', chat);
    expect(chunkBytes(store.path) - before).toBeLessThan(400_000);
  });

  test('a late step writes as much as an early one', async () => {
    const store = await scratchStore();
    const sql = `SELECT (SELECT sum(length(data)) FROM chunks) + (SELECT sum(length(body)) FROM records)
                 + (SELECT sum(length(body)) FROM events)`;
    const sizes: number[] = [];
    const weigh = tool({
      name: 'weigh',
      description: '',
      execute: () => void sizes.push(query(store.path, sql)),
    });
    const cells = Array.from({ length: 121 }, (_, n) =>
      python(`n = ${n + 1000}\n${n % 10 ? 'print(n)' : 'weigh()'}`),
    );
    await scripted(cells, { store, tools: [weigh], maxSteps: cells.length }).agent.run('Go.');
    const growth = (index: number) => (sizes[index + 1] ?? 0) - (sizes[index] ?? 0);
    expect(growth(11) / growth(1)).toBeCloseTo(1, 1);
  });
});

test('any file comes back from its chunks, and they go with the last that holds them', () => {
  const database = new Database(':memory:');
  prepareFormat(database);
  const chunks = new ChunkTable(database);
  const sizes = fc.oneof(fc.nat(300_000), fc.constantFrom(0, 8192, 131_072, 40_000_000));
  for (const size of fc.sample(sizes, { seed: 3, numRuns: 12 })) {
    const data = size % 2 ? randomBytes(size) : Buffer.alloc(size);
    const root = chunks.putFile(data);
    for (const part of 'ab') database.run("INSERT INTO loose VALUES ('', '', ?, ?)", part, root);
    database.run("DELETE FROM loose WHERE part = 'a'");
    expect(data.equals(chunks.readFile(root))).toBe(true);
    database.run('DELETE FROM loose');
    expect(
      database.all(z.unknown(), 'SELECT key FROM chunks UNION SELECT child FROM links'),
    ).toEqual([]);
  }
  database.close();
});

test("earlier states stay within the budget, and a conversation's or a paused run's last stays always", async () => {
  const path = join(scratchFolder(), 'runs.db');
  const store = await openStore(path, { rewindMb: 3 });
  onTestFinished(() => store.close());
  const { tools } = shopTools();
  const fill = 'import os\nblob = os.urandom(1 << 20)\nn = globals().get("n", 0) + 1';
  const cells = [
    python(fill),
    answering('pay(1)', 'n'),
    answering(fill),
    ...Array(12).fill(answering(fill)),
  ];
  const first = scripted(cells, { store, tools }).agent;
  const paused = await first.run('Pause.');
  await first.run('Quiet.', { conversation: 'quiet' });
  for (let turn = 1; turn <= 12; turn += 1)
    await first.run('Fill.', { ...chat, runId: `t${turn}` });
  expect(chunkBytes(path)).toBeLessThan((3 + 3.2) * 2 ** 20);

  const { agent } = scripted(Array(3).fill(answering('', 'n')), { store, tools });
  await expect(agent.run('Back.', { from: { runId: 't2' } })).rejects.toMatchObject({
    code: 'state-gone',
    message: expect.stringContaining('no longer kept'),
  });
  expect((await agent.run('Back.', { from: { runId: 't11' } })).answer).toBe(11);

  const size = statSync(path).size + statSync(`${path}-wal`).size;
  expect(await store.prune({ rewindMb: 0 })).toMatchObject({ runs: 0 });
  expect(statSync(path).size).toBeLessThan(Math.min(size, 4 * 2 ** 20));
  expect((await agent.run('On.', chat)).answer).toBe(12);
  expect((await agent.run('On.', { conversation: 'quiet' })).answer).toBe(1);
  expect((await agent.resume(paused.runId, deciding(paused))).answer).toBe(1);
});

test('pruning by age takes whole conversations, and no paused run', async () => {
  const store = await scratchStore();
  const { agent } = scripted(
    [answering(''), answering(''), answering(''), python('pay(1)'), answering('')],
    {
      store,
      tools: shopTools().tools,
    },
  );
  await agent.run('Old.', { runId: 'alone' });
  await agent.run('Old.', { runId: 'over', conversation: 'over' });
  await agent.run('Old.', { runId: 'begun', ...chat });
  await agent.run('Old.', { runId: 'paused' });
  await sleep(5);
  const before = new Date();
  await agent.run('New.', { runId: 'goes on', ...chat });

  expect(await store.prune({ before })).toMatchObject({ runs: 2 });
  expect((await store.listRuns()).map(({ runId }) => runId)).toEqual([
    'goes on',
    'paused',
    'begun',
  ]);
});

describe('deleting', () => {
  async function threeTurns() {
    const store = await scratchStore();
    const turn = (word: string) =>
      answering(
        `${word[0]} = "${word} " + "value"\nopen("${word[0]}.txt", "w").write("${word} " + "file")`,
      );
    const look = answering(
      'import os',
      '[[name for name in "amz" if name in globals()], sorted(os.listdir())]',
    );
    const made = scripted([turn('aardvark'), turn('mongoose'), turn('zebra'), look], { store });
    for (const word of ['aardvark', 'mongoose', 'zebra']) {
      await made.agent.run(`Find the ${word}.`, { ...chat, runId: word[0] });
    }
    return { ...made, store };
  }

  test('the latest turn erases it, and takes the conversation back to before it', async () => {
    const { store, agent, model } = await threeTurns();
    expect(
      ['the zebra', 'zebra value', 'zebra file'].map((text) => holds(store.path, text)),
    ).toEqual([true, true, true]);
    await store.deleteRun('z');
    expect(holds(store.path, 'zebra')).toBe(false);
    expect((await agent.run('Look.', chat)).answer).toEqual([
      ['a', 'm'],
      ['a.txt', 'm.txt'],
    ]);
    expect(JSON.stringify(model.requests[3])).not.toContain('zebra');
  });

  test("an earlier turn erases what it said, and keeps later turns' work", async () => {
    const { store, model } = await threeTurns();
    await store.deleteRun('m');
    expect([holds(store.path, 'the mongoose'), holds(store.path, '"mongoose " +')]).toEqual([
      false,
      false,
    ]);
    const { agent } = scripted([answering('', '[z, m]')], { store });
    expect((await agent.run('Look.', chat)).answer).toEqual(['zebra value', 'mongoose value']);
    expect(model.requests).toHaveLength(3);
  });

  test('a conversation erases all of it', async () => {
    const { store } = await threeTurns();
    await store.memory.clear('c');
    expect([await store.listRuns(), await store.memory.load('c'), chunkBytes(store.path)]).toEqual([
      [],
      [],
      0,
    ]);
    expect(['aardvark', 'mongoose', 'zebra'].filter((word) => holds(store.path, word))).toEqual([]);
  });

  test('a turn of format 1 erases it from the turn after it', async () => {
    const path = join(scratchFolder(), 'runs.db');
    copyFileSync('test/fixtures/store-1.db', path);
    await (await scratchStore(path)).deleteRun('answered');
    expect(holds(path, 'Give some values')).toBe(false);
  });
});

test('a large first state is kept while that of the upload still waits to be written', async () => {
  const store = await scratchStore();
  const make = answering('import os\nblob = os.urandom(9_000_000)');
  await scripted([make], { store }).agent.run('One.', {
    ...chat,
    files: [{ name: 'u', data: '1' }],
  });
  const { agent, told } = scripted([answering('', 'len(blob)')], { store });
  expect((await agent.run('Two.', chat)).answer).toBe(9_000_000);
  expect(told(0)).toMatch(/still there\. Modules were imported afresh/);
});

test('a large state loads while the model thinks, and what it lacks is still named', async () => {
  const store = await scratchStore();
  const make = `blob = __import__("os").urandom(20 << 20)
rows = (n for n in [1])
class Fussy:
    def __reduce__(self): return int, ("no",)
fussy = Fussy()`;
  await scripted([answering(make)], { store }).agent.run('One.', chat);

  const read = vi.spyOn(ChunkTable.prototype, 'get');
  onTestFinished(() => read.mockRestore());
  let readsAtFirstCall = 0;
  const first = () => {
    readsAtFirstCall = read.mock.calls.length;
    return python('print(len(blob))');
  };
  const { agent, told } = scripted([first, answering('')], { store });
  await agent.run('Two.', chat);

  expect(read.mock.calls.length - readsAtFirstCall).toBeGreaterThanOrEqual(160);
  expect(told(0)).toMatch(/still there.*\n- rows: /);
  expect(told(1)).toMatch(/20971520.*- fussy: invalid literal/s);
});

test.each([0, 20])(
  'a damaged state of %i MB is reported once, and costs only its variables',
  async (mb) => {
    const store = await scratchStore();
    const make = answering(
      `text = "sound " * 9\nblob = __import__("os").urandom(${mb} << 20)\nopen("f", "w").write("kept")`,
    );
    const first = scripted([make, answering('n = 1')], { store }).agent;
    await first.run('One.', chat);
    await first.run('Other.', { conversation: 'other' });
    const database = new DatabaseSync(store.path);
    database.exec(
      "UPDATE chunks SET data = zeroblob(size) WHERE instr(data, CAST('sound sound' AS BLOB))",
    );
    database.close();

    await expect(
      scripted([answering('')], { store }).agent.run('Two.', chat),
    ).rejects.toMatchObject({
      code: 'state-damaged',
      message: expect.stringContaining('Try again'),
    });
    const { agent, told } = scripted([answering('', 'open("f").read()'), answering('', 'n')], {
      store,
    });
    expect((await agent.run('Two.', chat)).answer).toBe('kept');
    expect(told(0)).toMatch(/are lost\. These files are still there: "f"/);
    expect((await agent.run('Other.', { conversation: 'other' })).answer).toBe(1);
  },
);

test('a state that is too large for the sandbox is refused, and is there for a larger one', async () => {
  const store = await scratchStore();
  await scripted([answering('open("f", "wb").write(bytes(3 << 20))\nn = 1')], { store }).agent.run(
    'One.',
    chat,
  );
  const small = scripted([], { store, sandbox: { limits: { diskMb: 1 } } }).agent;
  await expect(small.run('Two.', chat)).rejects.toThrow(/need more than limits.diskMb/);
  expect((await scripted([answering('', 'n')], { store }).agent.run('Two.', chat)).answer).toBe(1);
});

test('a run that met a full disk is resumed once there is room, and repeats no call', async () => {
  const store = await scratchStore();
  const exec = vi.spyOn(Database.prototype, 'exec');
  onTestFinished(() => exec.mockRestore());
  // SQLite then fails as it does on a full disk.
  const limit = (pages: number) =>
    (exec.mock.contexts.at(-1) as Database).exec(`PRAGMA max_page_count = ${pages}`);
  const execute = vi.fn(() => {
    limit(1);
    return 'x'.repeat(1_000_000);
  });
  const tools = [tool({ name: 'fetch', description: '', execute })];
  const { agent } = scripted([python('n = 1'), answering('', 'n + len(fetch())')], {
    store,
    tools,
  });

  await expect(agent.run('Go.', { ...chat, runId: 'r' })).rejects.toThrow(/full.*disk with room/);
  expect((await store.getRun('r'))?.status).toBe('failed');
  limit(1_000_000);
  expect((await agent.resume('r')).answer).toBe(1_000_001);
  expect(execute).toHaveBeenCalledOnce();
});

test('an agent with no store leaves no file, even while it lives', async () => {
  const folder = scratchFolder();
  vi.stubEnv('TMPDIR', folder);
  const { agent } = scripted([answering('import os\nblob = os.urandom(9 << 20)')]);
  await agent.run('One.', chat);
  expect([tmpdir(), readdirSync(folder)]).toEqual([folder, []]);
});
