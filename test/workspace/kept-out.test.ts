import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createSandbox, type Kernel, openStore } from '../../src/index.js';
import { JAILS } from '../support/backends.js';
import { scratchFolder } from '../support/scratch.js';
import { startScriptAs } from '../support/users.js';
import {
  commitAll,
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

const SECRET = 'stand-in-secret-7731';
const empty = (...names: string[]) => Object.fromEntries(names.map((name) => [name, '']));

async function shell(kernel: Kernel, command: string): Promise<string> {
  const cell = await kernel.run(`set -e; ${command}`, { language: 'bash' });
  expect([cell.stderr, cell.status]).toEqual(['', 'ok']);
  return cell.stdout;
}

test('a kernel gets just the files that git would not ignore', async () => {
  const home = folderWith({ 'git/ignore': '*.swp\n' });
  vi.stubEnv('XDG_CONFIG_HOME', home);
  const folder = commitAll(folderWith(empty('tracked.log', 'build/tracked.js')));
  write(folder, {
    '.gitignore': '\ufeff*.log\r\nbuild/\r\n/top\r\n\\#hash\r\n',
    '.git/info/exclude': 'mine\n',
    'a [1]/.gitignore': '# note\n!build/\n!keep.log\n/only\nx/y\ntmp/\n',
    ...empty('b.log', 'build/b.js', 'top', 'mine', 'c.swp', '#hash', 'only', 'tmp/a'),
    ...empty(
      ...['build/c', 'keep.log', 'd.log', 'top', 'only', 'z/only', 'x/y', 'z/x/y', 'z/tmp/a'].map(
        (name) => `a [1]/${name}`,
      ),
    ),
  });
  const expected = git(folder, 'ls-files -z --cached --others --exclude-standard').split('\0');
  expect(expected).toContain('a [1]/build/c');
  expect(await namesIn((await openOn(folder)).kernel)).toEqual(expected.filter(Boolean).sort());
});

test('with no repository, .gitignore holds, and secrets, caches and stores stay out', async () => {
  const folder = folderWith({
    '.gitignore': 'out\n',
    ...empty('a.py', 'out/a', '.env', 'app/.env.local', 'prod.env', '.env.example'),
    ...empty('.codewright/runs.db', '__pycache__/a.pyc', 'vendor/.git/config'),
  });
  const store = await openStore(join(folder, 'runs.db'));
  onTestFinished(() => store.close());
  expect(await namesIn((await openOn(folder)).kernel)).toEqual([
    '.env.example',
    '.gitignore',
    'a.py',
  ]);
});

test('nothing is applied to a store or a home that lies inside', async () => {
  const folder = folderWith({ 'home/runs.db': '' });
  vi.stubEnv('CODEWRIGHT_HOME', join(folder, 'home'));
  await (await openStore(join(folder, 'my.db'))).close();
  const { kernel } = await openOn(folder);
  expect(await namesIn(kernel)).toEqual([]);
  await run(kernel, 'os.mkdir("home"); Path("home/tool.py").touch(); Path("my.db-wal").touch()');
  expect(await kernel.changes()).toMatchObject({ files: [], leftOut: { length: 2 } });
});

test('`include` lets in what it names, and `exclude` wins', async () => {
  const path = commitAll(folderWith(empty('keys/a.pem', 'a.py')));
  write(path, {
    '.gitignore': 'data/\n',
    ...empty('.env.test', '.env', 'data/x/a.csv', 'data/x/b.csv', 'data/c'),
  });
  const include = ['.env.test', './data/x/*.csv', '.git/config'];
  const { kernel } = await openOn({ path, include, exclude: ['keys', 'b.csv'] });
  expect(await namesIn(kernel)).toEqual(['.env.test', '.gitignore', 'a.py', 'data/x/a.csv']);
});

test('a folder that its repository ignores is a workspace of its own', async () => {
  const top = write(commitAll(folderWith({ '.gitignore': 'tmp\n' })), empty('tmp/job/a.py'));
  const { kernel } = await openOn(join(top, 'tmp/job'));
  expect(await evaluate(kernel, 'os.listdir()')).toEqual(['a.py']);
});

test.each(['tmp', '/tmp/', 'tmp/**', 'tmp/*'])(
  "a folder that `%s` ignores keeps the repository's other rules",
  async (pattern) => {
    const top = commitAll(folderWith({ '.gitignore': `*.pem\n${pattern}\n/tmp/job/data\n` }));
    write(top, empty('tmp/job/src/a.py', 'tmp/job/src/key.pem', 'tmp/job/data/b'));
    const { kernel } = await openOn(join(top, 'tmp/job'));
    expect(await namesIn(kernel)).toEqual(['src/a.py']);
  },
);

test('a link is copied as a link, and a name that is not UTF-8 is left out with a notice', async () => {
  const outside = folderWith({ secret: SECRET });
  const folder = folderWith({ out: { link: outside } });
  writeFileSync(Buffer.concat([Buffer.from(`${folder}/caf`), Buffer.from([0xe9])]), '');
  const { kernel, notices } = await openOn(folder);
  expect(await evaluate(kernel, '[os.listdir(), os.readlink("out")]')).toEqual([['out'], outside]);
  expect((await kernel.run('open("out/secret").read()')).status).toBe('error');
  expect(notices).toContainEqual(expect.stringContaining('cannot be read: "caf'));
});

test.for([
  ['missing', /no such folder/],
  ['package.json', /it is a file/],
  ['', /For the current one, use "\."/],
] as const)('the workspace %j is refused', async ([workspace, message]) => {
  await expect(createSandbox({ workspace })).rejects.toThrow(message);
});

test('no copy outlives its sandbox, or a host that is killed', async () => {
  const [temporary, folder] = [scratchFolder(), folderWith({ 'a.py': '' })];
  const copies = () => readdirSync(temporary).filter((name) => name.includes('workspace'));
  const program = `import { createSandbox } from 'codewright';
const workspace = ${JSON.stringify(folder)};
await (await createSandbox({ workspace })).close();
await (await createSandbox({ workspace })).open();
console.log('open');
setInterval(() => {}, 1000);`;
  const env = { ...process.env, TMPDIR: temporary };
  const host = spawn(process.execPath, ['--input-type=module', '--eval', program], { env });
  onTestFinished(() => void host.kill('SIGKILL'));
  await once(host.stdout, 'data');
  expect(copies()).toHaveLength(1);
  host.kill('SIGKILL');
  await expect.poll(copies, { timeout: 20_000 }).toEqual([]);
});

describe.for(JAILS)('git in the %s jail', (jail) => {
  test("status, diff, log and commit work, and nothing of the user's settings is there", async () => {
    const folder = commitAll(
      folderWith({ 'a.py': '1\n', '.env': SECRET, 'old-key': `${SECRET}\n` }),
    );
    git(folder, 'rm --cached old-key');
    write(folder, { '.gitignore': 'old-key\n', stashed: `${SECRET}!` });
    for (const command of ['add .gitignore', 'commit -m Second', 'stash -u', 'tag -a v1 -m One'])
      git(folder, command);
    const marker = join(scratchFolder(), 'ran');
    const hook = { program: `#!/bin/sh\ntouch ${marker} # ${SECRET}\n` };
    write(folder, {
      'a.py': '2\n',
      '.git/hooks/post-index-change': hook,
      '.git/FETCH_HEAD': SECRET,
    });
    git(folder, `remote add origin https://user:${SECRET}@example.com/a.git`);
    git(folder, `config http.extraheader ${SECRET}`);
    git(folder, `config core.fsmonitor ${folder}/.git/hooks/post-index-change`);
    const before = treeOf(join(folder, '.git'));

    const { sandbox, kernel } = await openOn(folder, { jail });
    expect(await shell(kernel, 'git status --short --branch')).toBe('## main\n M a.py\n');
    expect(await shell(kernel, 'git diff')).toContain('-1\n+2\n');
    expect(await shell(kernel, 'git log --format=%s v1')).toBe('Second\nFirst\n');
    const all =
      'git log -p; git --no-replace-objects cat-file --batch-all-objects --batch; find .git -type f -exec cat {} +';
    expect(await shell(kernel, all)).not.toContain(SECRET);

    await shell(kernel, 'echo 3 > a.py; git commit -qam Third');
    const woken = await sandbox.open({ from: (await kernel.snapshot()).data });
    expect(await shell(woken, 'git log -1 --format=%s; git status --short')).toBe('Third\n');
    expect(await summaryOf(woken)).toEqual(['changed a.py']);
    await (await woken.changes()).apply();
    expect([existsSync(marker), treeOf(join(folder, '.git'))]).toEqual([false, before]);
  });
});

describe.runIf(JAILS.length > 0)('git inside', () => {
  test("a sub-folder has its own history and none of its siblings', and its diff applies from either", async () => {
    const top = commitAll(
      folderWith({ '.gitignore': '*.log\n', 'app é/a.py': '1\n', 'other/key': SECRET }),
    );
    commitAll(write(top, { 'other/key': `${SECRET}2` }), 'Elsewhere');
    commitAll(write(top, { 'app é/a.py': '2\n' }), 'Second');
    const folder = write(join(top, 'app é'), { 'a.log': '' });
    const { kernel } = await openOn(folder);
    expect(await shell(kernel, 'ls; git status --short; git log --format=%s')).toBe(
      'a.py\nSecond\nFirst\n',
    );
    expect(await shell(kernel, 'git cat-file --batch-all-objects --batch')).not.toContain(SECRET);

    await run(kernel, 'Path("a.py").write_text("3\\n")');
    const { diff } = await kernel.changes();
    git(folder, 'apply', diff);
    expect(treeOf(folder)['a.py']).toBe('3\n');
    git(top, 'apply --reverse', diff);
    expect(treeOf(folder)['a.py']).toBe('2\n');
  });

  test('a worktree, a submodule, a shallow clone and a SHA-256 repository all work', async () => {
    const library = commitAll(folderWith({ 'lib.py': '', '.gitignore': '*.py\n' }));
    const main = commitAll(folderWith({ 'a.py': '' }));
    git(main, `submodule add ${library} lib`);
    git(main, 'commit -m Second');
    const [worktree, shallow, modern] = [scratchFolder(), scratchFolder(), folderWith({ a: '\0' })];
    git(main, `worktree add -b side ${worktree}`);
    git(shallow, `clone --depth 1 file://${main} .`);
    git(modern, 'init -b main --object-format=sha256');

    const seen = async (folder: string) =>
      shell(
        (await openOn(folder)).kernel,
        'git status --short --branch; git log --format=%s; find * -name "*.py"',
      );
    expect(await seen(main)).toBe('## main\nSecond\nFirst\na.py\nlib/lib.py\n');
    expect(await seen(join(main, 'lib'))).toBe('## main\nFirst\nlib.py\n');
    expect(await seen(worktree)).toBe('## side\nSecond\nFirst\na.py\n');
    expect(await seen(shallow)).toBe('## main\nSecond\na.py\n');

    const { kernel } = await openOn(commitAll(modern));
    expect(await shell(kernel, 'printf "\\0\\1" > a; git status --short')).toBe(' M a\n');
    git(modern, 'apply', (await kernel.changes()).diff);
    expect(treeOf(modern)).toEqual({ a: '\0\x01' });
  });

  test('a later kernel has what the user has staged and committed since', async () => {
    const folder = commitAll(folderWith({ 'a.py': '1\n' }));
    const { sandbox, kernel } = await openOn(folder);
    await shell(kernel, 'echo b > b.py; git add b.py; git commit -qm Mine');
    const { data } = await kernel.snapshot();
    git(folder, 'commit --allow-empty -m Theirs');
    const cell = await (await sandbox.open({ from: data })).run(
      'git log --format=%s; git status --short',
      { language: 'bash' },
    );
    expect([cell.stdout, cell.dropped]).toMatchObject([
      'Theirs\nFirst\n?? b.py\n',
      [{ name: '.git' }],
    ]);
  });

  test('a repository that git cannot read gives its files, and a notice', async () => {
    const folder = commitAll(folderWith({ 'a.py': '' }));
    write(folder, { '.git/info/exclude': 'mine\n', mine: '' });
    rmSync(join(folder, '.git/HEAD'));
    const { kernel, notices } = await openOn(folder);
    expect(await evaluate(kernel, 'os.listdir()')).toEqual(['a.py']);
    expect(notices).toEqual([expect.stringContaining('no .git')]);
  });
});

test.for(JAILS)(
  'an ordinary user with a strict umask can work in the %s jail',
  async (jail, context) => {
    const program = `import * as fs from 'node:fs';
process.umask(0o077);
const workspace = fs.mkdtempSync('/tmp/codewright-test-');
for (const name of ['a', 'closed']) fs.writeFileSync(workspace + '/' + name, '0');
fs.chmodSync(workspace + '/closed', 0);
const sandbox = await api.createSandbox({ workspace, jail: '${jail}' });
const kernel = await sandbox.open();
await kernel.run('open("a", "a").write("1")');
await (await kernel.changes()).apply();
await sandbox.close();
console.log(fs.readFileSync(workspace + '/a', 'utf8'));
fs.rmSync(workspace, { recursive: true });`;
    expect(await startScriptAs('an ordinary user', program, context).finished).toMatchObject({
      stdout: '01\n',
      stderr: expect.stringContaining('cannot be read: "closed"'),
    });
  },
);

test('a git folder stays out under any name, and is no workspace', async () => {
  const folder = folderWith({ 'a.py': '', ...empty('.env~', '.env-prod', '.env_example') });
  git(folder, `clone --bare ${commitAll(folderWith({ '.env': SECRET }))} .bare`);
  git(folder, 'clone --bare .bare deep/mirror.git');
  write(folder, { '.git': 'gitdir: ./.bare\n' });
  const { kernel } = await openOn(folder);
  expect(await namesIn(kernel)).toEqual(['.env_example', 'a.py']);
  await run(
    kernel,
    'os.makedirs(".bare/hooks"); Path(".bare/hooks/post-checkout").touch(); Path(".bare/config").touch()',
  );
  expect(await kernel.changes()).toMatchObject({ files: [], leftOut: { length: 2 } });
  await expect(openOn(join(folder, '.bare'))).rejects.toThrow("holds git's own files");
});

test('a secret that was renamed is not in the history, and its stand-in is never applied', async () => {
  const folder = commitAll(folderWith({ '.env': SECRET }));
  git(folder, 'mv .env .env.example');
  commitAll(folder, 'Second');
  commitAll(write(folder, { '.env.example': 'KEY=' }), 'Third');
  const { kernel } = await openOn(folder);
  expect(await shell(kernel, 'git log -p')).not.toContain(SECRET);
  await shell(kernel, 'git checkout -q HEAD~1 -- .env.example');
  expect(await kernel.changes()).toMatchObject({
    files: [],
    leftOut: [{ name: '.env.example', reason: expect.stringContaining('stand-in') }],
  });
});

test.each(JAILS)('a file that is moved to an ignored name is not lost (%s)', async (jail) => {
  const tree = { '.gitignore': '*.csv\nout/\n', 'data/t.csv': 'a,b', 'notes.txt': 'mine' };
  const folder = commitAll(folderWith({ ...tree, 'old.txt': 'junk' }));
  const { kernel } = await openOn(folder, { jail });
  await run(
    kernel,
    'shutil.move("data", "new"); os.mkdir("out"); shutil.move("notes.txt", "out/n"); os.remove("old.txt")',
  );
  const changes = await kernel.changes();
  await changes.apply();
  expect(treeOf(folder)).toEqual(tree);
  expect(changes.leftOut).toContainEqual({
    name: 'notes.txt',
    reason: 'it was moved to "out/n", which is left out',
  });
});

test('nor is one that was edited too, while a file that is only like it in name is removed', async () => {
  const lines = (word: string) => [1, 2, 3, 4].map((each) => `${word} ${each}\n`).join('');
  const tree = { '.gitignore': 'out/\n', 'a.txt': lines('alpha'), 'notes.md': 'mine' };
  const folder = commitAll(folderWith({ ...tree, 'old.txt': lines('older') }));
  const { kernel } = await openOn(folder);
  await run(
    kernel,
    `os.mkdir("out")
Path("a.txt").write_text(Path("a.txt").read_text().replace("3", "three")); os.rename("a.txt", "out/b")
Path("notes.md").write_text("mine\\n" + "more\\n" * 99); os.rename("notes.md", "out/notes.bak")
os.remove("old.txt"); Path("out/old.txt").write_text("something else altogether")`,
  );
  const changes = await kernel.changes();
  await changes.apply();
  expect(treeOf(folder)).toEqual(tree);
  expect(changes.leftOut.slice(0, 2)).toEqual([
    { name: 'notes.md', reason: 'it was moved to "out/notes.bak", which is left out' },
    { name: 'a.txt', reason: 'it was moved to "out/b", which is left out' },
  ]);
});

test("a new link may not lead out by way of one of the user's", async () => {
  const links = { out: { link: scratchFolder() }, g: { link: '.git' }, near: { link: 'src' } };
  const { kernel } = await openOn(commitAll(folderWith({ ...links, 'src/a': '' })));
  await run(
    kernel,
    'os.symlink("out/o", "l1"); os.symlink("g/config", "l2"); os.symlink("near/a", "l3")',
  );
  expect(await summaryOf(kernel)).toEqual(['added l3']);
});
