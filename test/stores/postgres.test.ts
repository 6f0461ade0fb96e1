/** What only a store on another machine has to withstand, and copying one there. */
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { resumeCommand } from '../../src/cli/runs/follow.js';
import { openStore, tool } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { gate } from '../support/gate.js';
import { command } from '../support/in-process.js';
import { query, scratchDatabase, wireTo } from '../support/postgres.js';
import { hasPostgres } from '../support/postgres-setting.js';
import { startScript } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { scratchStore, shopTools } from '../support/stores.js';

const scripted = await scriptedAgents({});

describe.runIf(hasPostgres)('PostgreSQL', () => {
  test('replicas that start together make one schema, and a newer one is refused', async () => {
    const url = await scratchDatabase();
    await Promise.all([1, 2, 3].map(() => scratchStore(url)));
    await query(url, 'UPDATE codewright.format SET version = 99');
    await expect(openStore(url)).rejects.toThrow(/has format 99.*Upgrade Codewright/);
  });

  test('a database of format 2 is upgraded, with its runs', async () => {
    const url = await scratchDatabase();
    const { runId } = await scripted([python('final_answer(1)')], {
      store: await scratchStore(url),
    }).agent.run('Hi.');
    await query(url, 'DROP INDEX codewright.runs_status_key_idx');
    await query(url, 'UPDATE codewright.format SET version = 2');

    expect(await (await scratchStore(url)).listRuns()).toMatchObject([
      { runId, status: 'answered' },
    ]);
    const indexes = "SELECT FROM pg_indexes WHERE indexname = 'runs_status_key_idx'";
    expect(await query(url, indexes)).toHaveLength(1);
  });

  test('a database that cannot be used is refused at once, by cause and with no password', async () => {
    const url = Object.assign(new URL(await scratchDatabase()), { password: 'not-this-one' }).href;
    const error = await openStore(url).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'store-failed',
      message: expect.stringContaining('password authentication'),
    });
    expect(error.message).not.toContain('not-this-one');
    await expect(openStore('mysql://localhost/runs')).rejects.toThrow(/cannot be at mysql:/);
  });

  test('a run outlasts an outage, and makes no call during it', async () => {
    const wire = await wireTo(await scratchDatabase());
    const { quote, made } = shopTools();
    const needsApproval = () => {
      wire.cut();
      setTimeout(() => {
        made.push('back');
        wire.isCut = false;
      }, 300);
      return false;
    };
    const store = await scratchStore(wire.url);
    const { agent } = scripted([python('final_answer(quote(1))')], {
      store,
      tools: [{ ...quote, needsApproval }],
    });
    expect([(await agent.run('Go.')).answer, made]).toEqual([2, ['back', 'quote 1']]);
  });

  test.for(['run-start', 'tool-call', 'run-end'])(
    'the commit of %s, whose reply is lost, is made once',
    async (type) => {
      const wire = await wireTo(await scratchDatabase());
      const [store, { tools, made }] = [await scratchStore(wire.url), shopTools()];
      wire.losesReplyAfter = new RegExp(type);
      await scripted([python('final_answer(quote(1))')], { store, tools }).agent.run('Go.', {
        runId: 'r',
      });
      const events = await store.getEvents('r');
      expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => index + 1));
      expect([wire.losesReplyAfter, made, (await store.getRun('r'))?.status]).toEqual([
        undefined,
        ['quote 1'],
        'answered',
      ]);
    },
  );

  test('a process that has lost its claim starts no call, and writes nothing more', async () => {
    const url = await scratchDatabase();
    const wire = await wireTo(url);
    const [cutOff, other] = [
      await scratchStore(wire.url, { leaseMs: 2000 }),
      await scratchStore(url, { leaseMs: 2000 }),
    ];
    const [{ quote, made }, isCut, mayGoOn] = [shopTools(), gate(), gate()];
    async function needsApproval() {
      await cutOff.getRun('r');
      wire.cut();
      isCut.open();
      await mayGoOn.opened;
      return false;
    }
    const cell = python('final_answer(quote(1))');
    const first = scripted([cell, python('final_answer(7)')], {
      store: cutOff,
      tools: [{ ...quote, needsApproval }],
    }).agent;
    const failure = first.run('Go.', { runId: 'r', conversation: 'chat' }).catch((error) => error);

    await isCut.opened;
    await expect.poll(async () => (await other.getRun('r'))?.status).toBe('interrupted');
    expect(
      (await scripted([cell], { store: other, tools: [quote] }).agent.resume('r')).answer,
    ).toBe(2);
    const before = [await other.getEvents('r'), await other.memory.load('chat')];
    mayGoOn.open();
    wire.isCut = false;

    expect(await failure).toMatchObject({ code: 'run-lost' });
    expect(made).toEqual(['quote 1']);
    expect([await other.getEvents('r'), await other.memory.load('chat')]).toEqual(before);
    expect((await first.run('Again.')).answer).toBe(7);
  });

  test('nor does one that hears of its commit only after it has lost its claim', async () => {
    const url = await scratchDatabase();
    const wire = await wireTo(url);
    const [slow, other] = [
      await scratchStore(wire.url, { leaseMs: 2000 }),
      await scratchStore(url, { leaseMs: 2000 }),
    ];
    const { tools, made } = shopTools();
    wire.stallsAfter = /tool-call/;
    const failure = scripted([python('quote(1)')], { store: slow, tools })
      .agent.run('Go.', { runId: 'r' })
      .catch((error) => error);

    await expect.poll(async () => (await other.getRun('r'))?.status).toBe('interrupted');
    const held = wire.held ?? [];
    wire.held = undefined;
    for (const write of held) write();
    expect([(await failure).code, made]).toEqual(['run-lost', []]);
  });

  test('a process that has given up on an outage holds nothing afterwards', async () => {
    const url = await scratchDatabase();
    const wire = await wireTo(url);
    const { storage } = await scratchStore(wire.url, { outageMs: 0 });
    const writer = await storage.begin('r', { task: '', conversation: 'chat' });
    writer.addRecord('r', 'n', 1);
    writer.commit();
    await writer.release('queued');
    wire.cut();
    await expect(storage.takeOver('r')).rejects.toMatchObject({ code: 'store-failed' });
    wire.isCut = false;
    await expect.poll(() => storage.line()).toEqual([]);
    expect((await storage.takeOver('r')).before.status).toBe('interrupted');
  });

  test('the command keeps a password out of its hints, and takes no quoted URL for a file', async () => {
    const store = 'postgres://ann:se:c@ret@/runs?password=secret&host=/run';
    expect(resumeCommand('r', { store })).toBe(
      "codewright resume r --store 'postgres://ann@/runs?host=/run'",
    );
    expect(await command(['runs', '--store', `"${store}"`])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no quotes'),
    });
  });

  test('a store that is left open lets its process end', async () => {
    const script = `await (await api.openStore(${JSON.stringify(await scratchDatabase())})).listRuns();`;
    expect(await startScript(script).finished).toMatchObject({ code: 0, stderr: '' });
  });

  test('a key that is streamed in pieces never reaches it', async () => {
    const [url, key] = [await scratchDatabase(), 'sk-4f9a1c7e2b8d6035'];
    const store = await scratchStore(url);
    store.storage.hideKeys([key]);
    const tools = [tool({ name: 'secret', description: '', execute: () => key })];
    const cell =
      'import time\nkey = secret()\nfor at in (0, 10):\n    print(key[at:at + 10], end="", flush=True)\n    time.sleep(0.2)';
    await scripted([python(cell), python('final_answer(1)')], { store, tools }).agent.run('Go.');
    const tables = ['events', 'records', 'runs'].map((name) =>
      query(url, `TABLE codewright.${name}`),
    );
    const chunks = await query(url, "SELECT encode(data, 'escape') FROM codewright.chunks");
    expect(JSON.stringify([await Promise.all(tables), chunks])).not.toMatch(/sk-4f9a|e2b8d6035/);
  });

  test('a damaged chunk costs one run, and erasing leaves no row', async () => {
    const url = await scratchDatabase();
    const store = await scratchStore(url);
    const turn = (code: string) =>
      scripted([python(code)], { store }).agent.run('Go.', { conversation: 'chat' });
    await turn('x = "marmot"\nfinal_answer(1)');
    await query(
      url,
      "UPDATE codewright.chunks SET data = data || 'x' WHERE position('marmot' IN data) > 0",
    );
    await expect(turn('final_answer(x)')).rejects.toMatchObject({ code: 'state-damaged' });
    expect((await turn('final_answer("x" in globals())')).answer).toBe(false);

    await store.memory.clear('chat');
    for (const table of ['runs', 'events', 'chunks', 'uses', 'turns', 'line']) {
      expect(await query(url, `TABLE codewright.${table}`), table).toEqual([]);
    }
  });

  test.for([1, 4])('a SQLite store of format %i is copied whole, and once', async (format) => {
    const [url, path] = [await scratchDatabase(), join(scratchFolder(), 'runs.db')];
    copyFileSync(`test/fixtures/store-${format}.db`, path);
    const source = await scratchStore(path);
    const kept = { conversation: 'kept' };
    await scripted([python('x = 41\nopen("f", "w").write("1")\nfinal_answer(1)')], {
      store: source,
    }).agent.run('Go.', kept);

    const copy = async () =>
      JSON.parse((await command(['runs', 'copy', url, '--store', path, '--json'])).stdout);
    expect(await copy()).toEqual({
      runs: 5,
      conversations: 2,
      skipped: 0,
      damaged: [],
      clashes: [],
    });
    expect(await copy()).toEqual({
      runs: 0,
      conversations: 0,
      skipped: 5,
      damaged: [],
      clashes: [],
    });

    const store = await scratchStore(url);
    const runs = await source.listRuns();
    expect(await store.listRuns()).toEqual(runs);
    for (const { runId } of runs)
      expect(await store.getEvents(runId)).toEqual(await source.getEvents(runId));
    expect(await store.memory.load('chat')).toEqual(await source.memory.load('chat'));
    const { agent } = scripted([python('final_answer(x + int(open("f").read()))')], { store });
    expect((await agent.resume('answered')).files).toMatchObject([
      { data: new Uint8Array([1, 2]) },
    ]);
    expect((await agent.run('Go on.', kept)).answer).toBe(42);
    expect((await command(['runs', 'show', 'answ', '--store', url])).stdout).toContain(
      'Run answered',
    );
  });
});
