/** Each step saves only what it notices. `changes` would hide a miss, as it looks at every file. */
import { describe, expect, test } from 'vitest';
import type { Kernel } from '../../src/index.js';
import { AVAILABLE, optionsFor } from '../support/backends.js';
import { evaluate, folderWith, openOn, run } from './folders.js';

const PROJECT = { 'a/b/file': 'old', 'c/d/file': 'old', 'e/file': 'old' };
const MAP = 'import mmap\nfile = open("a/b/file", "r+b")';

describe.for(AVAILABLE)('a step on %s notices', (backend) => {
  const isWasm = backend === 'wasm';

  async function start() {
    const { sandbox, kernel } = await openOn(folderWith(PROJECT), optionsFor(backend));
    /** What a kernel that is woken from the saved state finds in a file. */
    const saved = async (name: string) => {
      const woken = await sandbox.open({ from: (await kernel.snapshot()).data });
      return evaluate(woken, `Path("${name}").read_text() if os.path.exists("${name}") else None`);
    };
    return { kernel, saved };
  }

  const written = async (kernel: Kernel, code: string) =>
    (await run(kernel, code)).files.map(({ name }) => name).sort();

  test('a write through a mapping that is closed', async () => {
    const { kernel, saved } = await start();
    const code = 'with file, mmap.mmap(file.fileno(), 0) as view: view[:] = view[:].upper()';
    await run(kernel, `${MAP}\n${code}`);
    expect(await saved('a/b/file')).toBe('OLD');
  });

  test.skipIf(isWasm)('a write through a mapping, while the file stays open', async () => {
    const { kernel, saved } = await start();
    await run(kernel, MAP);
    await run(kernel, 'with mmap.mmap(file.fileno(), 0) as view: view[:] = b"new"');
    expect(await saved('a/b/file')).toBe('new');
  });

  test.skipIf(isWasm)("a write through another process's mapping, with no descriptor", async () => {
    const { kernel, saved } = await start();
    await run(
      kernel,
      `import mmap, time
ready, tell = os.pipe()
if os.fork() == 0:
    file = open("a/b/file", "r+b")
    view = mmap.mmap(file.fileno(), 0)
    os.closerange(file.fileno(), file.fileno() + 2)
    view[:] = b"new"
    os.write(tell, b"!")
    time.sleep(600)
os.read(ready, 1)`,
    );
    expect(await saved('a/b/file')).toBe('new');
  });

  test('a write to a file that was opened in an earlier step', async () => {
    const { kernel } = await start();
    await run(kernel, 'file = open("a/b/file", "a")');
    await run(kernel, '');
    expect(await written(kernel, 'file.write("+")')).toEqual(['a/b/file']);
  });

  test('folders that trade places, and later writes in them', async () => {
    const { kernel, saved } = await start();
    await run(kernel, 'shutil.move("a", "x"); shutil.move("c", "a"); shutil.move("x", "c")');
    expect([await saved('a/b/file'), await saved('c/b/file')]).toEqual([null, 'old']);
    await run(kernel, 'shutil.move("a", "x"); shutil.move("c", "a"); shutil.move("x", "c")');
    expect(await written(kernel, 'Path("a/b/file").write_text("newer")')).toEqual(['a/b/file']);
  });

  test('writes in a new folder, and in one that was made again', async () => {
    const { kernel } = await start();
    await run(kernel, 'shutil.rmtree("a"); os.makedirs("a/b"); os.makedirs("c/d/new/deep")');
    const code = 'for name in ("a/b/x", "c/d/new/deep/x"): Path(name).touch()';
    expect(await written(kernel, code)).toEqual(['a/b/x', 'c/d/new/deep/x']);
  });

  test.skipIf(isWasm).for([
    ['that stays', 'e/link', ''],
    ['that is removed', 'e/link', 'os.remove(link)'],
    ['that is replaced', 'e/link', 'os.remove(link); Path(link).touch()'],
    ['in a folder that is removed', 'new/link', 'shutil.rmtree("new")'],
  ])('a write through a hard link %s', async ([, link, after]) => {
    const { kernel, saved } = await start();
    await run(
      kernel,
      `link = "${link}"; os.makedirs(os.path.dirname(link), exist_ok=True)
os.link("a/b/file", link); Path(link).write_text("newer"); ${after}`,
    );
    expect(await saved('a/b/file')).toBe('newer');
  });

  test.runIf(backend === 'docker')('a write after more events than Linux queues', async () => {
    const { kernel } = await start();
    const code = `for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
    os.utime("e/file"); os.utime("c/d/file")
Path("a/b/file").write_text("newer")`;
    expect(await written(kernel, code)).toContain('a/b/file');
  });

  test.runIf(backend === 'docker')('writes after a cell has taken its descriptor', async () => {
    const { kernel } = await start();
    const code = 'os.dup2(os.open("e/file", os.O_RDONLY), 63); Path("a/b/file").write_text("1")';
    expect(await written(kernel, code)).toEqual(['a/b/file']);
    expect(await written(kernel, 'Path("c/d/file").write_text("2")')).toEqual(['c/d/file']);
    expect(await evaluate(kernel, 'os.read(63, 9).decode()')).toBe('old');
  });

  test('what a stopped cell wrote before its files were listed', async () => {
    const { sandbox } = await openOn(folderWith(PROJECT), optionsFor(backend));
    const stop = new AbortController();
    const execute = () => stop.abort();
    const kernel = await sandbox.open({
      tools: [{ name: 'stop', description: 'Stops.', execute }],
    });
    await run(kernel, 'n = 1');
    const code = 'Path("a/b/file").write_text("newer")\nstop()\nwhile True: pass';
    await kernel.run(code, { signal: stop.signal }).catch(() => {});
    const woken = await sandbox.open({ from: (await kernel.snapshot()).data });
    expect(await evaluate(woken, '[n, Path("a/b/file").read_text()]')).toEqual([1, 'newer']);
  });
});
