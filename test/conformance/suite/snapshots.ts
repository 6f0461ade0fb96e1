import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createSandbox, type Kernel, type KernelOptions, tool } from '../../../src/index.js';
import { answerOf, type Bench, optionsFor } from '../../support/backends.js';

const DEFINITIONS = `import abc, collections, contextlib, dataclasses, enum, functools, json as j, typing
import xml.dom.minidom
from random import shuffle
T = typing.TypeVar("T")
rate = 2
@dataclasses.dataclass(frozen=True, slots=True)
class Row:
    n: int
    tags: tuple = dataclasses.field(default_factory=tuple)
def price(row, *, tax=1) -> int: return row.n * rate + tax
class Colour(enum.Enum):
    RED = 1
    def loud(self): return self.name + "!"
class Bits(enum.IntFlag):
    A = 1
    B = 2
class Shape(abc.ABC, typing.Generic[T]):
    kinds = []
    def __init_subclass__(cls, label): cls.kinds.append(label)
    @abc.abstractmethod
    def area(self): ...
class Square(Shape[int], label="square"):
    def __init__(self, side): super().__init__(); self.side = side
    def area(self): return self.side ** 2
    @functools.cached_property
    def half(self): return self.side / 2
    @property
    def twice(self): return self.side * 2
    @classmethod
    def unit(cls): return cls(1)
class Refusal(Exception):
    def __init__(self, code, why): super().__init__(f"{code}: {why}"); self.code = code
class Key:
    def __hash__(self): return zhash()
keys = set()
def zhash(): return 1
keys.add(Key())
Point = collections.namedtuple("Point", "x y")
class Movie(typing.TypedDict): title: str
def counter():
    n = 0
    def up(): nonlocal n; n += 1
    return up, lambda: n
up, count = counter()
up()
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@functools.singledispatch
def show(x): return "any"
show.register(int, lambda x: "int")
@contextlib.contextmanager
def five(): yield 5
rows = [Row(3)]
same, holder = rows, {"rows": rows, "colours": {Colour.RED}}
names = holder.keys()
square, refusal, point, both = Square(3), Refusal(7, "no"), Point(1, 2), Bits.A | Bits.B
area, groups, everything = square.area, collections.defaultdict(lambda: 9), globals()
chain = None
for n in range(200): chain = [chain]
with open("closed.txt", "w") as file: pass`;

const CHECKS = `rate = 5
up()
holder["new"] = 1
assert price(rows[0]) == 16 and price.__annotations__ == {"return": int}
assert isinstance(rows[0], Row) and same is rows is holder["rows"] and "new" in names
assert dataclasses.asdict(dataclasses.replace(rows[0], n=4)) == {"n": 4, "tags": ()} and Row(3) in {*rows}
assert Colour(1) is Colour["RED"] is next(iter(holder["colours"])) and Colour.RED.loud() == "RED!"
assert both == 3 and both & Bits.B is Bits.B and list(Colour) == [Colour.RED]
assert Shape.kinds == ["square"] and isinstance(square, Shape) and Shape.__abstractmethods__ == {"area"}
assert (area(), square.half, square.twice, Square.unit().area()) == (9, 1.5, 6, 1)
assert (refusal.code, str(refusal), point._replace(x=5), Movie(title="a")) == (7, "7: no", (5, 2), {"title": "a"})
assert (count(), fib(30), show(1), show(""), groups[0], len(keys)) == (2, 832040, "int", "any", 9, 1)
with five() as got: assert got == 5
assert everything is globals() and file.closed and file.name == "closed.txt"
assert xml.dom.minidom.parseString("<a/>") and shuffle.__self__ is __import__("random")._inst
final_answer(j.dumps(1))`;

const LOOK_AT_FILES = `import os, tempfile
def look(path):
    status = os.lstat(path)
    if os.path.islink(path): return os.readlink(path)
    found = [status.st_mode, status.st_mtime_ns // 1000]
    is_shut = status.st_mode & 0o500 != 0o500
    if is_shut: os.chmod(path, status.st_mode | 0o500)
    if os.path.isdir(path): found += [[name, look(f"{path}/{name}")] for name in os.listdir(path)]
    else: found += [status.st_size, __import__("zlib").crc32(open(path, "rb").read())]
    if is_shut: os.chmod(path, status.st_mode)
    return found
final_answer([look(".")[2:], look(tempfile.gettempdir())[2:]])`;

export function snapshots({ backend, fresh, open, sandbox }: Bench): void {
  /** Another kernel, from a snapshot of this one. */
  async function reopen(kernel: Kernel, options?: KernelOptions) {
    const { data, dropped } = await kernel.snapshot();
    return { later: await open({ ...options, from: data }), dropped };
  }
  const namesOf = (dropped: { name: string }[]) => dropped.map(({ name }) => name).sort();

  test('functions, classes, instances and aliases come back, twice over', async () => {
    const kernel = await fresh();
    expect((await kernel.run(DEFINITIONS)).error).toBeUndefined();
    const once = await reopen(kernel);
    expect((await once.later.run('')).dropped).toEqual([]);
    const twice = await reopen(once.later);
    const cell = await twice.later.run(CHECKS);
    expect([once.dropped, twice.dropped, cell.dropped, cell.error]).toEqual([
      [],
      [],
      [],
      undefined,
    ]);
  });

  test('so do the folder, the path, the environment, the generator and the cell count', async () => {
    const kernel = await fresh();
    await kernel.run(`import os, random, sys
os.mkdir("lib")
open("lib/helper.py", "w").write("class Thing: pass")
sys.path.append(os.path.abspath("lib"))
import helper
thing = helper.Thing()
os.chdir("lib")
os.environ["STAGE"] = "test"
del os.environ["MPLBACKEND"]
def fail(): raise ValueError("here")`);
    const { later } = await reopen(kernel);
    const look =
      'final_answer([os.listdir(), isinstance(thing, helper.Thing), os.environ["STAGE"], "MPLBACKEND" in os.environ, random.random()])';
    expect(await answerOf(later, look)).toEqual(await answerOf(kernel, look));
    expect((await later.run('fail()')).error?.traceback).toMatch(/<cell 3>.*<cell 1>.*def fail/s);
  });

  test('what cannot be saved or loaded is named, and costs nothing else', async () => {
    const kernel = await fresh();
    await kernel.run(`import os, sqlite3
def explode(): raise ValueError("not today")
class Bomb:
    def __reduce__(self): return explode, ()
class Writer:
    def __reduce__(self): return open, ("log.txt", "w")
class Crasher:
    def __reduce__(self): os._exit(1)
class LateCrasher:
    def __reduce__(self): return os._exit, (1,)
shared = [1]
bomb, writer, crasher, late = [Bomb(), shared], Writer(), Crasher(), LateCrasher()
holds_bomb, holds_shared = {"a": bomb}, [shared]
lazy, db, log = (n for n in shared), sqlite3.connect(":memory:"), open("log.txt", "w")
log.write("kept")
large = [str(n) for n in range(100_000)] + [lazy]`);
    const { later, dropped } = await reopen(kernel);
    expect(namesOf(dropped)).toEqual(['crasher', 'large', 'lazy', 'log', 'db'].sort());
    expect(await answerOf(kernel, 'final_answer(next(lazy))')).toBe(1);

    const cell = await later.run(
      'final_answer([holds_shared[0] is shared, open("log.txt").read()])',
    );
    expect(cell.answer?.value).toEqual([true, 'kept']);
    expect(namesOf(cell.dropped)).toEqual(
      ['bomb', 'holds_bomb', 'late', 'writer', ...namesOf(dropped)].sort(),
    );
    expect(cell.dropped).toContainEqual({ name: 'bomb', reason: 'not today' });
    expect((await later.run('1')).dropped).toEqual([]);
  });

  test('files come back exactly', async () => {
    const entry = fc.record({
      path: fc.array(fc.constantFrom('a', 'z', '7', '2', 'é b', '.git'), {
        minLength: 1,
        maxLength: 3,
      }),
      root: fc.constantFrom('"."', 'tempfile.gettempdir()'),
      kind: fc.constantFrom('file', 'folder', 'link'),
      size: fc.constantFrom(0, 1, 8192, 131_072, 140_000),
      mode: fc.constantFrom(0o755, 0o600, 0o444, 0),
    });
    const steps = fc
      .sample(entry, { seed: 4, numRuns: 60 })
      .map(
        ({ path, root, kind, size, mode }) =>
          `make(os.path.join(${root}, "${path.join('/')}"), "${kind}", ${size}, ${mode})`,
      );
    const kernel = await fresh();
    const made = await kernel.run(`import contextlib, os, tempfile
modes = []
def make(path, kind, size, mode):
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if kind == "link": return os.symlink("../nowhere", path)
        if kind == "folder": os.mkdir(path)
        else:
            with open(path, "xb") as file: file.write(os.urandom(size))
        os.utime(path, (1e9, 1e9 + size))
        modes.append((path, mode))
${steps.join('\n')}
for path, mode in sorted(modes, reverse=True): os.chmod(path, mode)`);
    expect(made.error).toBeUndefined();
    const { later, dropped } = await reopen(kernel);
    expect(dropped).toEqual([]);
    expect(await answerOf(later, LOOK_AT_FILES)).toEqual(await answerOf(kernel, LOOK_AT_FILES));
  });

  test.skipIf(backend === 'wasm')('hard links stay one file, and holes take no room', async () => {
    const kernel = await fresh();
    // Under Landlock no file may be longer than the disk.
    const half = backend === 'landlock' ? 2 ** 22 : 2 ** 33;
    await kernel.run(`import os
with open("sparse", "wb") as file: file.seek(${half}); file.write(b"x"); file.truncate(2 * ${half})
os.link("sparse", "other")
os.mkfifo("pipe")`);
    const { data } = await kernel.snapshot();
    expect(data.length).toBeLessThan(100_000);
    const look = `file = open("other", "rb")\nfile.seek(${half})\nfinal_answer([os.path.samefile("sparse", "other"), os.path.getsize("other"), file.read(2).hex(), sorted(os.listdir())])`;
    expect(await answerOf(await open({ from: data }), look)).toEqual([
      true,
      2 * half,
      '7800',
      ['other', 'pipe', 'sparse'],
    ]);
  });

  test('a kernel that is closed comes back at the same paths', async () => {
    const kernel = await open();
    await kernel.run('import os, tempfile\npaths = [os.getcwd(), tempfile.mkdtemp()]');
    const { data } = await kernel.snapshot();
    await kernel.close();
    const look = 'final_answer([paths[0] == os.getcwd(), os.path.isdir(paths[1])])';
    expect(await answerOf(await open({ from: data }), look)).toEqual([true, true]);
  });

  test('a fork has the tools and both languages, goes its own way, and resets to its start', async () => {
    const input = z.object({ n: z.int() });
    const twice = tool({ name: 'twice', description: '', input, execute: ({ n }) => n * 2 });
    const kernel = await open({ tools: [twice] });
    const script = { language: 'javascript' };
    await kernel.run('items = [1]\nalias = twice\nopen("f", "w").write("a")');
    await kernel.run('const seen = new Map([["n", 1]]); const up = () => seen.set("n", 2)', script);

    const twin = await kernel.fork();
    onTestFinished(() => twin.close());
    await twin.run('items.append(alias(1))\nopen("f", "w").write("b")');
    await twin.run('up()', script);
    const look = async (each: Kernel) => [
      await answerOf(each, 'final_answer([items, open("f").read()])'),
      await answerOf(each, 'final_answer(await twice({ n: seen.get("n") }))', script),
    ];
    expect(await look(twin)).toEqual([[[1, 2], 'b'], 4]);
    expect(await look(kernel)).toEqual([[[1], 'a'], 2]);
    await twin.reset();
    expect(await look(twin)).toEqual([[[1], 'a'], 2]);
  });

  test('a snapshot that is damaged or too large is refused, with the reason', async () => {
    const kernel = await fresh();
    await kernel.run('x = 1\nopen("f", "wb").write(bytes(3 << 20))');
    const { data } = await kernel.snapshot();
    const places = fc.sample(fc.nat(data.length - 1), { seed: 1, numRuns: 40 });
    const spoilt = places.flatMap((at) => [
      data.subarray(0, at),
      data.with(at, (data[at] ?? 0) ^ 1),
    ]);
    for (const from of spoilt) {
      await expect(sandbox().open({ from })).rejects.toMatchObject({ code: 'state-damaged' });
    }
    if (backend === 'local') return;
    const small = await createSandbox({ ...optionsFor(backend), limits: { diskMb: 1 } });
    onTestFinished(() => small.close());
    await expect(small.open({ from: data })).rejects.toThrow(/limits.diskMb/);
  });

  test.for([
    ['a pipe', 'held = os.fdopen(os.pipe()[0])', 'pass'],
    [
      'a gzip file that it appended to',
      'import gzip\nheld = gzip.open("f.gz", "at")',
      'held.write("b")\nheld.flush()',
    ],
    [
      'a transaction that it rolled back',
      'import sqlite3\nheld = sqlite3.connect("d.db")\nheld.execute("create table t(x)")\nheld.execute("insert into t values (0)")\nNone',
      'held.rollback()',
    ],
  ])('a stop keeps the other variables, and names %s', async ([_, setUp, work]) => {
    const kernel = await fresh();
    await kernel.run(`import os\ndata = [1]\n${setUp}`);
    for (const dropped of [['held'], []]) {
      const cell = await kernel.run(`data.clear()\n${dropped.length ? work : ''}\nos._exit(1)`);
      expect([cell.state, namesOf(cell.dropped)]).toEqual(['restored', dropped]);
      expect(await answerOf(kernel, 'final_answer([data, "held" in globals()])')).toEqual([
        [1],
        false,
      ]);
    }
  });

  test('a listing that a stopped cell used up is whole again, or is named', async () => {
    const kernel = await fresh();
    await kernel.run('import os\nfor name in "abc": open(name, "w").close()\nheld = os.scandir()');
    const { state, dropped } = await kernel.run('list(held)\nos._exit(1)');
    const left = await answerOf(kernel, 'final_answer(len(list(globals().get("held", "none"))))');
    expect([state, left]).toEqual(['restored', namesOf(dropped).includes('held') ? 4 : 3]);
  });
}
