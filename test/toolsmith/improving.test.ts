/** `toolsmith.improve`, and the record that it works from. */
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { openRegistry, type Registry, type ToolsmithOptions } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { race } from '../../src/toolsmith/tester/side-by-side.js';
import { python, scriptedAgents } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { byName, scriptedServers } from '../support/servers.js';
import { shopTools } from '../support/stores.js';
import { DOUBLES, scale, toolReply, toolsmiths } from '../support/toolsmiths.js';

const { workshop } = await toolsmiths();
const scripted = await scriptedAgents({});
const serverWith = await scriptedServers();

let records = '';
beforeEach(() => {
  const cache = scratchFolder();
  vi.stubEnv('CODEWRIGHT_CACHE', cache);
  records = join(cache, 'tool-calls');
});
const recorded = () => (existsSync(records) ? readdirSync(records) : []);

const amount = (body: string) =>
  `def amount(text: str) -> float:\n    """Reads a sum."""\n    ${body}\n`;
const PLAIN = [{ input: { text: '1.5' }, expected: 1.5 }];
const MENDED = toolReply(amount('return float(text.replace(",", ""))'), [
  { input: { text: '7,331' }, expected: 7331 },
]);

async function use(registry: Registry, code: string, options = {}) {
  await scripted([python(code), python('final_answer(1)')], { registry, ...options }).agent.run(
    'Go.',
  );
}

/** `amount` has failed on two texts, one of which is no sum at all. */
async function failing(replies: string[], options: Partial<ToolsmithOptions> = {}) {
  const model = scriptedModel(replies);
  const shop = await workshop({ model, ...options });
  await shop.smith.submit({ code: amount('return float(text)'), tests: PLAIN });
  for (const text of ['7,331', '7,331', 'none']) await use(shop.registry, `amount("${text}")`);
  return { ...shop, model };
}

const allIn = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .flatMap((path) => (statSync(path).isFile() ? readFileSync(path, 'utf8') : []))
    .join();

test('a version is registered once it passes the old cases and mends a recorded failure', async () => {
  const { smith, model, folder, registry } = await failing(
    [
      toolReply(amount('return float(text.replace(",", "").replace(".", ""))'), []),
      toolReply(amount('return float(text)  # The same.'), []),
      toolReply(amount('try: return float(text)\n    except ValueError: return None'), []),
      MENDED,
    ],
    { maxAttempts: 4 },
  );
  expect(await smith.improve('amount')).toMatchObject({
    status: 'registered',
    version: 2,
    attempts: 4,
    improvement: { failures: 2, mended: 1 },
  });
  const told = model.requests.map((messages) => messages.at(-1)?.content);
  expect(told[0]).toMatch(/"7,331".*line 3.*could not convert string to float/s);
  expect(told[1]).toContain('That case is from version 1');
  expect(told[2]).toContain('no result for any call that failed');
  expect(told[3]).toContain('no result for any call that failed');

  expect(allIn(folder)).not.toContain('7,331');
  expect(
    (await registry.versions('amount')).map(({ origin, usage }) => [origin.kind, usage.calls]),
  ).toEqual([
    ['submitted', 3],
    ['improved', 0],
  ]);
  await registry.delete('amount');
  expect(recorded()).toEqual([]);
});

test('what it mends becomes a case only if that is asked for, or approved', async () => {
  const onApproval = vi.fn(() => ({ approved: true }));
  const mended = { input: { text: '7,331' }, expected: 7331 };
  for (const [options, keepCases] of [
    [{}, true],
    [{ needsApproval: true, onApproval }, undefined],
  ] as const) {
    const reply = toolReply(amount('return float(text.replace(",", ""))'), []);
    const { smith, registry } = await failing([reply], options);
    await smith.improve('amount', { keepCases });
    expect((await registry.versions('amount'))[1]?.tests).toEqual([...PLAIN, mended]);
  }
  expect(onApproval.mock.lastCall).toMatchObject([{ input: { tests: [mended] } }]);
});

test('a slow call is profiled, and the new version must give the same for it, sooner', async () => {
  const slow = 'import time\n    time.sleep(0.15 * (a > 100))\n    return a * 2';
  const model = scriptedModel([toolReply(scale('return 4')), toolReply(scale('return a * 2'))]);
  const { smith, registry } = await workshop({ model });
  await smith.submit({ code: scale(slow), tests: DOUBLES });
  await use(registry, 'scale(500)');

  const { status, improvement } = await smith.improve('scale');
  expect(model.requests[0]?.at(-1)?.content).toMatch(
    /scale\(a=500\) takes.*\n[\d.]+ ms on line 4: time.sleep/,
  );
  expect(model.requests[1]?.at(-1)?.content).toContain('It changes what scale(a=500) gives');
  expect({ status, improvement }).toEqual({
    status: 'registered',
    improvement: { failures: 0, mended: 0, speedup: expect.any(Number) },
  });
});

test.each([
  [[10, 10, 10, 10, 10], [5, 5, 5, 90, 90], true],
  [[10, 10, 10, 10, 10], [9, 9, 9, 9, 9], false],
  [[10, 10, 10, 10, 10], [1, 1, 10, 10, 10], false],
  [[10, 90, 90, 90, 90], [10, 10, 10, 10, 10], false],
  [[1, 1, 1, 1, 1], [0.1, 0.1, 0.1, 0.1, 0.1], false],
])('rounds of %j ms against %j ms count as faster: %s', async (before, after, isFaster) => {
  const taking = (times: number[]) =>
    Object({ try: async () => ({ outcome: { ms: times.pop() } }) });
  expect(await race(taking([...before]), taking([...after]), [{}])).toMatchObject({ isFaster });
});

test('a failure is tried again with its file, and with what the host had said', async () => {
  const { quote, made } = shopTools();
  const reader = (parse: string) => scale(`return quote(a) + ${parse}(open("rate.txt").read())`);
  const model = scriptedModel([toolReply(reader('float'), [])]);
  const { smith, registry } = await workshop({ model, tools: [quote] });
  const mocks = { quote: { returns: 3 } };
  await smith.submit({
    code: reader('int'),
    tests: [{ ...DOUBLES[0], files: { 'rate.txt': '1' }, mocks }],
  });
  await use(registry, 'open("rate.txt", "w").write("0.5")\nscale(9)', { tools: [quote] });

  expect((await smith.improve('scale', { keepCases: true })).tests.at(-1)?.expected).toBe(10.5);
  expect(made).toEqual(['quote 9']);
});

test('no model is asked when there is nothing to improve, or it may not', async () => {
  const { smith } = await workshop({ model: scriptedModel([]) });
  await smith.submit({
    code: scale('raise KeyError'),
    tests: [{ input: { a: 1 }, raises: 'KeyError' }],
  });
  await smith.submit({ code: scale('return 4', 'fixed'), tests: DOUBLES, predefined: true });
  expect(await smith.improve('scale')).toMatchObject({ status: 'not-better', attempts: 0 });
  expect((await smith.improve('fixed')).errors[0]?.message).toContain('predefined');
  await expect(smith.improve('scael')).rejects.toMatchObject({ code: 'tool-not-found' });
});

test("the record is private and bounded, can be turned off, and has no user's calls", async () => {
  const { smith, folder, registry } = await workshop();
  await smith.submit({ code: amount('return float(text)'), tests: PLAIN });
  await use(await openRegistry(folder, { recordCalls: false }), 'amount("x")');
  const cells = [python('amount("x")'), python('final_answer(1)')];
  const ann = (await serverWith(cells, { authenticate: byName, with: { registry } })).as('ann');
  await ann.ended(await ann.start({ task: 'Go.' }));
  expect((await registry.versions('amount'))[0]?.usage.failures).toBe(2);
  expect(recorded()).toEqual([]);

  const loop =
    'for at in range(50):\n    try: amount(f"x{at} {TURN}")\n    except ValueError: pass';
  for (let turn = 0; turn < 8; turn += 1) await use(registry, loop.replace('TURN', `${turn}`));
  expect(recorded()).toHaveLength(20);
  expect(statSync(records).mode & 0o077).toBe(0);
});

test('a call whose file was not recorded is no failure to mend, unless it lacked it then too', async () => {
  const reader = (other: string) =>
    scale(`try: return int(open(f"{a}-rate").read())\n    except FileNotFoundError: ${other}`);
  const model = scriptedModel([toolReply(reader('return 0'), [])]);
  const { smith, registry } = await workshop({ model });
  const tests = [{ ...DOUBLES[0], files: { '2-rate': '4' } }];
  await smith.submit({ code: reader('raise'), tests });

  await use(registry, 'open("9-rate", "w").write("0.5")\nscale(9)');
  await use(registry, 'scale(7)');
  expect((await smith.improve('scale')).improvement).toEqual({ failures: 1, mended: 1 });
});
