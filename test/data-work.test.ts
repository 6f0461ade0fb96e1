import { existsSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { Agent, createSandbox, type Sandbox, tool } from '../src/index.js';
import { type ScriptedReply, scriptedModel } from '../src/testing.js';
import { python } from './support/agents.js';
import { AVAILABLE, answerOf } from './support/backends.js';
import { codewright } from './support/command.js';
import { reachesPypi } from './support/package-index.js';
import { networkSettings } from './support/processes.js';

const canRun = process.env.CI || (AVAILABLE.includes('native') && (await reachesPypi()));
const PLOT = 'import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\n';
const FRAME =
  'import numpy as np, pandas as pd\ndf = pd.DataFrame({"a": list("xxy"), "n": [5, 5, 7]})\n';
const PNG = [0x89, 0x50, 0x4e, 0x47];

describe.runIf(canRun)('pandas and Matplotlib on native', () => {
  let sandbox: Sandbox;
  beforeAll(async () => {
    const options = {
      packages: ['pandas', 'matplotlib'],
      limits: { memoryMb: 256 },
      onProgress() {},
    };
    sandbox = await createSandbox({ backend: 'native', ...options });
  }, 600_000);
  afterAll(() => sandbox.close());

  async function runAgent(replies: ScriptedReply[], images: boolean) {
    const model = scriptedModel(replies);
    const agent = new Agent({ model, sandbox, images });
    onTestFinished(() => agent.close());
    return { model, result: await agent.run('Go.') };
  }

  test('they are loaded before the first cell, read-only, and numpy is seeded for each kernel', async () => {
    const code = `import os, sys
assert {"pandas", "matplotlib.pyplot"} <= set(sys.modules) and not os.access(sys.modules["pandas"].__file__, os.W_OK)
final_answer(sys.modules["numpy"].random.random())`;
    expect(await answerOf(await sandbox.open(), code)).not.toBe(
      await answerOf(await sandbox.open(), code),
    );
    expect(sandbox.packages.toSorted()).toEqual(['matplotlib', 'pandas']);
  });

  test.each([
    ['shown', `${PLOT}plt.show()\nplt.bar([1], [1])\nplt.show()`, ['figure-1.png', 'figure-2.png']],
    ['left open', PLOT, ['figure-1.png']],
    ['open at the answer', `${PLOT}final_answer(0)`, ['figure-1.png']],
    ['open at an error', `${PLOT}1 / 0`, ['figure-1.png']],
    ['saved by the cell', `${PLOT}plt.savefig("mine.png")\nplt.show()`, ['mine.png']],
    [
      'changed after it was saved',
      `${PLOT}plt.savefig("a.png")\nplt.title("new")\nplt.show()`,
      ['a.png', 'figure-1.png'],
    ],
    ['shown by itself, then closed', `${PLOT}plt.gcf().show()\nplt.close()`, ['figure-1.png']],
    ["pandas' own", 'import pandas\npandas.Series([1, 2]).plot()', ['figure-1.png']],
  ])('a figure that is %s becomes a PNG', async (_, code, names) => {
    const kernel = await sandbox.open();
    const cell = await kernel.run(code);
    expect(cell.stderr).toBe('');
    expect(cell.files).toMatchObject(names.map((name) => ({ name, mediaType: 'image/png' })));
    expect([...(await kernel.readFile(names[0] ?? '')).subarray(0, 4)]).toEqual(PNG);
    expect((await kernel.run('pass')).files).toEqual([]);
  });

  test('a figure can be drawn on in later cells, and saved after it was shown', async () => {
    const kernel = await sandbox.open();
    const namesAfter = async (code: string) =>
      (await kernel.run(code)).files.map(({ name }) => name);
    expect(
      await namesAfter('import matplotlib.pyplot as plt\nfigure, axes = plt.subplots()'),
    ).toEqual([]);
    expect(await namesAfter('axes.plot([1, 2])')).toEqual(['figure-1.png']);
    expect(await namesAfter('axes.plot([2, 1])\nplt.show()')).toEqual(['figure-2.png']);
    expect(
      await answerOf(kernel, 'plt.savefig("late.png")\nfinal_answer(plt.imread("late.png").min())'),
    ).toBe(0);
  });

  test.each([
    [
      'df.groupby("a").agg({"a": "count"})',
      [
        { a_index: 'x', a: 2 },
        { a_index: 'y', a: 1 },
      ],
    ],
    [
      'df.set_index("a")["n"]',
      [
        ['x', 5],
        ['x', 5],
        ['y', 7],
      ],
    ],
    ['df["n"].rename(None).value_counts()', { 5: 2, 7: 1 }],
    [
      'df["n"], df["a"].unique(), df.columns',
      [
        [5, 5, 7],
        ['x', 'y'],
        ['a', 'n'],
      ],
    ],
  ])('%s keeps its labels', async (expression, value) => {
    const code = `import pandas\ndf = pandas.DataFrame({"a": list("xxy"), "n": [5, 5, 7]})\nfinal_answer((${expression}))`;
    expect(await answerOf(await sandbox.open(), code)).toEqual(value);
  });

  test('a figure that cannot be drawn does not cost the answer', async () => {
    const cell = await (await sandbox.open()).run(
      `${PLOT}plt.title("$\\\\nonsense{$")\nfinal_answer(1)`,
    );
    expect(cell).toMatchObject({
      answer: { value: 1 },
      stderr: expect.stringContaining('could not be drawn'),
    });
  });

  test('a wide frame prints every column', async () => {
    const code = 'import pandas\nprint(pandas.DataFrame({f"column_{n}": [n] for n in range(25)}))';
    const { stdout } = await (await sandbox.open()).run(code);
    expect(stdout.match(/column_\d+/g)).toHaveLength(25);
  });

  test('frames, series and arrays come out as plain data', async () => {
    const code = `import numpy as np, pandas as pd
frame = pd.DataFrame({"k": ["a", "b"], "n": pd.array([1, None]), "at": pd.to_datetime(["2024-01-02", None])})
final_answer([frame, frame.groupby("k")[["n"]].sum(), frame["k"].value_counts(), np.eye(2), np.float32(0.5), np.bool_(True), {np.int64(1): np.int64(2)}])`;
    expect(await answerOf(await sandbox.open(), code)).toEqual([
      [
        { k: 'a', n: 1, at: '2024-01-02T00:00:00' },
        { k: 'b', n: null, at: null },
      ],
      [
        { k: 'a', n: 1 },
        { k: 'b', n: 0 },
      ],
      { a: 1, b: 1 },
      [
        [1, 0],
        [0, 1],
      ],
      0.5,
      true,
      { 1: 2 },
    ]);
  });

  test('a frame is restored after a cell that runs out of memory', async () => {
    const kernel = await sandbox.open();
    await kernel.run(
      'import numpy as np, pandas as pd\nframe = pd.DataFrame(np.ones((1000, 1000)) @ np.eye(1000))',
    );
    expect(await kernel.run('frame.iloc[0] = 0\nnp.ones(10 ** 8)')).toMatchObject({
      status: 'out-of-memory',
      state: 'restored',
    });
    expect(await answerOf(kernel, 'final_answer(frame.sum().sum())')).toBe(1e6);
  });

  test.each([
    ['pd.Series({2023: 10, 2024: 50})', { 2023: 10, 2024: 50 }],
    [
      'pd.Series({2023: 10, 2024: 50}).nlargest(2)',
      [
        [2024, 50],
        [2023, 10],
      ],
    ],
    ['df[df.n > 5]', [{ index: 2, a: 'y', n: 7 }]],
    [
      'df.groupby(["a", "n"]).size()',
      [
        [['x', 5], 2],
        [['y', 7], 1],
      ],
    ],
    ['df.groupby("a").agg({"n": ["sum", "max"]}).head(1)', [{ a: 'x', n_sum: 10, n_max: 5 }]],
    ['pd.Series([1], pd.period_range("2024-03", periods=1, freq="M"))', { '2024-03': 1 }],
    ['pd.cut(df.n, [0, 6, 9]).value_counts()', { '(0, 6]': 2, '(6, 9]': 1 }],
    [
      '[pd.Timedelta("1 day 1ns"), np.array([90, "NaT"], "m8[s]")]',
      ['P1DT0.000000001S', ['PT1M30S', null]],
    ],
    ['df.rename(columns={"n": "count"})["count"]', [5, 5, 7]],
    [
      'np.array([(1, "2024-01-02T03")], [("n", "i4"), ("at", "M8[h]")])',
      [{ n: 1, at: '2024-01-02T03:00:00' }],
    ],
    ['df[["n"]].dtypes', { n: 'int64' }],
  ])('%s comes out whole', async (expression, value) => {
    expect(await answerOf(await sandbox.open(), `${FRAME}final_answer(${expression})`)).toEqual(
      value,
    );
  });

  const row = z.strictObject({ a: z.string(), n: z.number() });
  test.each([
    ['df[df.n > 5]', z.array(row), [{ a: 'y', n: 7 }]],
    ['df[df.n > 5]', z.array(z.object({ index: z.int() })), [{ index: 2 }]],
    ['df.n[::-1]', z.array(z.number()).nullable(), [7, 5, 5]],
    ['df.n[::-1]', z.record(z.string(), z.number()), { 0: 5, 1: 5, 2: 7 }],
    ['__import__("decimal").Decimal("1.5")', z.number(), 1.5],
    ['df.n[2:]', z.array(z.tuple([z.int(), z.int()])), [[2, 7]]],
    ['df.groupby("a").n.sum()[:1]', z.array(row), [{ a: 'x', n: 10 }]],
  ])('%s takes the form that its schema has room for (%#)', async (expression, schema, value) => {
    const output = z.object({ given: schema });
    const execute = vi.fn();
    const tools = [tool({ name: 'take', description: '', input: output, execute })];
    const code = `${FRAME}take(${expression})\nfinal_answer({"given": ${expression}})`;
    const agent = new Agent({ model: scriptedModel([python(code)]), sandbox, tools });
    onTestFinished(() => agent.close());

    const { answer } = await agent.run('Go.', { output });
    expect([answer, execute.mock.calls[0]?.[0]]).toEqual([{ given: value }, { given: value }]);
  });

  test('a million rows raise in the cell, which keeps its variables', async () => {
    const code = `${FRAME}df = pd.DataFrame(np.random.rand(10 ** 6, 3))\nfinal_answer(df)`;
    expect(await (await sandbox.open()).run(code)).toMatchObject({
      state: 'kept',
      error: { message: expect.stringContaining('write it to a file') },
    });
  });

  test('tables and figures are displayed in order, each once', async () => {
    const code = `${FRAME}display(df)\n${PLOT}plt.savefig("mine.png")\nplt.show()\n${PLOT}display(plt.gcf())\ndf`;
    const table = { data: { 'text/html': expect.stringContaining('<table') } };
    expect(await (await sandbox.open()).run(code)).toMatchObject({
      displays: [table, { file: 'mine.png' }, { file: 'figure-1.png' }, table],
      files: [{ name: 'figure-1.png' }, { name: 'mine.png' }],
    });
  });

  test.runIf(process.env.CI || existsSync('/usr/share/fonts/truetype/wqy'))(
    "labels in Chinese, Japanese and Korean are drawn in the machine's fonts, whatever the style",
    async () => {
      const code = `${PLOT}plt.style.use("ggplot")\nplt.title("销量 みかん 한글")`;
      expect(await (await sandbox.open()).run(code)).toMatchObject({ stderr: '', files: [{}] });
    },
  );

  test('the model is shown each real picture, unless the user says not to', async () => {
    const replies = [python(PLOT), python(`${PLOT}open("fake.png", "w").write("text")`), 'Done.'];
    const picturesIn = async (images: boolean) => {
      const { model, result } = await runAgent(replies, images);
      expect(result.files).toHaveLength(3);
      return model.requests.map(
        (messages) => messages.flatMap((message) => message.images ?? []).length,
      );
    };
    expect(await picturesIn(true)).toEqual([0, 1, 2]);
    expect(await picturesIn(false)).toEqual([0, 0, 0]);
    expect(() => new Agent({ model: 'local', images: true })).toThrow(/takes no images/);
  });

  test('--package and --mount reach the command', async () => {
    const flags = [
      '--package',
      'matplotlib',
      '--package',
      'pandas',
      '--mount',
      'package.json:/data/p.json',
    ];
    const input = 'import pandas\nprint(pandas.read_json("/data/p.json", typ="series")["name"])';
    expect(
      await codewright(['exec', ...flags], { input, env: networkSettings() }).finished,
    ).toMatchObject({
      code: 0,
      stdout: 'codewright\n',
    });
  });
});
