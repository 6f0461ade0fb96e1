/**
 * Installs the package as a new user would, prints the size and the time, and uses every command.
 * All of it runs on the Node that runs this script.
 *
 *   --from tarball|git  Install only from this. The git install is of HEAD.
 *   --cold              Have the new user do the git install too, with an empty npm cache.
 */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { USES } from './install-check/commands.js';
import { startEchoModel } from './install-check/echo-model.js';
import { newUser } from './install-check/user.js';

/** The most that the files in a user's node_modules may come to. docs/reference/performance.md states it. */
const MAX_INSTALL_MB = 120;
/** What dist/ holds a copy of. docs/architecture.md gives the reasons. */
const BUNDLED = [
  '@renovatebot/pep440',
  'zod',
  // sucrase, and what it uses.
  ...['sucrase', 'lines-and-columns', 'ts-interface-checker'],
  ...['@jridgewell/gen-mapping', '@jridgewell/sourcemap-codec'],
].sort();
const INSTALL = ['npm', 'install', '--engine-strict', '--no-audit', '--no-fund'];

const { values: flags } = parseArgs({
  options: {
    from: { type: 'string', multiple: true, default: ['tarball', 'git'] },
    cold: { type: 'boolean' },
  },
});
// npm takes the first `node` that it finds.
process.env.PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);

const scratch = mkdtempSync(join(tmpdir(), 'codewright-install-'));
chmodSync(scratch, 0o755);

/** Runs a command as whoever started this script. @param {string} cwd @param {string[]} command */
function run(cwd, [program = '', ...args]) {
  return execFileSync(program, args, {
    cwd,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 2],
  }).trim();
}

/** A new user who has only the caller's registry and environment. @param {string} project */
function newInstaller(project) {
  const home = `${project}-installer`;
  const env = {
    ...process.env,
    npm_config_registry: run('.', ['npm', 'config', 'get', 'registry']),
    npm_config_cache: join(home, '.npm'),
    npm_config_userconfig: join(home, '.npmrc'),
  };
  return newUser({ home, project, env });
}

/**
 * Each prepares a source, and gives the function that installs from it.
 * @type {Record<string, (project: string) => () => unknown>}
 */
const SOURCES = {
  tarball(project) {
    const tarball = join(scratch, run('.', ['npm', 'pack', '-s', '--pack-destination', scratch]));
    console.log(`The tarball is ${(lstatSync(tarball).size / 1e6).toFixed(1)} MB.`);
    chmodSync(tarball, 0o644);

    const user = newInstaller(project);
    return () => user.start([...INSTALL, tarball]);
  },

  git(project) {
    const commit = run('.', ['git', 'rev-parse', 'HEAD']);
    /** @param {string} repository */
    const install = (repository) => [...INSTALL, `git+${pathToFileURL(repository)}#${commit}`];
    // npm installs every development dependency to build this, and the caller's cache has them.
    if (!flags.cold) return () => run(project, install('.'));

    // Git reads only a repository that its user owns. Hard links would give away ours too.
    const copy = join(project, 'source.git');
    run('.', ['git', 'clone', '--quiet', '--bare', '--no-hardlinks', '.', copy]);
    const user = newInstaller(project);
    return () => user.start(install(copy));
  },
};

/** @param {string} project @param {string} source @param {number} seconds */
function checkSize(project, source, seconds) {
  const modules = join(project, 'node_modules');
  const files = readdirSync(modules, { recursive: true, encoding: 'utf8' })
    .map((name) => lstatSync(join(modules, name)))
    .filter((entry) => entry.isFile());
  const mb = files.reduce((sum, { size }) => sum + size, 0) / 1e6;
  const { packages } = JSON.parse(readFileSync(join(modules, '.package-lock.json'), 'utf8'));

  const counts = `${Object.keys(packages).length} packages, ${files.length} files`;
  console.log(`From ${source}: ${counts}, ${mb.toFixed(1)} MB, in ${seconds.toFixed(1)} s.`);
  assert.ok(mb <= MAX_INSTALL_MB, `the install is over its bound of ${MAX_INSTALL_MB} MB`);
  assert.ok(!existsSync(join(modules, 'node-llama-cpp')), 'the model runtime is optional');
}

/**
 * The build takes in any package that is not a dependency, and users' audits would not see it.
 * @param {string} dist
 */
function checkBundle(dist) {
  const licences = readFileSync(join(dist, 'LICENSES'), 'utf8');
  const bundled = licences.match(/^[@\w/.-]+(?= \d+\.\d+\.\d+$)/gm);
  assert.deepEqual(bundled, BUNDLED, 'a package that src/ imports belongs in "dependencies"');
}

/** Without skipLibCheck, so a declaration that names a missing file or package fails. */
function compile(/** @type {string} */ project) {
  const types = ['--typeRoots', resolve('node_modules/@types'), '--types', 'node'];
  const args = ['--strict', '--module', 'nodenext', ...types, 'main.mts'];
  execFileSync(resolve('node_modules/.bin/tsc'), args, { cwd: project, stdio: 'inherit' });
}

/** @param {string} project */
async function use(project) {
  const user = newUser({ home: `${project}-user`, project, env: await startEchoModel() });
  const version = (await user.start(['node', '--version'])).stdout.trim();
  assert.equal(version, process.version, `an ordinary user can run ${process.execPath}`);
  assert.equal((await user.start(['node', 'main.mjs'])).stdout, '42\n');

  const [, listing = ''] = (await user.codewright(['--help'])).split('Commands:');
  const commands = listing.match(/(?<=^ {2})(?!help\b)\w+/gm)?.sort();
  assert.deepEqual(
    Object.keys(USES).sort(),
    commands,
    'install-check/commands.js has each command',
  );
  for (const each of Object.values(USES)) await each(user);
  console.log(`Used every command on Node ${version}.`);
}

try {
  for (const source of flags.from) {
    const prepare = SOURCES[source] ?? assert.fail('--from takes tarball or git.');
    const project = join(scratch, source);
    cpSync('scripts/install-check/project', project, { recursive: true });
    run(project, ['npm', 'init', '--yes']);

    const install = prepare(project);
    const started = performance.now();
    await install();
    checkSize(project, source, (performance.now() - started) / 1000);
    checkBundle(join(project, 'node_modules', 'codewright', 'dist'));
    compile(project);
    await use(project);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
