/** Snapshots and stops beside the libraries that real work uses. */
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createSandbox, type Sandbox } from '../src/index.js';
import { AVAILABLE, answerOf } from './support/backends.js';
import { reachesPypi } from './support/package-index.js';

const canRun = process.env.CI || (AVAILABLE.includes('native') && (await reachesPypi()));

const TABLES = `import numpy as np, pandas as pd
from numpy.random import rand
df = pd.DataFrame({
    "a": [1, 2, 3], "s": list("xyz"), "d": pd.date_range("2020", periods=3),
    "i": pd.array([1, None, 3], dtype="Int64"), "c": pd.Categorical(list("aba")),
})
shallow, part, renamed, indexed = df.copy(deep=False), df[:2], df.rename(columns={"a": "A"}), df.set_index("a")
columns = {name: df[name] for name in df}
grid = np.asfortranarray(np.arange(6).reshape(2, 3))
row, zeros, others = grid[0], np.zeros(9), np.zeros(9)
generator = np.random.default_rng()
pd.options.display.float_format = lambda value: f"{value:.1f}!"`;

const CHANGE_EACH = `for table in (shallow, part):
    for name in df: table.loc[0, name] = table.loc[1, name]
for column in columns.values(): column.iloc[2] = column.iloc[1]
df.loc[1, "a"], row[0], zeros[0] = 20, 50, 1
tables = [df, shallow, part, renamed, indexed, *columns.values(), pd.Series([0.25])]
final_answer([*map(str, tables), grid, others, rand(), generator.random()])`;

describe.runIf(canRun)('with pandas, polars and duckdb', () => {
  let sandbox: Sandbox;
  beforeAll(async () => {
    const packages = ['pandas', 'pyarrow', 'polars', 'duckdb', 'tqdm'];
    const limits = { memoryMb: 2048 };
    sandbox = await createSandbox({ backend: 'native', packages, limits, onProgress() {} });
  }, 600_000);
  afterAll(() => sandbox.close());

  async function kernelAfter(code: string) {
    const kernel = await sandbox.open();
    onTestFinished(() => kernel.close());
    expect((await kernel.run(code)).error).toBeUndefined();
    return kernel;
  }

  test('a write to one table or array reaches just what it would have', async () => {
    const kernel = await kernelAfter(TABLES);
    const twin = await (await kernel.fork()).fork();
    expect(await answerOf(twin, CHANGE_EACH)).toEqual(await answerOf(kernel, CHANGE_EACH));
  });

  test('tables that shared their memory share it again', async () => {
    const kernel = await kernelAfter(`import numpy as np, pandas as pd
df = pd.DataFrame({"x": np.arange(1e4), "w": 0.5, "s": np.arange(1e4).astype(str)})
other = df.assign(y=1)[5:]`);
    const look = `address = lambda table: table["s"].array.__arrow_array__().chunk(0).buffers()[2].address
final_answer([np.shares_memory(df["x"], other["x"]), address(df) == address(other)])`;
    expect(await answerOf(await kernel.fork(), look)).toEqual([true, true]);
  });

  test.each([
    ['Parquet', 'df.to_parquet("d.pq")\ndf = pd.read_parquet("d.pq")'],
    ['polars', 'import polars as pl\ndf.to_parquet("d.pq")\nlazy = pl.read_parquet("d.pq").lazy()'],
    ['duckdb', 'import duckdb\ndf = duckdb.sql("select * from df").df()'],
    ['tqdm', 'from tqdm import tqdm\nfor _ in tqdm(range(3)): pass'],
  ])('a stop after %s is undone', async (_, work) => {
    const kernel = await kernelAfter(
      `import pandas as pd\ndf = pd.DataFrame({"v": [1, 2, 4]})\n${work}`,
    );
    const stopped = await kernel.run('df["v"] = 0\nwhile True: pass', { timeoutMs: 200 });
    expect(stopped).toMatchObject({ status: 'timeout', state: 'restored', dropped: [] });
    expect(await answerOf(kernel, `${work}\nfinal_answer(df["v"].sum())`)).toBe(7);
  });

  test('without the packages, their values are named and the rest comes back', async () => {
    const { data } = await (
      await kernelAfter(`${TABLES}\nplain = [1]\nopen("f", "w").write("f")`)
    ).snapshot();
    const bare = await createSandbox({ backend: 'wasm' });
    onTestFinished(() => bare.close());
    const cell = await (await bare.open({ from: data })).run(
      'final_answer([plain, open("f").read()])',
    );
    expect(cell.answer?.value).toEqual([[1], 'f']);
    expect(cell.dropped).toContainEqual({ name: 'df', reason: "No module named 'pandas'" });
    expect(cell.dropped.map(({ name }) => name)).toEqual(
      expect.arrayContaining(['pd', 'columns', 'grid']),
    );
  });
});
