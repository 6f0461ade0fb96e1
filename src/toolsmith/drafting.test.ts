import { describe, expect, test } from 'vitest';
import { python } from '../../test/support/agents.js';
import { DOUBLES, scale, toolReply, toolsmiths } from '../../test/support/toolsmiths.js';
import { tool } from '../index.js';
import { scriptedModel } from '../testing.js';

const { workshop } = await toolsmiths();

const DOUBLE = scale('return a * 2');
const echo = (hint: string) => scale('return repr(a)').replace('a: int', `a: ${hint}`);

async function create(reply: string, name?: string) {
  const { smith, registry } = await workshop({ model: scriptedModel([reply]), maxAttempts: 1 });
  const report = await smith.create('a tool', { name });
  const problems = report.errors.map(({ message }) => message).join('\n');
  return { ...report, problems, source: () => registry.source(report.name ?? '') };
}

describe("a model's asserts", () => {
  test.each([
    'assert abs(scale(2) - N) < 1e-6',
    'assert N == scale(2)',
    'assert N <= scale(2) <= N',
    'assert scale(1) == 2 and scale(2) == N',
    'import math\nassert math.isclose(scale(2), N)',
    'result = scale(2)\nassert result == N',
    'given = []\ngiven.append(2)\nassert scale(*given) == N',
    'for a, b in [(1, 2), (2, N)]:\n    assert scale(a) == b',
    'if __name__ == "__main__":\n    assert scale(2) == N',
    'if "__main__" == __name__:\n    assert scale(2) == N',
    'def test_scale():\n    assert scale(2) == N\ntest_scale()',
    'def check(a, b):\n    assert scale(a) == b\ncheck(2, N)',
    '```\nAnd its tests:\n```python\nfrom tool import scale\nassert scale(2) == N',
  ])('%j is run, and is not kept in the code', async (lines) => {
    const reply = (n: string) =>
      python(`${DOUBLE}\nassert scale(0) == 0\n${lines.replaceAll('N', n)}`);
    expect(await create(reply('5'))).toMatchObject({
      status: 'testing-failed',
      problems: expect.stringMatching(/gave 4/),
    });
    const right = await create(reply('4'));
    expect(right).toMatchObject({ status: 'registered', name: 'scale', tests: { length: 2 } });
    expect((await right.source()).replace(DOUBLE, '')).not.toMatch(/scale|assert|check/);
  });

  test.each([
    ['return {a}', 'assert scale(1) == [1]'],
    ['return [a, a]', 'assert scale(1) == (1, 1)'],
    ['return {a: a}', 'assert scale(1) == {"1": 1}'],
    [
      'return a',
      'assert scale(1) == 1\n```\n```python\ntry: scale(-1)\nexcept ValueError: pass\nelse: raise AssertionError',
    ],
  ])('`%s` fails %j, as it does in Python', async (body, lines) => {
    expect((await create(python(scale(body) + lines))).status).toBe('testing-failed');
  });

  test('may share a variable, and come before the function', async () => {
    const tests =
      'def test_pops():\n    s = [1, 2]\n    assert scale(s) == 2\n    assert scale(s) == 1';
    const code = scale('return a.pop()').replace('a: int', 'a: list[int]');
    expect(await create(`${python(tests)}\n${python(code)}`)).toMatchObject({
      status: 'registered',
      name: 'scale',
    });
  });

  test('a bare call need only be true', async () => {
    expect((await create(python(`${DOUBLE}assert scale(2)\nassert not scale(0)`))).problems).toBe(
      '',
    );
    expect((await create(python(`${DOUBLE}assert scale(0)`))).problems).toContain('scale gave 0');
  });

  test("a helper's must pass, and are not the tool's cases", async () => {
    const code = `def twice(a): return a * 2\n${scale('return twice(a)')}`;
    const right = await create(python(`${code}assert scale(2) == 4\nassert twice(3) == 6`));
    expect(right).toMatchObject({ status: 'registered', name: 'scale', tests: DOUBLES });
    const wrong = await create(python(`${code}assert scale(2) == 4\nassert twice(3) == 7`));
    expect(wrong.problems).toContain('`assert twice(3) == 7` raised AssertionError');
    const only = await create(python(`${code}assert twice(3) == 6`), 'scale');
    expect(only.problems).toBe('A tool needs at least one test case.');
  });

  test('those that nothing would run are refused', async () => {
    const unused = 'class Tests:\n    def test_one(self): assert scale(2) == 5';
    expect((await create(toolReply(DOUBLE + unused))).problems).toContain(
      'Nothing runs the asserts in Tests',
    );
  });
});

test.each([
  'def twice(a: int) -> int:\n    """Doubles."""\n    return a * 2',
  'def twice(a): return a * 2\ndef unused(a): return 4',
  'def twice(a): return a * 2\ndef test_x():\n    assert scale(2) == 4',
  'def twice(a): return a * 2\ndef main():\n    print(scale(2))',
])('%j after the function is not the tool', async (after) => {
  const code = scale('return twice(a)') + after;
  expect(await create(toolReply(code))).toMatchObject({ status: 'registered', name: 'scale' });
  const { smith } = await workshop();
  expect(await smith.submit({ code, tests: DOUBLES })).toMatchObject({ version: 1, name: 'scale' });
});

test.each([
  ['float', '2.0', false],
  ['tuple[int, int]', '(1, 2)', false],
  ['dict[int, str]', "{1: 'a'}", false],
  ['set[int]', '{1, 2}', false],
  ['int | float', '2.0', true],
  ['dict', "{1: 'a'}", true],
  ['dict', "{'b': 1, '2': 2}", true],
  ['list', '[(1, 2.0), {3}]', true],
])('an argument for %s, %s, keeps its type', async (hint, value, isLiteral) => {
  const expected = JSON.stringify(value);
  for (const reply of [
    python(`${echo(hint)}assert scale(${value}) == ${expected}`),
    toolReply(echo(hint), `[{"input": {"a": ${value}}, "expected": ${expected}}]`),
  ]) {
    const { problems, tests } = await create(reply);
    expect([problems, tests[0]?.literals]).toEqual(['', isLiteral ? { a: value } : undefined]);
  }
});

describe("a model's JSON", () => {
  test.each(['json', 'python', ''])(
    'is not displaced by sample output in a %j block',
    async (tag) => {
      const reply = `${toolReply(DOUBLE)}\nIt gives:\n\`\`\`${tag}\n[1, 2]\n\`\`\``;
      expect(await create(reply)).toMatchObject({ status: 'registered', tests: DOUBLES });
    },
  );

  test.each(['', ','])('has the escapes of JSON, with %j at its end', async (end) => {
    const cases = `[{"input": {"a": ["a\\/b\\ud83d\\ude00", true, null]}, "expected": 4}${end}]`;
    expect(await create(toolReply(scale('return len(a[0])'), cases))).toMatchObject({
      status: 'registered',
      tests: [{ input: { a: ['a/b😀', true, null] } }],
    });
  });

  test('is refused if it cannot be read', async () => {
    expect((await create(toolReply(DOUBLE, '[{"input": {"a": two}}]'))).problems).toMatch(
      /^The cases are not JSON: Expecting value: line 1/,
    );
  });
});

const hostTool = (name: string, description: string) => tool({ name, description, execute() {} });

async function promptWith(count: number, request: string): Promise<string> {
  const bulk = [
    hostTool('get-forecast', 'Tells the weather.'),
    ...Array.from({ length: count }, (_, index) => hostTool(`read_ledger_${index}`, 'Accounts.')),
  ];
  const tools = [
    hostTool('own', 'Given singly.'),
    ...bulk.map((each) => ({ ...each, group: 'server' })),
  ];
  const model = scriptedModel([toolReply(scale('return a * 2'))]);
  const { smith } = await workshop({ model, tools });
  expect(await smith.create(request)).toMatchObject({ status: 'registered' });
  return model.requests[0]?.[0]?.content ?? '';
}

test('a few host tools from a server are all shown in full', async () => {
  expect((await promptWith(5, 'double the weather')).match(/^def /gm)).toHaveLength(7);
});

test('of many, those that the request fits or names are shown, and the rest are named', async () => {
  const prompt = await promptWith(50, 'double the weather, using read_ledger_47');
  for (const name of ['own', 'get_forecast', 'read_ledger_47'])
    expect(prompt).toContain(`def ${name}(`);
  expect(prompt.match(/^def /gm)?.length).toBeLessThanOrEqual(12);
  expect(new Set(prompt.match(/read_ledger_\d+/g)).size).toBe(50);
});
