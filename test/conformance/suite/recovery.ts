import fc from 'fast-check';
import { expect, test } from 'vitest';
import { answerOf, type Bench } from '../../support/backends.js';
import { stoppedOncePrinting } from '../../support/time-limits.js';

const SET_UP = `import os, random
data = [1, 2]
squares = (n * n for n in range(9))
next(squares)
saved = (random.getstate(), os.getcwd())`;
const DAMAGE = `data.append(3)
next(squares)
random.random()
os.chdir("/tmp")
print("before", end="")
`;
const CHECK = 'final_answer([data, next(squares), saved == (random.getstate(), os.getcwd())])';

export function recovery({ backend, fresh, open, confines }: Bench): void {
  test.for([
    ['an endless loop', 'timeout', 'while True: pass'],
    [
      'a loop that catches all',
      'timeout',
      'while True:\n    try:\n        while True: pass\n    except BaseException: pass',
    ],
    ['a long call into C', 'timeout', 'import re\nre.match("(a+)+$", "a" * 60 + "b")'],
    ['a sleep', 'timeout', 'import time\ntime.sleep(600)'],
    ['a wait that never ends', 'timeout', 'import asyncio\nawait asyncio.Event().wait()'],
    [
      'a deadlock',
      'timeout',
      'import threading\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()',
    ],
    [
      'large allocations',
      'out-of-memory',
      'hoard = []\nwhile True: hoard.append(b"x" * (8 << 20))',
    ],
    [
      'small allocations',
      'out-of-memory',
      'hoard = None\nwhile True: hoard = [hoard, b"x" * len(data) * 100]',
    ],
    ['one huge allocation', 'out-of-memory', 'b"x" * 1_000_000_000'],
    ['a hard exit', 'crashed', 'os._exit(3)'],
    ['an abort', 'crashed', 'os.abort()'],
    ['closing every descriptor', 'crashed', 'os.closerange(0, 1000)'],
  ] as const)('a cell is undone after %s', async ([_, status, code], { skip }) => {
    skip(status === 'out-of-memory' && !confines);
    const kernel = await fresh();
    await kernel.run(SET_UP);
    const attempt = (timeoutMs: number) => kernel.run(DAMAGE + code, { timeoutMs });
    const cell = await (status === 'timeout' ? stoppedOncePrinting(attempt) : attempt(60_000));
    expect(cell).toMatchObject({
      status,
      state: 'restored',
      stdout: 'before',
      exitCode: status === 'timeout' ? 124 : 1,
    });
    expect(cell.error?.message).toBeTruthy();
    expect(await answerOf(kernel, CHECK)).toEqual([[1, 2], 1, true]);
  });

  test('a cell that times out is told where it was, even within a call into C', async () => {
    const kernel = await fresh();
    await kernel.run('def total():\n    print("in", flush=True); return sum(range(10 ** 12))');
    const attempt = (timeoutMs: number) => kernel.run('n = 1\nn = total()', { timeoutMs });
    const cell = await stoppedOncePrinting(attempt);
    expect([cell.stdout, cell.stderr, cell.state]).toEqual(['in\n', '', 'restored']);
    expect(
      cell.error?.traceback.replace(/cell \d+|\d+ ms/g, '_'),
    ).toBe(`Traceback (most recent call last):
  File "<_>", line 2, in <module>
    n = total()
  File "<_>", line 2, in total
Timeout: the cell ran past its time limit of _
`);
  });

  test.skipIf(backend === 'wasm')(
    'so is one that has threads, whichever of them is running',
    async () => {
      const kernel = await fresh();
      const code = `import threading
def spin():
    while True: pass
for _ in range(4): threading.Thread(target=spin, daemon=True).start()
print("in", flush=True); threading.Event().wait()`;
      const cell = await stoppedOncePrinting((timeoutMs) => kernel.run(code, { timeoutMs }));
      expect(cell.error?.traceback).toMatch(
        /^Traceback.*\n {2}File "<cell \d+>", line 5, in <module>\n.*\nTimeout/,
      );
    },
  );

  test.runIf(confines)('a MemoryError that the cell catches is its own affair', async () => {
    const cell = await (await fresh()).run(
      'try:\n    b"x" * 1_000_000_000\nexcept MemoryError:\n    print("caught")',
    );
    expect(cell).toMatchObject({ status: 'ok', state: 'kept', stdout: 'caught\n' });
  });

  test('memoised recursion 900 deep is no crash', async () => {
    const code = `import functools, sys
sys.setrecursionlimit(5000)
@functools.cache
def depth(n): return n and 1 + depth(n - 1)
depth(900)`;
    expect((await (await fresh()).run(code)).value).toBe('900');
  });

  test('a restored handle keeps its file and its position', async () => {
    const kernel = await fresh();
    await kernel.writeFile('in.txt', 'abcdef');
    await kernel.run(
      'log = open("a.txt", "w")\nsource = open("in.txt", "rb", buffering=0)\nsource.read(2)',
    );
    const stopped =
      'source.read(2)\nlog.close()\nother = open("b.txt", "w")\nimport os\nos._exit(1)';
    expect(await kernel.run(stopped)).toMatchObject({
      state: 'restored',
      files: [{ name: 'b.txt' }],
    });

    const code =
      'log.write("a")\nlog.close()\nfinal_answer([open("a.txt").read(), open("b.txt").read(), source.read().decode()])';
    expect(await answerOf(kernel, code)).toEqual(['a', '', 'cdef']);
  });

  test('a database that the stopped cell changed is not restored over', async () => {
    const kernel = await fresh();
    const connect = 'import os, sqlite3\ndb = sqlite3.connect("d.db")\n';
    await kernel.run(
      `${connect}db.execute("create table t(x)")\ndb.execute("insert into t values (0)")`,
    );
    const stopped =
      'db.executemany("insert into t values (?)", [(1,)] * 3000)\ndb.commit()\nos._exit(1)';
    expect(await kernel.run(stopped)).toMatchObject({
      state: 'restored',
      dropped: [{ name: 'db' }],
    });
    expect(
      (await kernel.run(`${connect}db.execute("select count(*) from t").fetchone()`)).value,
    ).toBe('(3001,)');
  });

  test('a cell that needs a new runner lists a file that it changed and left as large', async () => {
    const kernel = await fresh();
    await kernel.writeFile('given', 'a');
    await kernel.run(
      'import os\nopen("made", "w").close()\nopen("changed", "w").close()\nos.pipe()',
    );
    const cell = await kernel.run('os.utime("changed", (1, 1))\nos._exit(1)');
    expect(cell).toMatchObject({ state: 'restored', files: [{ name: 'changed' }] });
  });

  test('a cell is undone beside a large file', async () => {
    const kernel = await fresh();
    await kernel.run('import os\nwith open("big", "wb") as file: file.write(bytes(15 << 20))');
    expect((await kernel.run('os._exit(1)')).state).toBe('restored');
  });

  test('a log that is appended to is restored, with nothing written twice', async () => {
    const kernel = await fresh();
    await kernel.run('import os\nlog = open("log", "a")\nlog.write("a")');
    expect((await kernel.run('log.write("b")\nlog.flush()\nos._exit(1)')).state).toBe('restored');
    expect((await kernel.run('log.write("c")\nlog.close()\nopen("log").read()')).value).toBe(
      "'abc'",
    );
  });

  test('a cell that is aborted before its turn never runs', async () => {
    const kernel = await fresh();
    const stop = new AbortController();
    const first = kernel.run('while True: pass', { signal: stop.signal });
    const skipped = await kernel.run('ran = True', { signal: AbortSignal.timeout(20) });
    expect(skipped).toMatchObject({ status: 'aborted', state: 'kept' });
    stop.abort();
    await first;
    expect((await kernel.run('ran')).error?.name).toBe('NameError');
  });

  test("a stop that races a cell's end is reported truthfully", async () => {
    const kernel = await fresh();
    await kernel.run('count = 0');
    let expected = 0;
    for (const spins of fc.sample(fc.integer({ min: 0, max: 60_000 }), { seed: 2, numRuns: 200 })) {
      const cell = await kernel.run(`count += 1\nfor _ in range(${spins}): pass`, {
        timeoutMs: 1 + (spins % 9),
      });
      expect(['ok kept', 'timeout restored']).toContain(`${cell.status} ${cell.state}`);
      if (cell.status === 'ok') expected += 1;
    }
    expect((await kernel.run('count')).value).toBe(String(expected));
  });

  test('stops amid file operations and memory growth leave everything sound', async () => {
    const kernel = await open();
    await kernel.run('import os, shutil\nkept = list(range(1000))');
    const churn = `hoard = []
while True:
    os.makedirs("a/b", exist_ok=True)
    with open("a/b/new", "wb") as file: file.write(b"x" * 5000)
    os.replace("a/b/new", "a/done")
    shutil.rmtree("a/b")
    hoard = hoard[-300:] + [b"x" * 300_000]`;
    const check = `names = [os.path.join(top, name) for top, _, names in os.walk(".") for name in names]
final_answer([sum(kept), all(map(os.path.isfile, names)), not os.path.exists("a/done") or open("a/done").read() == "x" * 5000])`;

    for (const timeoutMs of fc.sample(fc.integer({ min: 5, max: 60 }), { seed: 3, numRuns: 30 })) {
      expect((await kernel.run(churn, { timeoutMs })).state).toBe('restored');
      expect(await answerOf(kernel, check)).toEqual([499_500, true, true]);
    }
  });

  test('cells sent at once run in order', async () => {
    const kernel = await fresh();
    const cells = await Promise.all(
      ['n = 1', 'n += 1\nn', 'n * 5'].map((code) => kernel.run(code)),
    );
    expect(cells.map((cell) => cell.value)).toEqual([undefined, '2', '10']);
  });

  test.runIf(confines)('a reset forgets variables, patches, handles and files', async () => {
    const kernel = await fresh();
    await kernel.run(`import math, os, tempfile
math.pi = 3
os.environ["LEFT"] = "1"
left = open("a.txt", "w")
os.chdir(tempfile.gettempdir())
open("b.txt", "w").close()`);
    await kernel.reset();
    const code = `import math, os, tempfile
tmp = tempfile.gettempdir()
final_answer(["left" in globals(), math.pi > 3, "LEFT" in os.environ, os.listdir(), os.listdir(tmp), os.getcwd() == tmp])`;
    expect(await answerOf(kernel, code)).toEqual([false, true, false, [], [], false]);
  });

  test('each kernel and each reset draws its own random numbers, with one hash seed', async () => {
    const code =
      'import os, random\nfinal_answer([random.random(), os.urandom(8).hex(), hash("a")])';
    const draws = [
      await answerOf(await open(), code),
      await answerOf(await fresh(), code),
      await answerOf(await fresh(), code),
    ];
    const distinct = [0, 1, 2].map(
      (index) => new Set(draws.map((draw) => Object(draw)[index])).size,
    );
    expect(distinct).toEqual([3, 3, 1]);
  });
}
