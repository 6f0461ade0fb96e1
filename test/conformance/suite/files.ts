import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tool } from '../../../src/index.js';
import { answerOf, type Bench } from '../../support/backends.js';
import { readableFolder } from '../../support/docker.js';
import { scratchFolder } from '../../support/scratch.js';

export function files({ fresh, open, confines, backend }: Bench): void {
  test.each([0, 5, 2 ** 20, 3 * 2 ** 20 + 1])('%i bytes go in and out unchanged', async (size) => {
    const kernel = await fresh();
    const data = randomBytes(size);
    await kernel.writeFile('in/données 1.bin', data);
    const cell = await kernel.run('import shutil\nshutil.copy("in/données 1.bin", "out.bin")');
    expect(cell.files).toEqual([{ name: 'out.bin', size, mediaType: 'application/octet-stream' }]);

    const copy = await kernel.readFile('out.bin');
    expect(copy.constructor).toBe(Uint8Array);
    expect(data.equals(copy)).toBe(true);
  });

  test('a cell lists only what it made or changed', async () => {
    const kernel = await fresh();
    const namesAfter = async (code: string) =>
      (await kernel.run(code)).files.map(({ name }) => name);
    await kernel.writeFile('given.txt', 'a');
    expect(await namesAfter('from pathlib import Path\nPath("given.txt").read_text()')).toEqual([]);
    expect(
      await namesAfter(
        'Path("d").mkdir()\nPath("d/x.csv").touch()\nPath("__proto__").touch()\n1 / 0',
      ),
    ).toEqual(['__proto__', 'd/x.csv']);
    expect(
      await namesAfter('Path("d/x.csv").unlink()\nPath("link").symlink_to("given.txt")'),
    ).toEqual([]);
    for (const letter of 'bcdefg') {
      expect(await namesAfter(`Path("given.txt").write_text("${letter}")`)).toEqual(['given.txt']);
    }
  });

  test.runIf(backend !== 'wasm')('a report is listed after 12,000 other files', async () => {
    const code = 'for name in [*range(12_000), "report"]: open(str(name), "w").close()';
    const { files } = await (await open({}, {})).run(code);
    expect([files.length, files.at(-1)?.name]).toEqual([12_001, 'report']);
  });

  test.runIf(backend !== 'wasm')(
    'sparse files past the disk limit are left out, by name',
    async () => {
      const code =
        'for n in (9, 10, 11): open(str(n), "w").truncate(n << 20)\nopen("a", "w").write("a")';
      expect(await (await fresh()).run(code)).toMatchObject({
        files: [{ name: '9' }, { name: 'a' }],
        leftOut: ['11', '10'].map((name) => ({ name, reason: expect.stringContaining('diskMb') })),
      });
    },
  );

  test.each([
    ['python', 'final_answer([give("a"), give("b"), open("out/r (2).txt").read()])'],
    [
      'js',
      'final_answer([await give({ text: "a" }), await give({ text: "b" }), await readFile("out/r (2).txt", "utf8")])',
    ],
  ])(
    "a tool's files go to the working folder, and replace none, from %s",
    async (language, code) => {
      const give = tool({
        name: 'give',
        description: '',
        input: { properties: { text: {} } },
        execute: ({ text }) => ({ file: new File([String(text)], 'out/r.txt') }),
      });
      const cell = await (await open({ tools: [give] })).run(code, { language });
      expect(cell.answer?.value).toEqual([{ file: 'out/r.txt' }, { file: 'out/r (2).txt' }, 'b']);
      expect(cell.files).toHaveLength(2);
    },
  );

  test("a tool's file cannot be named out of the working folder", async () => {
    const tools = [tool({ name: 'give', description: '', execute: () => new File([], '../a') })];
    expect((await (await open({ tools })).run('give()')).error?.message).toMatch(/is no file name/);
  });

  test('a name that only looks like that of a file is told so', async () => {
    const cell = await (await fresh()).run('open("e\\u0301", "w").close()\nopen("\\u00e9")');
    expect(cell.error?.traceback).toContain("Did you mean: 'e\\u0301'?");
  });

  test('a file that is left open is flushed when its cell ends', async () => {
    const kernel = await fresh();
    const first = await kernel.run(
      'import csv\nwriter = csv.writer(open("a.csv", "w"))\nwriter.writerow([1])',
    );
    const second = await kernel.run(
      'writer.writerow([2])\nb = open("b", "wb")\nb.write(b"x")\nfinal_answer(result=0)',
    );
    expect([...first.files, ...second.files].map(({ size }) => size)).toEqual([3, 6, 1]);
  });

  test('a name that is not UTF-8 is kept exactly, or refused', async () => {
    const code = `import os
open("100% é", "w").close()
try: open(b"caf\\xe9.txt", "w").close()
except OSError: final_answer(os.listdir() == ["100% é"])
final_answer(b"caf\\xe9.txt" in os.listdir(b"."))`;
    expect(await answerOf(await fresh(), code)).toBe(true);
  });

  test.runIf(confines)('a mount can be read in place, and not changed', async () => {
    const parent = scratchFolder();
    const folder = join(parent, 'data');
    mkdirSync(join(folder, 'a b'), { mode: 0o700, recursive: true });
    // Node's permission model has trouble with paths that begin with one another.
    const siblings = ['data2', 'log1', 'log2', 'log'].map((name) => join(parent, name));
    for (const path of siblings) writeFileSync(path, '');
    writeFileSync(join(folder, 'a b', 'big.bin'), Buffer.alloc(3 << 20, 'xyz'), { mode: 0o600 });
    writeFileSync(join(folder, 'one.txt'), 'one');
    // No container runs as root, so there private files must be an ordinary user's.
    if (backend === 'docker' && process.getuid?.() === 0)
      execFileSync('chown', ['-R', '54321', parent]);
    const mounts = [{ source: folder, target: '/data' }, join(folder, 'one.txt'), ...siblings];
    const kernel = await open({}, { mounts, limits: { diskMb: 1 } });

    // Landlock leaves each where it is.
    const [data, one] =
      backend === 'landlock' ? [folder, join(folder, 'one.txt')] : ['/data', '/mnt/one.txt'];

    const code = `import os
file = open("${data}/a b/big.bin", "rb")
file.seek(-3, 2)
final_answer([file.read(), len(open(file.name, "rb").read()), sorted(os.listdir("${data}")), open("${one}").read()])`;
    expect(await answerOf(kernel, code)).toEqual([
      new TextEncoder().encode('xyz'),
      3 << 20,
      ['a b', 'one.txt'],
      'one',
    ]);
    for (const change of [
      `open("${data}/new", "w")`,
      `open("${one}", "a")`,
      `os.remove("${data}/one.txt")`,
      `os.chmod("${one}", 0o777)`,
    ]) {
      expect((await kernel.run(change)).error?.message, change).toMatch(/Read-only|Permission/);
    }
    expect(readFileSync(join(folder, 'one.txt'), 'utf8')).toBe('one');
  });

  test.runIf(confines)('a mount at its own path works, though that is under /tmp', async () => {
    const folder = readableFolder();
    writeFileSync(join(folder, 'one.txt'), 'one');
    const options = { mounts: [{ source: folder, target: folder }] };
    const kernel = await open({}, options);
    const read = `open("${folder}/one.txt").read()`;
    const cell = await kernel.run(read);
    expect([cell.value, cell.files, cell.leftOut]).toEqual(["'one'", [], undefined]);
    expect((await kernel.run(`open("${folder}/new", "w")`)).status).toBe('error');

    const woken = await open({ from: (await kernel.snapshot()).data }, options);
    expect((await woken.run(read)).value).toBe("'one'");
    await woken.reset();
    expect((await woken.run(read)).value).toBe("'one'");
  });

  test('a file is not written through a link that leads out of the folder', async () => {
    const kernel = await fresh();
    await kernel.run(
      'import os\nos.symlink("/tmp", "out")\nos.mkdir("real")\nos.symlink("real", "in")',
    );
    await expect(kernel.writeFile('out/new/a', 'x')).rejects.toThrow(/out of the working folder/);
    await kernel.writeFile('in/a', 'x');
    expect((await kernel.run('os.listdir("real")')).value).toBe("['a']");
  });

  test('a module in the working folder can be imported', async () => {
    const kernel = await fresh();
    expect((await kernel.run('import prices')).error?.name).toBe('ModuleNotFoundError');
    await kernel.writeFile('prices.py', 'tea = 3');
    expect(await kernel.run('import prices\nprices.tea')).toMatchObject({ value: '3', files: [] });
  });

  test.each(['../../x', '/etc/passwd', 'a/../../x', '', '.', 'a/', 'a\0b'])(
    'the name %j is refused',
    async (name) => {
      const kernel = await fresh();
      await expect(kernel.writeFile(name, '')).rejects.toThrow(/inside the working folder/);
      await expect(kernel.readFile(name)).rejects.toMatchObject({ code: 'file-error' });
    },
  );

  test('reading what is no file says why', async () => {
    const kernel = await fresh();
    await kernel.run('import os\nos.mkdir("folder")\nos.symlink("/dev/urandom", "endless")');
    await expect(kernel.readFile('missing')).rejects.toThrow(/"missing".*No such file/);
    await expect(kernel.readFile('folder')).rejects.toThrow(/not a regular file/);
    await expect(kernel.readFile('endless')).rejects.toThrow(/not a regular file/);
  });

  test.runIf(confines).each([
    ['one large file', 'with open("a", "wb") as file:\n    while True: file.write(bytes(1 << 20))'],
    ['many empty files', 'for n in range(1_000_000): open(f"{tmp}/{n}", "w").close()'],
    ['many folders', 'import os\nfor n in range(1_000_000): os.mkdir(str(n))'],
    [
      'files in folders that cannot be listed',
      'import os\nos.mkdir("shut", 0o300)\nfor n in range(40):\n    with open(f"shut/{n}", "wb") as file: file.write(bytes(1 << 20))',
    ],
    [
      'deleted files held open',
      'import tempfile\nheld = []\nwhile True:\n    held.append(tempfile.TemporaryFile())\n    held[-1].write(bytes(1 << 20))',
    ],
    [
      'both folders together',
      'for name in ("a", f"{tmp}/b"):\n    with open(name, "wb") as file: file.write(bytes(10 << 20))',
    ],
  ])('the disk limit holds for %s', async (_, code) => {
    const cell = await (await fresh()).run(`import tempfile\ntmp = tempfile.gettempdir()\n${code}`);
    expect(cell.error?.message).toMatch(/No space left/);
  });

  test('deleting a file frees its space', async () => {
    const code = `import os
for _ in range(5):
    with open("a", "wb") as file: file.write(bytes(10 << 20))
    os.remove("a")
final_answer(os.listdir())`;
    expect(await answerOf(await fresh(), code)).toEqual([]);
  });

  test.runIf(confines)('a write that does not fit leaves the old file as it was', async () => {
    const kernel = await fresh();
    await kernel.writeFile('filler', new Uint8Array(10 << 20));
    await kernel.writeFile('a', 'old');
    await expect(kernel.writeFile('a', new Uint8Array(10 << 20))).rejects.toThrow(/limits.diskMb/);
    await expect(kernel.writeFile('a', new Uint8Array(17 << 20))).rejects.toThrow(/16 MB of disk/);
    expect(
      await answerOf(kernel, 'import os\nfinal_answer([sorted(os.listdir()), open("a").read()])'),
    ).toEqual([['a', 'filler'], 'old']);
  });
}
