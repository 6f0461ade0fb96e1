import { chmodSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { applyChanges } from '../../src/kernel/workspace/apply.js';
import { diffOf } from '../../src/kernel/workspace/diff.js';
import { idOf, Mode, readVersion } from '../../src/kernel/workspace/version.js';
import { fuzzRuns } from '../support/fuzz.js';
import {
  commitAll,
  type Entry,
  evaluate,
  folderWith,
  git,
  namesIn,
  openOn,
  run,
  summaryOf,
  treeOf,
  write,
} from './folders.js';

const file = (text: string) => ({ mode: Mode.file, data: Buffer.from(text) });

test('applying equals `git apply` of the diff, which also takes it back', () => {
  const part = fc.constantFrom('a', 'b c', 'é', 'q"\\', 'n\nl', '\u202e', '-x ');
  const name = fc.array(part, { minLength: 1, maxLength: 2 }).map((parts) => parts.join('/'));
  const line = fc.constantFrom(
    'a\n',
    'b\n',
    'b\r\n',
    '\n',
    '\r',
    '-- a\n',
    '\\ x\n',
    '\ufeffé',
    'z',
  );
  const text = fc.array(line, { maxLength: 20 }).map((lines) => lines.join(''));
  const entry = fc.oneof<fc.Arbitrary<Entry>[]>(
    text,
    text.map((program) => ({ program })),
    fc.uint8Array({ maxLength: 200, size: 'max' }).map((bytes) => Buffer.from(bytes)),
    // Git refuses to put a folder in the place of a link that leads to itself.
    name.map((target) => ({ link: `to ${target}` })),
  );
  const tree = fc.array(fc.tuple(name, entry), { maxLength: 8 }).map((entries) => {
    const holdsOne = (folder: string) => entries.some(([each]) => each.startsWith(`${folder}/`));
    return Object.fromEntries(entries.filter(([each]) => !holdsOne(each)));
  });

  const property = fc.property(tree, tree, (before, after) => {
    const [ours, gits, goal] = [folderWith(before), folderWith(before), folderWith(after)];
    const start = treeOf(ours);
    const differing = Object.keys({ ...before, ...after })
      .sort()
      .map((name) => ({ name, was: readVersion(ours, name), to: readVersion(goal, name) }))
      .filter(({ was, to }) => idOf(was) !== idOf(to));
    fc.pre(differing.length > 0);

    const diff = differing.map(({ name, was, to }) => diffOf(name, was, to, 'sha1')).join('');
    git(gits, 'apply', diff);
    applyChanges(
      ours,
      differing.map(({ name, was, to }) => ({ name, from: idOf(was), to })),
    );
    expect([treeOf(ours), treeOf(gits)]).toEqual([treeOf(goal), treeOf(goal)]);
    // Git cannot reverse a change of kind, nor the mode of a file that was removed.
    if (/mode 1(2|007)/.test(diff)) return;
    git(gits, 'apply --reverse', diff);
    expect(treeOf(gits)).toEqual(start);
  });
  fc.assert(property, fuzzRuns(60));
});

test('a file with too many edits to compare is shown as rewritten', () => {
  const lines = (mark: string) => Array.from({ length: 3000 }, (_, n) => mark + n).join('\n');
  const folder = folderWith({ a: lines('a') });
  git(folder, 'apply', diffOf('a', file(lines('a')), file(`${lines('b')}\n`), 'sha1'));
  expect(treeOf(folder)).toEqual({ a: `${lines('b')}\n` });
});

test('a failure part of the way puts everything back', () => {
  const folder = folderWith({ a: 'a', 'old/b': 'b' });
  const changes = [
    { name: 'a', from: idOf(file('a')), to: file('A') },
    { name: 'old/b', from: idOf(file('b')), to: { ...file(''), mode: Mode.gone } },
    { name: `new/${'x'.repeat(300)}`, from: '', to: file('') },
  ];
  expect(() => applyChanges(folder, changes)).toThrow(/Nothing was applied/);
  expect([readdirSync(folder), treeOf(folder)]).toEqual([['a', 'old'], { a: 'a', 'old/b': 'b' }]);
});

test.for([
  '../x',
  '/x',
  'a/../../x',
  '.git/config',
  'a/.GIT/x',
  '.git./x',
  'GIT~1/x',
  '.g\u200cit/x',
])('the name %j is never written', (name) => {
  const folder = folderWith({ 'inner/a/b': '' });
  const write = () => applyChanges(join(folder, 'inner'), [{ name, from: '', to: file('') }]);
  expect(write).toThrow(/no name for a file/);
  expect(treeOf(folder)).toEqual({ 'inner/a/b': '' });
});

test('each conflict is named, no link is followed, and nothing is written', async () => {
  const outside = folderWith({ b: 'b' });
  const folder = folderWith({
    a: 'a',
    'lib/b': 'b',
    c: 'c',
    'd/e': 'e',
    'd/.env': 'KEY',
    fine: '',
  });
  const { kernel } = await openOn(folder);
  await run(
    kernel,
    'shutil.rmtree("d"); os.remove("c")\nfor name in "a lib/b lib/new d added fine".split(): Path(name).write_text("new")',
  );
  rmSync(join(folder, 'lib'), { recursive: true });
  const before = treeOf(
    write(folder, { a: 'mine', c: 'mine', added: 'mine', lib: { link: outside } }),
  );

  await expect((await kernel.changes()).apply()).rejects.toMatchObject({
    code: 'workspace-conflict',
    message: expect.stringContaining('"a", "added", "c", "d", "lib/b", "lib/new".'),
  });
  expect([treeOf(folder), treeOf(outside)]).toEqual([before, { b: 'b' }]);
});

test('kept-out names and links that lead out are listed, and not applied', async () => {
  const folder = folderWith({ '.gitignore': 'local.json\n', 'local.json': 'mine', 'd/a': 'a' });
  chmodSync(join(folder, 'd/a'), 0o600);
  const { kernel } = await openOn(folder);
  await run(
    kernel,
    `for name in [".gitignore", "local.json", ".env", "d/a", os.fsdecode(b"\\xe9")]: Path(name).write_text("#")
for name, target in {"abs": "/etc", "d/up": "../..", "d/via": "ok/../..", "git": ".git/hooks", "d/ok": "../d"}.items():
    os.symlink(target, name)`,
  );
  const changes = await kernel.changes();
  expect(changes.leftOut.map(({ name }) => name)).toEqual([
    '.env',
    'abs',
    'd/up',
    'd/via',
    'git',
    'local.json',
    '\udce9',
  ]);
  await changes.apply();
  expect(treeOf(folder)).toEqual({
    '.gitignore': '#',
    'local.json': 'mine',
    'd/a': '#',
    'd/ok': { link: '../d' },
  });
  expect(statSync(join(folder, 'd/a')).mode & 0o777).toBe(0o600);
});

test('a list that the code has forged reaches nothing outside', async () => {
  const folder = folderWith({ 'inner/a': 'a' });
  const { kernel } = await openOn(join(folder, 'inner'));
  await run(
    kernel,
    `import json, sys
link = {"mode": 0o120777, "size": 0, "stamp": "", "target": "a"}
forged = [{**link, "name": name} for name in ("../x", "/x", "b/../../x", ".git/x", "l", "l/x")]
sys.modules["codewright_guest.workspace"].WorkspaceFolder._list_edits = lambda *_: json.dumps(forged).encode()`,
  );
  await (await kernel.changes()).apply();
  expect(treeOf(folder)).toEqual({ 'inner/a': 'a', 'inner/l': { link: 'a' } });
});

test('changes that are too large to read whole are not applied in part', async () => {
  const folder = folderWith({ a: 'a' });
  const { kernel } = await openOn(folder);
  await run(kernel, 'os.rename("a", "b"); os.truncate("b", 101 << 20)');
  await expect((await kernel.changes()).apply()).rejects.toThrow(/"b".*over 100 MB/);
  expect(treeOf(folder)).toEqual({ a: 'a' });
});

test('a kernel goes on after its changes are applied, even back to where it began', async () => {
  const folder = folderWith({ a: '0' });
  const { kernel } = await openOn(folder);
  for (const text of ['1', '2', '0']) {
    await kernel.writeFile('a', text);
    const changes = await kernel.changes();
    await changes.apply();
    await changes.apply();
    expect([treeOf(folder), await summaryOf(kernel)]).toEqual([{ a: text }, []]);
  }
});

test("a woken kernel has the user's edits, and its own version of such a file is set aside", async () => {
  const folder = folderWith({ both: '0', ours: '0', theirs: '0', removed: '0', 'd/old': '0' });
  const first = await openOn(folder);
  await run(
    first.kernel,
    'for name in ("both", "ours"): Path(name).write_text("agent")\nos.remove("removed"); shutil.rmtree("d")',
  );
  const { data } = await first.kernel.snapshot();
  await first.sandbox.close();
  write(folder, { both: 'user', theirs: 'user', removed: 'user', 'd/new': 'user' });

  const woken = await (await openOn(folder)).sandbox.open({ from: data });
  expect((await run(woken, '')).dropped.map(({ name }) => name)).toEqual(['both', 'removed']);
  expect(await evaluate(woken, 'Path(".codewright/set-aside/both").read_text()')).toBe('agent');
  const changes = await woken.changes();
  expect(changes.leftOut).toMatchObject([{ name: '.codewright/set-aside/both' }]);
  await changes.apply();
  expect(treeOf(folder)).toEqual({
    both: 'user',
    ours: 'agent',
    theirs: 'user',
    removed: 'user',
    'd/new': 'user',
  });
});

test('a snapshot with no workspace opens in one, but not the other way round', async () => {
  const plain = await createSandbox();
  onTestFinished(() => plain.close());
  const kernel = await plain.open();
  await run(kernel, 'n = 7; os.mkdir("d"); Path("a").write_text("old"); Path("d/b").touch()');
  await expect(kernel.changes()).rejects.toThrow(/no `workspace`/);

  const { sandbox } = await openOn(folderWith({ a: 'project' }));
  const moved = await sandbox.open({ from: (await kernel.snapshot()).data });
  expect(await evaluate(moved, '[n, Path("a").read_text()]')).toEqual([7, 'project']);
  expect(await namesIn(moved)).toEqual(['a', 'd/b']);
  await expect(plain.open({ from: (await moved.snapshot()).data })).rejects.toThrow(
    /saved in a `workspace`/,
  );
});

test('a snapshot of format 2 opens with its changes', async () => {
  const { sandbox } = await openOn(folderWith({ a: '0', b: '0' }));
  const from = readFileSync('test/fixtures/workspace-format-2.snapshot');
  expect(await summaryOf(await sandbox.open({ from }))).toEqual(['changed a', 'removed b']);
});

test('a private file that is moved stays private', async () => {
  const folder = folderWith({ key: 'private' });
  chmodSync(join(folder, 'key'), 0o600);
  const { kernel } = await openOn(folder);
  await run(kernel, 'os.rename("key", "moved")');
  await (await kernel.changes()).apply();
  expect(statSync(join(folder, 'moved')).mode & 0o777).toBe(0o600);
});

test('an edit to source that is not UTF-8 can be read in the diff, which git still takes', async () => {
  const source = Buffer.from('# caf\xe9\nprint(1)\n', 'latin1');
  const folder = commitAll(folderWith({ 'a.py': source, 'b.py': '' }));
  const { kernel } = await openOn(folder);
  await run(
    kernel,
    'for name in "a.py", "b.py": Path(name).write_bytes(b"# caf\\xe9\\nprint(2)\\n")',
  );
  const { diff } = await kernel.changes();
  expect(diff).toContain('#  # café\n# -print(1)\n# +print(2)\n');
  git(folder, 'apply', diff);
  expect(treeOf(folder)).toEqual({ 'a.py': '# café\nprint(2)\n', 'b.py': '# café\nprint(2)\n' });
});
