import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatNotebook } from '../src/code/notebook/format.js';
import { createSandbox, type NotebookOptions, runNotebook, tool } from '../src/index.js';
import { AVAILABLE, onBackend, optionsFor } from './support/backends.js';
import { fuzzRuns } from './support/fuzz.js';
import { code, expectValid, notebookOf, textsOf } from './support/notebooks.js';
import { skipWithout, skipWithoutPypi } from './support/package-index.js';

for (const backend of ['native', 'wasm'] as const) {
  onBackend(backend, 'a notebook', ({ sandbox }) => {
    const run = (cells: (string | object)[], options?: NotebookOptions) =>
      runNotebook(notebookOf(cells), { sandbox: sandbox(), ...options });
    const shown = async (...cells: (string | object)[]) => textsOf((await run(cells)).notebook);

    test('has its streams, displays and result in order', async () => {
      const cell = `import sys
class Badge:
    def _repr_html_(self): return "<b>x</b>"
    def _repr_png_(self): return b"\\x89PNG", {"width": 3}
    def _repr_json_(self): return {"a": float("nan")}
    def __repr__(self): return "badge"
for n in range(2):
    print(n); print("e", file=sys.stderr)
display("shown"); print("after")
Badge()`;
      const { notebook, files, results } = await run([cell]);
      expect(textsOf(notebook)).toEqual([
        ['0\n', 'stderr: e\n', '1\n', 'stderr: e\n', "'shown'", 'after\n', 'badge'],
      ]);
      expect(Object(notebook.cells[0]).outputs.at(-1)).toEqual({
        output_type: 'execute_result',
        execution_count: 1,
        data: {
          'text/plain': 'badge',
          'text/html': '<b>x</b>',
          'image/png': 'iVBORw==',
          'application/json': { a: null },
        },
        metadata: { 'image/png': { width: 3 } },
      });
      expect([files, results[0]?.value]).toEqual([[], 'badge']);
    });

    test("lays values out as Jupyter does, and keeps quiet after a ';'", async () => {
      const long = 'x'.repeat(40);
      expect(
        await shown(
          '{"b", "c", "a"}',
          `{"k": ["${long}"] * 2, 1: (2,)}`,
          'int',
          '1; # no',
          '";"',
          '_',
        ),
      ).toEqual([
        ["{'a', 'b', 'c'}"],
        [`{'k': ['${long}',\n  '${long}'],\n 1: (2,)}`],
        ['int'],
        [],
        ["';'"],
        ["';'"],
      ]);
    });

    test('updates a display from a later cell', async () => {
      const first = 'bar = display("0%", display_id=True)';
      expect(await shown(first, 'bar.update("100%")')).toEqual([["'100%'"], []]);
    });

    test('takes parameters as data, and leaves what it was given alone', async () => {
      const given = notebookOf([
        code('text = 1', ['parameters']),
        code('text = 2', ['injected-parameters']),
        'final_answer([text, more])',
      ]);
      const before = structuredClone(given);
      const parameters = { text: '"); import os\n%time \\ null \u2028', more: [null, { a: true }] };
      const { results } = await runNotebook(given, { sandbox: sandbox(), parameters });
      expect(results.map(({ answer }) => answer?.value)).toEqual([
        undefined,
        undefined,
        Object.values(parameters),
      ]);
      expect(given).toEqual(before);
      await expect(run([], { parameters: { 'a=1;b': 1 } })).rejects.toThrow('no Python name');
    });

    test('honours tags, stops at a failure, and keeps no old output', async () => {
      const stale = { output_type: 'stream', name: 'stdout', text: 'old' };
      const { notebook, exitCode, category, results } = await run([
        code('1 / 0', ['raises-exception']),
        code('print("skipped")', ['skip-execution']),
        'print("so far")\nmissing',
        { ...code('print("later")'), outputs: [stale], execution_count: 9 },
      ]);
      expect(textsOf(notebook)).toEqual([
        ['ZeroDivisionError: division by zero'],
        [],
        ['so far\n', expect.stringMatching(/^NameError/)],
        [],
      ]);
      expect(notebook.cells.map((cell) => Object(cell).execution_count)).toEqual([
        1,
        null,
        2,
        null,
      ]);
      expect([exitCode, category, results.map(({ index }) => index)]).toEqual([
        1,
        'runtime',
        [0, 2],
      ]);
    });

    test('succeeds if its last cell was meant to raise, and ends at sys.exit', async () => {
      const raised = await run([code('1 / 0', ['raises-exception'])]);
      expect([raised.exitCode, raised.category]).toEqual([0, undefined]);
      const exited = await run(['raise SystemExit', 'print("later")']);
      expect([exited.exitCode, textsOf(exited.notebook)]).toEqual([0, [[], []]]);
    });

    test('keeps its outputs and files when it is stopped, whatever the tags', async () => {
      const stop = new AbortController();
      const endless = code('display(1)\nprint("in")\nwhile True: pass', ['raises-exception']);
      const { notebook, files } = await run(['open("a.txt", "w").close()', endless, '2'], {
        signal: stop.signal,
        onOutput: ({ text }) => text.endsWith('\n') && stop.abort(),
      });
      expect(textsOf(notebook)).toEqual([[], ['1', 'in\n', 'Aborted: the cell was aborted'], []]);
      expect(files.map(({ name }) => name)).toEqual(['a.txt']);
      expect(await run([endless], { timeoutMs: 50 })).toMatchObject({ exitCode: 124 });
    });

    test('calls tools', async () => {
      const tools = [tool({ name: 'rate', description: '', execute: () => 7 })];
      expect(textsOf((await run(['rate() * 6'], { tools })).notebook)).toEqual([['42']]);
    });

    test('has the common magics', async () => {
      const timed = expect.stringMatching(/^CPU times: user .*\nWall time: [\d.]+ .?s\n$/);
      expect(
        await shown(
          '%matplotlib inline\r\n%load_ext autoreload\r\n%autoreload 2\r\nlen?',
          '%%time\na = 2\n%env STAGE=test {a}\na',
          'def f(n):\n    b = %time n + a\n    return b\nf(1)',
          '%timeit -n 2 -r 1 a + 1',
          '%%capture got\nprint("hidden")\ndisplay(5)',
          'got.show()',
          '%%writefile lib.py\nVALUE = 3',
          'import lib\nlib.VALUE',
          '%%html\n<b>x</b>',
        ),
      ).toEqual([
        [],
        [expect.stringMatching(/^env: STAGE=test 2\nCPU times/), '2'],
        [timed, '3'],
        [expect.stringMatching(/per loop .* of 1 run, 2 loops each\)\n$/)],
        [],
        ['hidden\n', '5'],
        ['Writing lib.py\n'],
        ['3'],
        ['<IPython.core.display.HTML object>'],
      ]);
    });

    test.each([
      ['%sql select 1', /^UsageError: %sql does not work here. These do: .*%%bash.*%pip/],
      ['%%R\nx <- 1', /^UsageError: %%R does not work here/],
      ['# first\n%%time\n1', /^UsageError: %%time must be on the first line/],
      ['%pip install -q tabulate', /^PolicyError: .* may not install tabulate. .*--package/],
      ['!pip install tabulate > /dev/null', /^PolicyError: .* may not install tabulate\./],
    ])('says what is wrong with %j', async (source, message) => {
      expect(await shown(source)).toEqual([[expect.stringMatching(message)]]);
    });

    test("a traceback has the cell's own line numbers", async () => {
      const { results } = await run(['%%time\n%config a \\\n  b\n1 / 0']);
      expect(results[0]?.error?.traceback).toMatch(/"<cell 1>", line 4/);
    });

    test('takes no text in a string, and no operator, for a magic', async () => {
      const line = fc.constantFrom('%pwd', '!ls', 'x = !ls', '%%time', '# (', ')', "'", 'a?', ';');
      const lines = fc.array(line, { maxLength: 4 }).map((each) => each.join('\n'));
      const statement = fc.oneof(
        lines.map((text): [string, unknown] => [`seen.append("""\n${text}\n""")`, `\n${text}\n`]),
        fc.constantFrom<[string, unknown][]>(
          ['seen.append(7\n%four) # it\'s "(', 3],
          ['seen.append([1\n!= 2, ")"][0])', true],
          ['n = 9 \\\n%four\nseen.append(n)', 1],
          ['if four:\n    %env K=v (\n    n = %env K\n    seen.append(n)', 'v ('],
        ),
      );
      const samples = fc.sample(fc.array(statement, { maxLength: 6 }), fuzzRuns(60));
      const cells = samples.map((parts) =>
        [
          'seen, four = [], 4',
          '%pwd',
          ...parts.map(([source]) => source),
          'final_answer(seen)',
        ].join('\n'),
      );
      const { results } = await run(cells);
      expect(results.map(({ answer, error }) => error ?? answer?.value)).toEqual(
        samples.map((parts) => parts.map(([, value]) => value)),
      );
    });

    test(backend === 'wasm' ? 'says that there is no shell' : 'has a shell', async () => {
      const cells = [
        'name = "a b"\nfor n in [1, 2]:\n    !echo {n + 1} $name $UNSET_ \'$n\'; false',
        'def f(word):\n    found = !echo $word; echo two >&2\n    return found\nf("one")',
        '%%bash -s "$name"\necho "$1"\nexit 3',
      ];
      expect(await shown(...cells)).toEqual(
        backend === 'wasm'
          ? [[expect.stringMatching(/this backend has no shell/)], [], []]
          : [
              ['2 a b $n\n3 a b $n\n'],
              ["['one', 'two']"],
              ['a b\n', expect.stringMatching(/^CalledProcessError: .* status 3/)],
            ],
      );
    });

    test('has no shell that the policy denies', async () => {
      const denying = { ...optionsFor(backend), policy: { languages: ['python'] } };
      const cells = ['!echo a', 'x = !echo a', '%%sh\necho a'];
      const tagged = cells.map((source) => code(source, ['raises-exception']));
      const { notebook } = await run(tagged, { sandbox: denying });
      const refusal = 'PolicyError: bash is not allowed. Allowed languages: python';
      expect(textsOf(notebook)).toEqual(cells.map(() => [refusal]));
    });
  });
}

describe('with packages from the index', { timeout: 600_000 }, () => {
  test('plots, tables and IPython show as in Jupyter, and nbformat accepts them', async (context) => {
    skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
    await skipWithoutPypi(context);
    const packages = ['pandas', 'matplotlib', 'ipython'];
    const sandbox = await createSandbox({ backend: 'native', packages, onProgress() {} });
    onTestFinished(() => sandbox.close());

    const attachments = { 'a.png': { 'image/png': 'iVBORw==' } };
    const given = notebookOf([
      { cell_type: 'markdown', id: 'twice', source: '![](attachment:a.png)', attachments },
      { ...code('%pip install -qU "pandas>=1.0" matplotlib'), id: 'twice' },
      'import pandas as pd\npd.options.display.width, pd.options.display.max_columns',
      'import matplotlib.pyplot as plt\nplt.plot([1]); plt.show()\nprint("between")\nplt.plot([2]);',
      'from IPython.display import *\nprint(1)\nclear_output(wait=True)\nprint(2)\nclear_output(True)',
      'display(Markdown("a"), display_id="m")\nupdate_display(pd.Series([1]).to_frame(), display_id="m")',
      '1 / 0',
    ]);
    const { notebook, files } = await runNotebook(given, { sandbox, parameters: { a: 1 } });
    const figure = '<Figure size 640x480 with 1 Axes>';
    expect(textsOf(notebook)).toEqual([
      [],
      ['That is installed already.\n'],
      ['(80, 20)'],
      [figure, 'between\n', figure],
      ['2\n'],
      ['   0\n0  1'],
      ['ZeroDivisionError: division by zero'],
    ]);
    expect(Object(notebook.cells[4]).outputs[0].data['image/png']).toMatch(/^iVBORw0KGgo/);
    expect([files, notebook.cells[1]]).toMatchObject([[], { id: 'twice', attachments }]);

    const older = await runNotebook(notebookOf(['1']), { sandbox, parameters: { a: 1 } });
    await expectValid(formatNotebook(notebook), formatNotebook(older.notebook));
  });
});
