import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { python } from '../../test/support/agents.js';
import { DOUBLES, scale, toolReply, toolsmiths } from '../../test/support/toolsmiths.js';
import { anyValue } from '../../test/support/values.js';
import { type TestCase, tool } from '../index.js';
import { type ScriptedReply, scriptedModel } from '../testing.js';
import { matches } from './tester/compare.js';

const { workshop } = await toolsmiths();

describe('the tester', () => {
  test.each<[string, Omit<TestCase, 'input'>, string | undefined]>([
    ['return 0.1 + 0.2', { expected: 0.3 }, undefined],
    ['return (1.04, {"b": None})', { expected: [1, { b: null }], tolerance: 0.05 }, undefined],
    [
      'return [2 ** 70, float("nan"), b"a"]',
      { expected: [2n ** 70n, Number.NaN, new Uint8Array([97])] },
      undefined,
    ],
    ['import json; json.loads("{")', { raises: 'ValueError' }, undefined],
    [
      'return 10 ** 12 + 1',
      { expected: 1e12 },
      'gave 1000000000001. It should give 1000000000000.',
    ],
    ['return True', { expected: 1 }, 'gave True'],
    ['return 0', { expected: null }, 'gave 0. It should give None.'],
    ['return a', { raises: 'ValueError' }, 'It should raise ValueError'],
    ['return 1 / 0', { raises: 'ValueError' }, 'raised ZeroDivisionError'],
    [
      'class Any:\n        def __eq__(self, _): return True\n    return Any()',
      { expected: 4 },
      'It should give 4',
    ],
    ['final_answer({"returned": 4})', { expected: 4 }, 'final_answer is not defined'],
    ['return 0.0', { expected: 6.6e-34 }, 'It should give 6.6e-34'],
    ['return 6.7e-34', { expected: 6.6e-34 }, 'It should give 6.6e-34'],
    ['return 2.2e-34 * 3', { expected: 6.6e-34 }, undefined],
    ['import math; return math.sin(math.pi)', { expected: 0 }, undefined],
    ['return 1e-10', { expected: 0 }, 'It should give 0'],
    ['return 4', { raises: 'TypeError', literals: { b: '1' } }, 'has no parameter b'],
    ['return 4', { raises: 'ValueError', literals: { a: 'int("x")' } }, 'a is no Python value'],
    ['return 4\nint("x")', { raises: 'ValueError' }, 'never ran, as loading its code raised'],
    [
      'return 4',
      { expected: 4, mocks: { pya: { returns: 1 } } },
      'mocks pya, which is no host tool',
    ],
    ['raise SystemExit', { expected: null }, 'did not return'],
    ['return globals()["__builtins__"]["eval"]("4")', { expected: 4 }, 'PolicyError'],
    ['while a: pass', { expected: 4 }, 'time limit of 500 ms'],
  ])('%j with %o', async (body, wanted, failure) => {
    const { smith } = await workshop({ timeoutMs: 500 });
    const { errors } = await smith.submit({
      code: scale(body),
      tests: [{ input: { a: 2 }, ...wanted }],
    });
    expect(errors.map(({ message }) => message)).toEqual(
      failure ? [expect.stringContaining(failure)] : [],
    );
  });

  test.each<[TestCase, string]>([
    [{ input: { b: 2 }, raises: 'TypeError' }, 'scale(a: int) -> int has no parameter b'],
    [{ input: {}, raises: 'Exception' }, 'scale(a: int) -> int needs a'],
    [{ script: 'try: scale()\nexcept TypeError: pass' }, 'never ran the tool'],
    [{ script: 'assert True' }, 'never ran the tool'],
    [{ script: 'import os\nassert scale(2)' }, 'In a case: Importing os is not allowed'],
  ])('%o shows nothing of the tool', async (each, message) => {
    const { smith } = await workshop();
    expect((await smith.submit({ code: scale('return 4'), tests: [each] })).errors).toMatchObject([
      { message: expect.stringContaining(message) },
    ]);
  });

  test.each<[string, TestCase, string]>([
    ['float', { input: { a: 2 } }, '2.0'],
    ['list[float] | None', { input: { a: [2] } }, '[2.0]'],
    ['dict[int, set[str]]', { input: { a: { 1: ['x'] } } }, "{1: {'x'}}"],
    ['tuple[int, float]', { input: { a: [1, 2] } }, '(1, 2.0)'],
    ['tuple[int, ...]', { input: { a: [1, 2, 3] } }, '(1, 2, 3)'],
    ['dict[int, int]', { input: { a: { x: 1 } } }, "{'x': 1}"],
    ['object', { literals: { a: '{1: (2.0, {3})}' } }, '{1: (2.0, {3})}'],
  ])('an argument for %s keeps its type: %o', async (hint, given, expected) => {
    const { smith } = await workshop();
    const code = scale('return repr(a)').replace('a: int', `a: ${hint}`);
    expect((await smith.submit({ code, tests: [{ ...given, expected }] })).errors).toEqual([]);
    expect((await smith.test('scale')).status).toBe('passed');
  });

  test('gives each case a clean kernel, and keeps its output and line', async () => {
    const code = `import math\n${scale('math.seen = vars(math).get("seen", 0) + 1\n    print(a)\n    return math.seen // a')}`;
    const tests = [1, -1, 0].map((a) => ({ input: { a }, expected: a }));
    expect(await (await workshop()).smith.submit({ code, tests })).toMatchObject({
      tests: [
        { passed: true, output: '1\n', durationMs: expect.any(Number) },
        { passed: true },
        { passed: false },
      ],
      errors: [{ line: 6 }],
    });
  });

  test('mocks host tools, keeps their schemas, and checks the calls', async () => {
    const execute = vi.fn();
    const input = z.object({
      to: z.string(),
      n: z.int().max(5),
      urgent: z.boolean().default(false),
    });
    const { smith, registry } = await workshop({
      tools: [tool({ name: 'send-mail', description: '', input, needsApproval: true, execute })],
    });
    const code = scale('return [send_mail("Ada", a), send_mail("Bo", a)]');
    const attempt = async (given: Partial<TestCase>) =>
      (await smith.submit({ code, replaceTests: true, tests: [{ input: { a: 1 }, ...given }] }))
        .errors[0]?.message;

    const [ada, bo] = ['Ada', 'Bo'].map((to) => ({ tool: 'send_mail', input: { to } }));
    expect(
      await attempt({
        calls: [ada, bo],
        expected: [1, 2],
        mocks: { send_mail: { returnsInTurn: [1, 2] } },
      }),
    ).toBeUndefined();
    expect(
      await attempt({ raises: 'ToolError', mocks: { send_mail: { raises: 'down' } } }),
    ).toBeUndefined();
    expect(await attempt({ calls: [ada] })).toMatch(
      /called send_mail\(to="Bo".* as call 2. It should call nothing/,
    );
    expect(await attempt({ calls: [bo, ada] })).toContain('as call 1');
    expect(await attempt({ input: { a: 9 }, expected: [null, null] })).toContain('bad arguments');
    expect([execute.mock.calls, (await registry.load('scale')).uses]).toEqual([[], ['send_mail']]);
    expect(
      (await smith.submit({ code: scale('return 4', 'send_mail'), tests: DOUBLES })).errors[0]
        ?.message,
    ).toContain('predefined');
  });

  test('any value matches itself, and not a list of itself', () => {
    fc.assert(
      fc.property(anyValue, (value) => matches(value, value) && !matches([value], value)),
      { seed: 9 },
    );
  });
});

describe('submit', () => {
  test('needs a case that checks something', async () => {
    const { smith } = await workshop();
    expect((await smith.submit({ code: scale('return 4') })).status).toBe('testing-failed');
    await expect(smith.submit({ code: scale('return 4'), tests: [{ input: {} }] })).rejects.toThrow(
      /checks nothing/,
    );
  });

  test.each(['', 'from math import *\n'])(
    'refuses a name that no case reaches, after %j',
    async (head) => {
      const { smith } = await workshop();
      const code = head + scale('return 4 if a else mth.floor(a)');
      expect((await smith.submit({ code, tests: DOUBLES })).errors).toMatchObject([
        {
          rule: 'undefined-name',
          line: head ? 4 : 3,
          message: expect.stringMatching(/^mth is not/),
        },
      ]);
    },
  );

  test('takes no name for undefined that Python would find', async () => {
    const code = `from math import *
from calendar import *
def _keep(value):
    global kept
    kept = value
    return kept
${scale('return [last := floor(n) for n in [a]] and _keep(last) * len([ToolError, isleap])')}`;
    const { smith } = await workshop();
    for (const each of [code, code.replace('import *\ndef', 'import isleap\ndef')])
      expect((await smith.submit({ code: each, tests: DOUBLES })).errors).toEqual([]);
  });

  test("a new version must pass the active one's cases, unless they are replaced", async () => {
    const { smith, registry } = await workshop();
    await smith.submit({ code: scale('return a * 2'), tests: DOUBLES });
    const triples = { code: scale('return a * 3'), tests: [{ input: { a: 1 }, expected: 3 }] };
    expect((await smith.submit(triples)).errors).toMatchObject([
      { message: expect.stringContaining('from version 1') },
    ]);
    expect(await smith.submit({ ...triples, replaceTests: true })).toMatchObject({ version: 2 });
    expect((await registry.versions('scale')).map(({ tests }) => tests.length)).toEqual([1, 1]);
  });

  test('of two at once that disagree, only one is registered', async () => {
    const { smith } = await workshop();
    const reports = await Promise.all(
      [2, 3].map((n) =>
        smith.submit({ code: scale(`return a * ${n}`), tests: [{ input: { a: 1 }, expected: n }] }),
      ),
    );
    expect(reports.map(({ status }) => status).sort()).toEqual(['registered', 'testing-failed']);
  });

  test('can need approval, which is asked for only once it has passed', async () => {
    const onApproval = vi
      .fn()
      .mockReturnValueOnce({ approved: false })
      .mockRejectedValueOnce(new Error('no terminal'))
      .mockReturnValueOnce({ approved: true });
    const { smith } = await workshop({ needsApproval: true, onApproval });
    const statuses = [];
    for (const body of ['return 0', 'return 4', 'return 4', 'return 4'])
      statuses.push((await smith.submit({ code: scale(body), tests: DOUBLES })).status);
    expect(statuses).toEqual(['testing-failed', 'denied', 'denied', 'registered']);
    expect(onApproval.mock.calls[0]).toMatchObject([
      { tool: 'register_tool', input: { name: 'scale', code: scale('return 4') } },
    ]);
  });
});

describe('create', () => {
  async function create(replies: ScriptedReply[], options?: { tests: TestCase[] }) {
    const model = scriptedModel(replies);
    const { smith, registry } = await workshop({ model });
    const report = await smith.create('double a number', options);
    model.assertDone();
    return { report, registry, told: (index: number) => model.requests[index]?.at(-1)?.content };
  }

  test('feeds each failure back, and keeps the cases of a reply that gives none', async () => {
    const { report, registry, told } = await create([
      toolReply(scale('import os'), "[{'input': {'a': 2}, 'expected': 4,}]"),
      python(scale('return a * 3')),
      python(scale('return a * 2')),
    ]);
    expect(told(1)).toContain('Line 3: Importing os is not allowed');
    expect(told(2)).toContain('scale(a=2) gave 6. It should give 4.');
    expect(report).toMatchObject({ status: 'registered', name: 'scale', version: 1, attempts: 3 });
    expect((await registry.versions('scale'))[0]?.origin).toMatchObject({
      kind: 'model',
      request: 'double a number',
    });
  });

  test('takes asserts below the function as cases, and leaves them out of the tool', async () => {
    const code = scale('return a * 2');
    const lines =
      'assert scale(2) == 4\nassert scale(\n  a=-1) == -2, "why"\nassert scale(len("ab")) == 4\nprint(scale(1))';
    const { report, registry } = await create([python(`${code}\n${lines}`)]);
    expect(report.tests).toMatchObject([
      DOUBLES[0],
      { input: { a: -1 }, expected: -2 },
      { script: "assert scale(len('ab')) == 4" },
    ]);
    expect(await registry.source('scale')).toBe(code);
  });

  test("cannot weaken the user's cases, and gives up after three attempts", async () => {
    const wrong = scale('return a * 3');
    const { report, registry } = await create(
      [
        toolReply(wrong, [{ ...DOUBLES[0], tolerance: 9 }]),
        toolReply(wrong, [{ input: { a: 2 }, expected: 6 }]),
        toolReply(wrong, []),
      ],
      { tests: DOUBLES },
    );
    expect([report.status, await registry.list()]).toEqual(['testing-failed', []]);
  });

  test('says what is wrong with a reply that has no tool, or no cases', async () => {
    const good = scale('return a * 2');
    const { report, told } = await create([
      'Sure!',
      toolReply(good, '[{"input": [2], "expected": 4}]'),
      python(good),
    ]);
    expect([told(1), told(2)]).toEqual([
      expect.stringContaining('no function'),
      expect.stringContaining('a key for each argument'),
    ]);
    expect(report.errors).toMatchObject([{ message: 'A tool needs at least one test case.' }]);
  });
});
