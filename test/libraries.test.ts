/** Real libraries, beside the pandas and Matplotlib of data-work.test.ts. */
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Agent, createSandbox, type Sandbox } from '../src/index.js';
import { scriptedModel } from '../src/testing.js';
import { AVAILABLE, answerOf } from './support/backends.js';
import { reachesPypi } from './support/package-index.js';

const hasPypi = process.env.CI || (await reachesPypi());

describe.runIf(process.env.CI || (hasPypi && AVAILABLE.includes('native')))('on native', () => {
  let sandbox: Sandbox;
  beforeAll(async () => {
    const packages = 'ipython numba openpyxl pillow plotly pyarrow pytest sympy'.split(' ');
    sandbox = await createSandbox({
      backend: 'native',
      packages,
      env: { NUMBA_OPT: 1 },
      onProgress() {},
    });
  }, 600_000);
  afterAll(() => sandbox.close());
  const run = async (code: string, language?: string) =>
    (await sandbox.open()).run(code, { language });

  test.each([
    ['import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[4])).show()', 'figure-1.html'],
    ['import plotly.io as pio\npio.show({"data": [{"y": [4]}]})', 'figure-1.html'],
    ['import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[4]))', 'figure-1.html'],
    ['from PIL import Image\nImage.new("F", (8, 8)).show()', 'figure-1.png'],
    ['from IPython.display import display, HTML\ndisplay(HTML("<svg/>"))', 'figure-1.html'],
  ])('%j shows a file', async (code, name) => {
    const cell = await run(code);
    expect(cell).toMatchObject({ stdout: '', stderr: '', files: [{ name }] });
    expect(cell.displays).toMatchObject([{ file: name }]);
  });

  test("SymPy's numbers are numbers where nothing is rounded, and it shows LaTeX", async () => {
    const code = `from sympy import *
display(sqrt(2))
final_answer([sqrt(49), Float(2.5), oo, S.true, Rational(1, 3), sqrt(2), N(pi, 20), Float('1e400', 15), eye(1)])`;
    expect(await run(code)).toMatchObject({
      answer: {
        value: [
          7,
          2.5,
          Infinity,
          true,
          '1/3',
          'sqrt(2)',
          '3.1415926535897932385',
          '1.00000000000000e+400',
          [[1]],
        ],
      },
      displays: [{ data: { 'text/latex': expect.stringContaining('\\sqrt{2}') } }],
    });
  });

  test("a package's command runs, and its own PYTHONPATH hides no package", async () => {
    const code = `mkdir src && echo "import PIL" > src/mine.py
echo "def test_it(): import mine" > test_it.py
PYTHONPATH=src pytest -q && env -i "$(which python)" -c "import PIL"`;
    expect(await run(code, 'bash')).toMatchObject({
      status: 'ok',
      stdout: expect.stringContaining('1 passed'),
    });
  });

  test('a package has `env` as it is imported', async () => {
    expect((await run('import numba\nint(numba.config.OPT)')).value).toBe('1');
  });

  test("numba's cache does not stand in a cell's way", async () => {
    const code =
      'import numba\n@numba.njit(cache=True)\ndef f(n): return n + 1\nfinal_answer(f(1))';
    expect(await answerOf(await sandbox.open(), code)).toBe(2);
  });

  test("a workbook's sheets and a Parquet file's columns are listed, if they can be", async () => {
    const code = `import openpyxl, pyarrow, pyarrow.parquet
book = openpyxl.Workbook()
book.create_sheet('Q1 "é" & co').sheet_state = "hidden"
book.save("a.xlsx")
pyarrow.parquet.write_table(pyarrow.table({"id": [1], "at": ["x"]}), "b.parquet")
final_answer([open(name, "rb").read() for name in ("a.xlsx", "b.parquet")])`;
    const [book, table] = Object(await answerOf(await sandbox.open(), code));
    const model = scriptedModel([{ text: 'Seen.', calls: [] }]);
    const agent = new Agent({ model, sandbox });
    onTestFinished(() => agent.close());
    const files = { 'a.csv': book, 'b.parquet': table, 'cut.parquet': table.subarray(0, 50) };
    await agent.run('Go.', {
      files: Object.entries(files).map(([name, data]) => ({ name, data })),
    });

    const task = model.requests[0]?.at(-1)?.content;
    expect(task).toContain('despite its name.\n  Sheets: "Sheet", "Q1 \\"é\\" & co" (hidden)\n');
    expect(task).toContain('Columns: "id" (int64), "at" (string)\n');
    expect(task).toContain('"cut.parquet" (50 B)\n  A Parquet table.\n');
  });
});

test.runIf(hasPypi)('on wasm, requests can be imported', async () => {
  const sandbox = await createSandbox({ backend: 'wasm', packages: ['requests'], onProgress() {} });
  onTestFinished(() => sandbox.close());
  const code = 'import requests\nfinal_answer(requests.codes.not_found)';
  expect(await answerOf(await sandbox.open(), code)).toBe(404);
});

// These look at the machine, its processes and /dev/shm, which the jail has to answer for.
test.runIf(process.env.CI || (hasPypi && AVAILABLE.includes('landlock')))(
  'under Landlock, DuckDB, joblib and psutil work, even after an undo',
  { timeout: 600_000 },
  async () => {
    const packages = ['duckdb', 'joblib', 'psutil'];
    const sandbox = await createSandbox({ jail: 'landlock', packages, onProgress() {} });
    onTestFinished(() => sandbox.close());
    const kernel = await sandbox.open();
    await kernel.run('import duckdb, joblib, os, psutil');
    expect((await kernel.run('os._exit(1)')).state).toBe('restored');

    const code = `seen = [each.pid for each in psutil.process_iter(["name"])]
final_answer([
    duckdb.connect("a.db").sql("select 42").fetchall()[0][0],
    joblib.Parallel(2)(joblib.delayed(abs)(-n) for n in range(3)),
    psutil.Process().memory_info().rss > 0,
    os.getpid() in seen,
    ${process.pid} in seen,
])`;
    expect(await answerOf(kernel, code)).toEqual([42, [0, 1, 2], true, true, false]);
  },
);
