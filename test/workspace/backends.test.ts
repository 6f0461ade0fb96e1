import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { AVAILABLE, optionsFor } from '../support/backends.js';
import { descendantsOf, stillAlive, watchDescendants } from '../support/processes.js';
import {
  commitAll,
  evaluate,
  folderWith,
  git,
  namesIn,
  openOn,
  run,
  summaryOf,
  type Tree,
  treeOf,
  write,
} from './folders.js';

const PROJECT: Tree = {
  '.gitignore': 'build/\n',
  'src/a.py': 'n = 1\n',
  'src/deep/b.py': 'b\n',
  'docs/one.md': '1\n',
  'docs/two.md': '2\n',
  'was-file': 'f\n',
  'was-folder/x': 'x\n',
  'run.sh': 'true\n',
  'data.bin': Buffer.from([0, 255, 1]),
  latest: { link: 'src/a.py' },
};

const EDITS = `Path("src/a.py").write_text("n = 2\\n")
shutil.rmtree("src/deep")
shutil.rmtree("docs"); os.mkdir("docs"); Path("docs/two.md").write_text("2\\n")
os.remove("was-file"); os.mkdir("was-file"); Path("was-file/in side é.txt").write_text("in")
shutil.rmtree("was-folder"); Path("was-folder").write_text("now\\r\\n")
os.chmod("run.sh", 0o755)
Path("data.bin").write_bytes(bytes([0, 254]))
os.remove("latest"); os.symlink("docs/two.md", "latest")
for folder in ("build", "src/__pycache__", ".pytest_cache"):
    os.mkdir(folder); Path(folder, "made").write_text("made")`;

const CHANGED = [
  'changed data.bin',
  'removed docs/one.md',
  'changed latest',
  'changed run.sh',
  'changed src/a.py',
  'removed src/deep/b.py',
  'removed was-file',
  'added was-file/in side é.txt',
  'added was-folder',
  'removed was-folder/x',
];

describe.for(AVAILABLE)('a workspace on %s', (backend) => {
  const options = optionsFor(backend);

  test('every kind of change is private, outlives a snapshot, and is applied as git would', async () => {
    const [folder, other] = [commitAll(folderWith(PROJECT)), commitAll(folderWith(PROJECT))];
    const before = treeOf(folder);
    const { sandbox, kernel } = await openOn(folder, options);
    expect(await summaryOf(kernel)).toEqual([]);
    const cell = await run(kernel, EDITS);
    expect(cell.files.map(({ name }) => name)).toContain('src/a.py');
    expect(cell.files.map(({ name }) => name)).not.toContain('.gitignore');
    expect(await summaryOf(kernel)).toEqual(CHANGED);

    const woken = await sandbox.open({ from: (await kernel.snapshot()).data });
    const changes = await woken.changes();
    expect(changes.diff).toBe((await kernel.changes()).diff);
    expect(changes.leftOut.map(({ name }) => name)).toEqual(['build/made']);
    expect(
      await evaluate(woken, '[Path("build/made").read_text(), os.path.exists("src/deep")]'),
    ).toEqual(['made', false]);
    expect(treeOf(folder)).toEqual(before);

    await sandbox.close();
    await changes.apply();
    git(other, 'apply', changes.diff);
    expect(treeOf(folder)).toEqual(treeOf(other));
    expect(treeOf(folder)).toMatchObject({
      'run.sh': { program: 'true\n' },
      'was-folder': 'now\r\n',
    });
  });

  test('a folder that was emptied outlives a snapshot, and is still the current one', async () => {
    const folder = folderWith({ 'out/old': '', 'top/inner/old': '', other: '' });
    const { sandbox, kernel } = await openOn(folder, options);
    await run(kernel, 'os.remove("out/old"); shutil.rmtree("top/inner"); os.chdir("out")');
    const { data } = await kernel.snapshot();

    for (const other of ['', 'edited']) {
      write(folder, { other });
      const woken = await sandbox.open({ from: data });
      expect(await evaluate(woken, '[Path.cwd().name, os.listdir("../top")]')).toEqual(['out', []]);
      expect(await summaryOf(woken)).toEqual(['removed out/old', 'removed top/inner/old']);
    }
  });

  test('writeFile leaves a program one that can be run', async () => {
    const { kernel } = await openOn(folderWith({ 'run.sh': { program: 'true\n' } }), options);
    await kernel.writeFile('run.sh', 'false\n');
    expect((await kernel.changes()).diff).toMatch(/^index \S+ 100755$/m);
  });

  test.runIf(backend === 'landlock')(
    'files that pass diskMb together cost no variables',
    async () => {
      const { kernel } = await openOn(folderWith({ a: '' }), { ...options, limits: { diskMb: 4 } });
      await run(kernel, 'n = 5');
      await kernel.run(`files = [open(str(each), "wb", 0) for each in range(20)]
for file in files: file.write(bytes(3 << 20))`);
      expect(await evaluate(kernel, 'n')).toBe(5);
    },
  );

  test('it may be larger than diskMb, which still holds, and is in no snapshot', async () => {
    const large = randomBytes(12 * 2 ** 20);
    const folder = folderWith({ 'large.bin': large, 'a.txt': 'a' });
    const { kernel } = await openOn(folder, { ...options, limits: { diskMb: 4 } });
    await run(kernel, 'import zlib\nPath("a.txt").write_text("b")');
    expect(await evaluate(kernel, 'Path("large.bin").read_bytes()[-9:].hex()')).toBe(
      large.subarray(-9).toString('hex'),
    );
    expect((await kernel.snapshot()).data.length).toBeLessThan(100_000);
    if (backend === 'local') return;
    const cell = await kernel.run('Path("more").write_bytes(b"x" * (9 << 20))');
    expect(cell.error?.message).toMatch(/No space/);
  });

  test.skipIf(backend === 'local')(
    "diskMb holds for the project's files as they grow",
    async () => {
      const files = Object.fromEntries([...'abcdefgh'].map((name) => [`deep/${name}/file`, '']));
      const { kernel } = await openOn(folderWith(files), { ...options, limits: { diskMb: 4 } });
      await run(kernel, 'Path("first").touch()');
      const cell = await kernel.run(
        'for name in "abcdefgh": Path("deep", name, "file").write_bytes(b"x" * (1 << 20))',
      );
      expect(cell.error?.message).toMatch(/No space/);
    },
  );

  test.runIf(backend === 'docker').for([
    ['from a mount that is read-only', 1, 'Read-only file system'],
    ['by being sent it, with little CPU', 0.9, 'No such file'],
  ] as const)('a container gets its copy %s', async ([, cpus, refusal]) => {
    const { kernel } = await openOn(folderWith(PROJECT), { ...options, limits: { cpus } });
    await run(kernel, EDITS);
    expect(await summaryOf(kernel)).toEqual(CHANGED);
    const cell = await kernel.run('open("/.codewright-baseline/new", "w")');
    expect(cell.error?.message).toContain(refusal);
  });

  test("an open kernel and its fork keep their copy, while a new or reset one has the user's edits", async () => {
    const folder = folderWith({ 'a.txt': 'one', 'gone.txt': '' });
    const { sandbox, kernel } = await openOn(folder, options);
    write(folder, { 'a.txt': 'two', 'new/b.txt': '', '.env': 'KEY=1' });
    rmSync(join(folder, 'gone.txt'));

    const later = await sandbox.open();
    expect(await namesIn(later)).toEqual(['a.txt', 'new/b.txt']);
    const read = 'Path("a.txt").read_text()';
    const kernels = [kernel, await kernel.fork(), later];
    expect(await Promise.all(kernels.map((each) => evaluate(each, read)))).toEqual([
      'one',
      'one',
      'two',
    ]);
    expect(await summaryOf(kernel)).toEqual([]);
    await run(kernel, 'Path("own").touch()');
    await kernel.reset();
    expect([await evaluate(kernel, read), await summaryOf(kernel)]).toEqual(['two', []]);
  });

  test('a file deep in the project is seen to change, however that is done', async () => {
    const ways = {
      appended: 'open(path, "a").write("+")',
      rewritten: 'open(path, "r+").write("X")',
      truncated: 'os.truncate(path, 1)',
      mode: 'os.chmod(path, 0o755)',
      replaced: 'Path("new").write_text("new"); os.rename("new", path)',
      'by-link': 'os.symlink(path, "link"); open("link", "a").write("+"); os.remove("link")',
      'by-folder':
        'os.chdir(os.path.dirname(path)); open("file", "a").write("+"); os.chdir("../../..")',
    };
    const folder = folderWith(
      Object.fromEntries(Object.keys(ways).map((way) => [`${way}/a/b/file`, 'old'])),
    );
    const { kernel } = await openOn(folder, options);
    for (const [way, code] of Object.entries(ways)) {
      const { files, removed } = await run(kernel, `path = "${way}/a/b/file"\n${code}`);
      expect([files.map(({ name }) => name), removed]).toEqual([[`${way}/a/b/file`], undefined]);
    }
    expect(await evaluate(kernel, 'Path("truncated/a/b/file").read_text()')).toBe('o');
  });

  test('a sealed kernel has none of it', async () => {
    const { sandbox } = await openOn(folderWith({ a: '' }), options);
    expect(await namesIn(await sandbox.open({ sealed: true }))).toEqual([]);
  });

  test.skipIf(backend === 'docker')('changes outlive a kernel that is killed whole', async () => {
    const started = watchDescendants();
    const { kernel } = await openOn(folderWith({ a: 'a', b: 'b' }), options);
    await run(kernel, 'os.remove("a"); os.chmod("b", 0o755)');
    // Not the shell that waits to remove the workspace.
    const shells = descendantsOf(process.pid, 'sh');
    const pids = started().filter((pid) => !shells.includes(pid));
    spawnSync('kill', ['-KILL', ...pids.map(String)]);
    await expect.poll(() => stillAlive(pids)).toEqual([]);
    expect(await summaryOf(kernel)).toEqual(['removed a', 'changed b']);
    expect((await run(kernel, '')).state).toBe('lost');
  });

  test('changes outlive a stopped cell, and a Python that has died', async () => {
    const folder = folderWith({ 'a.txt': 'a', 'b.txt': 'b', 'c.txt': 'c' });
    const { kernel } = await openOn(folder, options);
    const endless = 'import os\nos.remove("a.txt")\nwhile True: pass';
    expect((await kernel.run(endless, { timeoutMs: 500 })).status).toBe('timeout');
    await kernel.writeFile('b.txt', 'B');
    expect((await kernel.run('import os\nos.abort()')).status).toBe('crashed');
    expect(await summaryOf(kernel)).toEqual(['removed a.txt', 'changed b.txt']);
    expect(readFileSync(join(folder, 'a.txt'), 'utf8')).toBe('a');
  });
});
