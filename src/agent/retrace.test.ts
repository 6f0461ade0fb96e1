import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { python } from '../../test/support/agents.js';
import { pausingAgents, wait } from '../../test/support/pausing.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { tool } from '../index.js';

const { pause, scripted } = await pausingAgents();

describe('a cell that is run again', () => {
  test('keeps input files and those of a stopped cell, and appends nothing twice', async () => {
    const cells = [
      'kept = 1\nopen("a", "a").write("1")\nprint(object())',
      'kept = 2\nquote(9)\nopen("a", "a", buffering=1).write("2\\n")\nimport os\nos._exit(1)',
      'open("a", "a", buffering=1).write("3\\n")\npay(1)\nfinal_answer([kept, open("a").read()])',
    ];
    const { paused, again, made } = await pause(cells, {}, { files: [{ name: 'a', data: '0' }] });
    const result = await (await again()).agent.resume('r', deciding(paused));
    expect(result).toMatchObject({
      answer: [1, '012\n3\n'],
      steps: 3,
      files: [{ name: 'a', size: 6 }],
    });
    expect([made, result.usage]).toEqual([['quote 9', 'pay 1'], paused.usage]);
  });

  test.each([
    ['pay(1)', 'str(uuid.uuid4())', false],
    ['await asyncio.gather(pay.aio(1), wait.aio(20))', 'str(uuid.uuid4())', false],
    ['pay(1)', 'str(sqlite3.connect("").execute("select random()").fetchone())', true],
  ])('never changes a file that was shown at %s, which holds %s', async (call, text, isCut) => {
    const { pay, made } = shopTools();
    const write = `import asyncio, sqlite3, uuid\nopen("bill", "w").write(${text})`;
    const read = 'open("bill").read()';
    const cells = [`${write}\n${call}\nfinal_answer([False, ${read}])`];
    const { paused, again } = await pause(cells, { tools: [wait, pay] });
    const { agent } = await again([`final_answer([True, ${read}])`]);

    const shown = Buffer.from(paused.files[0]?.data ?? []).toString();
    expect((await agent.resume('r', deciding(paused))).answer).toEqual([isCut, shown]);
    expect(made).toEqual(['pay 1']);
  });

  test('in TypeScript goes on past a pause at which it had written a file', async () => {
    const cells = ['await writeFile("bill", "7")\nawait pay({ n: 1 })\nfinal_answer(2)'];
    const { paused, again } = await pause(cells, { language: 'typescript' });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toBe(2);
  });

  test('gives results in their old order', async () => {
    const { pay, made } = shopTools();
    const cells = [
      'import asyncio\norder = [await each for each in asyncio.as_completed([wait.aio(ms) for ms in (300, 0, 150)])]\npay(order[0])\nfinal_answer(order)',
    ];
    const { paused, again } = await pause(cells, { tools: [wait, pay] });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toEqual([
      0, 150, 300,
    ]);
    expect(made).toEqual(['pay 0']);
  });

  test.each([
    [
      'python',
      'import datetime, random, secrets, tempfile, time, uuid\nfrom time import perf_counter as clock',
      'note(str([uuid.uuid4(), time.time(), time.time_ns(), clock(), datetime.datetime.now(), datetime.date.today(), secrets.token_hex(), random.random(), random.Random().random(), tempfile.mktemp()]))\nfinal_answer(pay(time.time()))',
    ],
    [
      'typescript',
      'const n = Math.random()',
      'await note({ text: String([Date.now(), +new Date(), performance.now(), Math.random()]) })\nfinal_answer(await pay({ n: Date.now() }))',
    ],
  ] as const)('in %s gets its clock and entropy back', async (language, ...cells) => {
    const { pay, made } = shopTools();
    const execute = vi.fn();
    const note = tool({
      name: 'note',
      description: '',
      input: z.object({ text: z.string() }),
      execute,
    });
    const { paused, again } = await pause([...cells], { language, tools: [note, pay] });
    const { n } = Object(paused).approvals[0].input;
    await sleep(5);
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toBe(n + 1);
    expect([made, execute.mock.calls.length]).toEqual([[`pay ${n}`], 1]);
  });

  test.each([
    ['makes another call', 'quote(noise)\npay(5)'],
    ['would leave the call out', 'if noise == first: pay(5)'],
  ])('and %s is cut at its pause, with the approved call made', async (_, rest) => {
    const cell = `noise = int.from_bytes(open("/dev/urandom", "rb").read(4), "big")
first = -1 if os.path.exists("/mnt/flag/up") else noise
open("made", "w").write(str(noise))
print("so far")
${rest}
print("never")`;
    const flag = scratchFolder();
    chmodSync(flag, 0o755);
    const sandbox = { mounts: [{ source: flag, target: '/mnt/flag' }] };
    const { paused, again, made } = await pause(['import os', cell], { sandbox });
    const [before, noise] = [[...made], Number(Buffer.from(paused.files[0]?.data ?? []))];
    writeFileSync(join(flag, 'up'), '');

    const { agent, told } = await again(['final_answer([noise, int(open("made").read())])']);
    const { answer, files } = await agent.resume('r', deciding(paused));
    expect(told(0)).toMatch(/so far\nCellCut.*cut where it waited.*- pay\(\{"n": 5\}\): gave 6/s);
    expect([answer, files, made]).toMatchObject([
      [noise, noise],
      [{ name: 'made' }],
      [...before, 'pay 5'],
    ]);
  });

  test('has the calls of its nested runs made, though it goes another way', async () => {
    const { tools, made } = shopTools();
    const store = await scratchStore();
    const noise = 'open("/dev/urandom", "rb").read(4).hex()';
    const team = (lead: string[], below: string[]) => {
      const clerk = scripted(below.map(python), { name: 'clerk', tools }).agent;
      return scripted(lead.map(python), { tools: [clerk.asTool()], store });
    };
    const paused = await team([`clerk(${noise})`], [`key = ${noise}\npay(int(key, 16))`]).agent.run(
      'Go.',
    );
    const { n } = Object(paused).approvals[0].input;

    const { agent, told } = team(['final_answer(0)'], ['final_answer(int(key, 16))']);
    await agent.resume(paused.runId, deciding(paused));
    expect([made, told(0)]).toEqual([[`pay ${n}`], expect.stringContaining(`gave ${n}`)]);
  });

  test.each([
    [
      'gave up on a call',
      'try: x = await asyncio.wait_for(wait.aio(400), 0.1)\nexcept asyncio.TimeoutError: x = "late"\nawait asyncio.sleep(0.5)',
      'late',
    ],
    [
      'took the first of two',
      'done, _ = await asyncio.wait([asyncio.create_task(wait.aio(ms)) for ms in (900, 1)], return_when="FIRST_COMPLETED")\nx = [each.result() for each in done]',
      [1],
    ],
  ])('of code that %s does so again', async (_, code, expected) => {
    const { paused, again } = await pause([`import asyncio\n${code}\npay(1)\nfinal_answer(x)`], {
      tools: [wait, shopTools().pay],
    });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toEqual(expected);
  });

  test('waits for code that sleeps beside a call that is held', async () => {
    const { tools, made } = shopTools();
    const stop = new AbortController();
    const hang = tool({ name: 'hang', description: '', execute: () => new Promise(() => {}) });
    const halt = tool({
      name: 'halt',
      description: '',
      execute: () => new Promise(() => stop.abort()),
    });
    const code =
      'import asyncio\nasync def later():\n    await asyncio.sleep(1.8)\n    await quote.aio(1)\n    await halt.aio()\nr = await asyncio.gather(hang.aio(), later(), return_exceptions=True)\nfinal_answer(len(r))';
    const options = { tools: [...tools, hang, halt], store: await scratchStore() };
    const { agent } = scripted([python(code)], options);
    await agent.run('Go.', { runId: 'r', signal: stop.signal }).catch(() => {});
    expect([(await agent.resume('r')).answer, made]).toEqual([2, ['quote 1']]);
  });

  test('counts the time before each pause against the budget', async () => {
    const options = { tools: [wait, shopTools().pay], budget: { timeMs: 3000 } };
    const { paused, again } = await pause(
      ['for n in range(9):\n    wait(1100)\n    pay(n)'],
      options,
    );
    const { agent } = await again();
    let result = paused;
    while (result.status === 'paused') result = await agent.resume('r', deciding(result));
    expect(result.status).toBe('budget');
  });

  test('is the only one: what finished cells made comes back, and what is gone is told once', async () => {
    const { tools } = shopTools();
    const store = await scratchStore();
    const cell =
      'noise = open("/dev/urandom", "rb").read(4).hex()\nlazy = (n for n in noise)\nprint(noise)';
    const first = scripted([python(cell), new Error('down')], { tools, store });
    await first.agent.run('Go.', { runId: 'r' }).catch(() => {});

    const second = scripted([python('n = 5'), python('final_answer(noise)')], { tools, store });
    expect(first.told(1)).toContain((await second.agent.resume('r')).answer);
    expect([0, 1].map((call) => second.told(call).includes('- lazy: '))).toEqual([true, false]);
  });

  test("puts no old copy over a file in the user's own folder", async () => {
    const workDir = scratchFolder();
    const options = { sandbox: { backend: 'local', workDir } } as const;
    const { paused, again } = await pause(['pay(1)\nfinal_answer(0)'], options, {
      files: [{ name: 'a', data: 'old' }],
    });
    writeFileSync(join(workDir, 'a'), 'edited');
    await (await again()).agent.resume('r', deciding(paused));
    expect(readFileSync(join(workDir, 'a'), 'utf8')).toBe('edited');
  });
});
