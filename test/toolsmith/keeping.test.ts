/** `create_tool(function)`: a function that a run has debugged becomes a tool. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type AgentOptions, openRegistry } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';
import { scale } from '../support/toolsmiths.js';

const scripted = await scriptedAgents({ packages: ['pandas'] });
const approve = () => ({ approved: true });

/** Runs cells, the last of which keeps a function. Gives what the model was then told. */
async function keep(cells: string[], options: AgentOptions = {}) {
  const registry = await openRegistry(scratchFolder());
  const replies = [...cells, 'final_answer(0)'].map(python);
  const { agent, told } = scripted(replies, { registry, onApproval: approve, ...options });
  await agent.run('Go.');
  const [tool] = await registry.list();
  const version = tool && (await registry.versions(tool.name)).at(-1);
  const source = tool && (await registry.source(tool.name));
  return { registry, told: String(told(cells.length)), version, source };
}

test('it is saved with the helpers, constants and imports that it uses, and nothing else', async () => {
  const { registry, source, version } = await keep([
    'import re, json\nfrom decimal import Decimal as D\nSECRET = "marmot"\nDIGITS = re.compile(r"\\d+")',
    'def digits(text):\n    return DIGITS.findall(text)\ndef unused(): pass',
    'def total(text: str) -> str:\n    """Adds up numbers."""\n    return digits(text)[0]\nprint(total("9"))',
    'def total(text: str) -> str:\n    """Adds up numbers."""\n    if not text:\n        raise ValueError("empty")\n    return str(sum(map(D, digits(text))))\nprint(total("1 2"), total(text="40, 2"))',
    'total("")',
    'total(None or 5)',
    'print(create_tool(total))',
  ]);
  expect(source).toMatch(
    /^from decimal import Decimal as D\nimport re\n.*DIGITS = .*def digits.*def total/s,
  );
  expect(source).not.toMatch(/json|marmot|unused/);
  // Neither the call to the function as it once was, nor the crash.
  expect(version).toMatchObject({
    origin: { kind: 'kept' },
    tests: [
      { input: { text: '1 2' }, expected: '3' },
      { input: { text: '40, 2' }, expected: '42' },
      { input: { text: '' }, raises: 'ValueError' },
    ],
  });
  const later = scripted([python('final_answer(total("5 5"))')], { registry });
  expect((await later.agent.run('Add.')).answer).toBe('10');
});

test('host tools are mocked with what they gave, and are not called again', async () => {
  const { quote, made } = shopTools();
  const { version } = await keep(
    [`${scale('return quote(a) + quote(a * 2)')}scale(1)`, 'create_tool(scale)'],
    { tools: [quote] },
  );
  expect(made).toEqual(['quote 1', 'quote 2']);
  expect(version).toMatchObject({
    uses: ['quote'],
    tests: [
      {
        expected: 5,
        mocks: { quote: { returnsInTurn: [2, 3] } },
        calls: [{ input: { n: 1 } }, { input: { n: 2 } }],
      },
    ],
  });
});

test('files that it read and wrote, and tables, are in its cases', async () => {
  const { version, told } = await keep([
    `import pandas as pd
open("in.csv", "wb").write("day;sum\\n2024-01-31;1,5\\ncafé;2".encode("cp1252"))
def tidy(path: str, extra: pd.DataFrame) -> pd.DataFrame:
    """Tidies."""
    table = pd.read_csv(path, sep=";", decimal=",", encoding="cp1252")
    table.to_csv("out.csv", index=False)
    return extra.assign(year=extra["at"].dt.year, total=table["sum"].sum())
tidy("in.csv", pd.DataFrame({"at": pd.to_datetime(["2020-02-29", None])}))`,
    'print(create_tool(tidy))',
  ]);
  expect(told).toContain('def tidy(');
  expect(version).toMatchObject({
    packages: ['pandas'],
    tests: [
      {
        files: { 'in.csv': expect.any(Uint8Array) },
        expectedFiles: { 'out.csv': 'day,sum\n2024-01-31,1.5\ncafé,2.0\n' },
        expected: [{ year: 2020, total: 3.5 }, { year: Number.NaN }],
      },
    ],
  });
});

test('files that its constants, helpers and defaults name are in its cases', async () => {
  const { version } = await keep([
    `from functools import cache
from pathlib import Path
RATES, FOLDER, read = "rates.csv", Path("data"), "other.txt"
FOLDER.mkdir()
for name in ("rates.csv", "data/fee", "tax.txt", "tip.txt", "cut.txt", "other.txt"): Path(name).write_text("2")
@cache
def rate(): return int(open(RATES).read()) + int(open("tax.txt").read())
def cost(paths: dict, *, tip: str = "tip.txt") -> int:
    """Costs."""
    return rate() + sum(int(open(each).read()) for each in (FOLDER / "fee", tip, paths["cut"]))
cost({"cut": "cut.txt"})`,
    'create_tool(cost)',
  ]);
  expect(Object.keys(version?.tests[0]?.files ?? {}).sort()).toEqual([
    'cut.txt',
    'data/fee',
    'rates.csv',
    'tax.txt',
    'tip.txt',
  ]);
});

test('a table of functions is saved as it was written, unless it has changed since', async () => {
  const table = `import re
def half(text): return int(text) // 2
RULES = {"sum": (re.compile("1"), float), "half": [half], "up": str.upper, "less": lambda a: a - 1}
${scale('return RULES["less"](RULES["half"][0](a))')}`;
  const kept = await keep([`${table}scale(8)`, 'create_tool(scale)']);
  expect(kept.source).toMatch(/def half.*RULES = .*lambda a: a - 1/s);

  const changed = await keep([`${table}RULES["more"] = int\nscale(8)`, 'create_tool(scale)']);
  expect(changed.told).toContain('`RULES`, which cannot be saved');
});

test('it may use what pandas brings with it, and a constant of such a library', async () => {
  const { version, source } = await keep([
    `import numpy as np, pandas as pd
from dateutil.relativedelta import relativedelta
STEP = relativedelta(months=1)
${scale('return int(np.abs(a)) + (pd.Timestamp("2020-01-31") + STEP).day')}scale(1)`,
    'create_tool(scale)',
  ]);
  expect(source).toContain('STEP = relativedelta(months=1)');
  expect(version).toMatchObject({
    packages: ['numpy', 'pandas', 'python-dateutil'],
    tests: [{ expected: 30 }],
  });
});

test('a folder that it wrote to is there in its case, if it was then', async () => {
  const { version } = await keep([
    `from pathlib import Path
Path("old").mkdir()
${scale('Path("new").mkdir()\n    return Path("old/a.txt").write_text("1") + Path("new/a.txt").write_text("2")')}scale(1)`,
    'create_tool(scale)',
  ]);
  expect(version?.tests[0]?.files).toEqual({ 'old/.keep': '' });
});

test('a result may have the intervals that `cut` gives', async () => {
  const { version } = await keep([
    `import pandas as pd\n${scale('return pd.cut(pd.Series([1, 2, a]), 2).value_counts()')}scale(9)`,
    'create_tool(scale)',
  ]);
  expect(version?.tests).toHaveLength(1);
});

test("a run's data is saved only once a person has seen it and approved", async () => {
  const cells = [`${scale('return a * 2')}scale(7331)`, 'create_tool(scale)'];
  const unasked = await keep(cells, { onApproval: undefined });
  expect(unasked.version).toBeUndefined();
  expect(unasked.told).toContain('No tool was registered');

  const registry = await openRegistry(scratchFolder());
  const options = { registry, store: await scratchStore() };
  const paused = await scripted(cells.map(python), options).agent.run('Go.');
  expect(paused).toMatchObject({
    approvals: [{ tool: 'register_tool', input: { tests: [{ input: { a: 7331 } }] } }],
  });
  expect(await registry.list()).toEqual([]);

  const { agent } = scripted([python('final_answer(1)')], options);
  await agent.resume(paused.runId, deciding(paused));
  expect(await registry.list()).toMatchObject([{ name: 'scale', version: 1 }]);
});

test('a function from an earlier turn is kept, with the calls of that turn', async () => {
  const registry = await openRegistry(scratchFolder());
  const options = { registry, store: await scratchStore(), onApproval: approve };
  const turn = async (code: string) => {
    const { agent } = scripted([python(code)], options);
    await agent.run('Go.', { conversation: 'chat' });
    await agent.close();
  };
  await turn(`${scale('return a * 2')}final_answer(scale(1))`);
  await turn('scale(2)\nfinal_answer(create_tool(scale))');
  expect((await registry.versions('scale'))[0]?.tests).toHaveLength(2);
});

test.each([
  [scale('return a'), 'it has had none since it last changed'],
  ['scale = lambda a: a\nscale(1)', 'plain `def`'],
  ['scale = len', 'a function that your code has defined'],
  ['def scale(a):\n    return a\nscale(1)', 'needs a type hint'],
  [
    `import os\n${scale('return len(os.sep)')}scale(1)`,
    'registered: Importing os is not allowed. For files and paths, use pathlib.',
  ],
  // To note a call takes time, which these would measure.
  [`import time\n${scale('return a')}time.time(), scale(1)`, 'a cell that times nothing'],
  [`from time import *\n${scale('return a')}scale(1), perf_counter()`, 'a cell that times nothing'],
  [`rows = iter([1, 2])\n${scale('return next(rows)')}scale(1)`, '`rows`, which cannot be saved'],
  [`${scale('return len(a)')}scale("x" * 2_000_000)`, 'The last call cannot be kept'],
  [`import time\n${scale('return time.perf_counter_ns()')}scale(1)`, 'It should give'],
])('%s is refused, by cause', async (code, cause) => {
  const { told, version } = await keep([code, 'create_tool(scale)']);
  expect(told).toContain(cause);
  expect(version).toBeUndefined();
});

test('to note calls changes nothing that a cell can see', async () => {
  const registry = await openRegistry(scratchFolder());
  const code = `import pickle
def first(items): return next(items)
def fail(): raise KeyError("no")
def grow(items): items.append(1)
numbers, items = iter([1, 2]), []
grow(items)
print(first(numbers), next(numbers), items, list(map(first, [iter("a")])), first.__name__)
fail()`;
  const shown = async (options: AgentOptions) => {
    const { agent, told } = scripted([python(code), python('final_answer(1)')], options);
    await agent.run('Go.');
    return told(1);
  };
  expect(await shown({ registry })).toEqual(await shown({}));
});

test('any argument reaches the case with its type', async () => {
  const leaf = fc.constantFrom(
    ...['1', '2.0', '-0.0', '10**30', 'True', 'None', '"é\\n"', 'b"\\xff"', '1j', 'float("inf")'],
    ...['dt.date(2020, 1, 2)', 'dt.timedelta(1)', 'Decimal("1.10")', 'Path("a/b")', 'range(3)'],
  );
  const { value } = fc.letrec<{ value: string }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.array(tie('value'), { maxLength: 3 }).map((items) => `[${items}]`),
      fc.tuple(tie('value')).map(([item]) => `(${item},)`),
      fc.tuple(leaf, tie('value')).map(([key, item]) => `{${key}: ${item}}`),
    ),
  }));
  const values = fc.sample(value, { numRuns: 20, seed: 23 });
  const calls = (some: string[]) => some.map((each, at) => `show(${each}, ${at})`).join('\n');
  const { version, told } = await keep([
    'import datetime as dt\nfrom decimal import Decimal\nfrom pathlib import Path\ndef show(value: object, at: int) -> str:\n    """Shows."""\n    return repr(value)',
    calls(values.slice(0, 10)),
    calls(values.slice(10)),
    'print(create_tool(show))',
  ]);
  expect(told).toContain('def show(');
  expect(version?.tests).toHaveLength(20);
});
