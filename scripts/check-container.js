/**
 * Uses the packed library in containers that have Docker's default profile, no bubblewrap and no
 * network. It needs what `.ci/docker-engine start` prints.
 *
 *   --image NAME  Check this one, built from examples/container, and not one made of local files.
 */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chmodSync, cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { parseArgs } from 'node:util';

const LOCKED_DOWN = ['--cap-drop', 'ALL', '--read-only'];
const CONTAINERS = [[], LOCKED_DOWN, ['--user', '1000', ...LOCKED_DOWN]];

const { values: flags } = parseArgs({ options: { image: { type: 'string' } } });
assert.ok(process.env.DOCKER_HOST, 'Set DOCKER_HOST to an engine of your own.');
const scratch = mkdtempSync(join(tmpdir(), 'codewright-container-'));
const secret = randomUUID();

/** @param {string[]} command @param {import('node:child_process').ExecFileSyncOptions} [options] */
function run([program = '', ...args], options) {
  return String(execFileSync(program, args, { stdio: ['pipe', 'pipe', 2], ...options })).trim();
}

/** The test image with Node, the tarball, and packages that are installed here for its Python. */
function withTheProduct() {
  const app = join(scratch, 'root', 'app');
  mkdirSync(app, { recursive: true });
  const tarball = join(scratch, run(['npm', 'pack', '-s', '--pack-destination', scratch]));
  run(['npm', 'install', '--prefix', app, '--no-audit', '--no-fund', tarball]);

  const packages = ['--package', 'pandas', '--package', 'matplotlib'];
  const python = ['--backend', 'local', '--python', '/usr/bin/python3'];
  run([join(app, 'node_modules/.bin/codewright'), 'exec', ...python, ...packages], {
    cwd: app,
    input: 'pass',
    env: { ...process.env, CODEWRIGHT_CACHE: join(app, 'cache') },
  });

  cpSync(process.execPath, join(scratch, 'root/usr/bin/node'), { dereference: true });
  const needed = run(['ldd', process.execPath]).match(/(?<==> )\/\S+/g) ?? [];
  const older = ['libpthread.so.0', 'libdl.so.2', 'librt.so.1'];
  const folder = join(needed.find((path) => path.endsWith('/libc.so.6')) ?? '', '..');
  for (const path of [...needed, ...older.map((name) => join(folder, name))]) {
    cpSync(path, join(scratch, 'root/usr/lib', basename(path)), { dereference: true });
  }
  return `FROM ${process.env.CODEWRIGHT_TEST_IMAGE}\nCOPY root /\nENV CODEWRIGHT_CACHE=/app/cache`;
}

try {
  const start = flags.image ? `FROM ${flags.image}` : withTheProduct();
  cpSync('scripts/install-check/in-container.mjs', join(scratch, 'check.mjs'));
  writeFileSync(join(scratch, 'canary'), secret);
  chmodSync(join(scratch, 'canary'), 0o644);
  writeFileSync(join(scratch, 'Dockerfile'), `${start}\nCOPY check.mjs canary /app/\nUSER 0\n`);
  const env = { ...process.env, DOCKER_BUILDKIT: '0' };
  const image = run(['docker', 'build', '--quiet', scratch], { env });

  // Packages are found in the cache only under the index settings that they were installed with.
  const settings = Object.keys(env).filter((name) => !flags.image && /^(PIP|UV)_/.test(name));
  const variables = [`CANARY=${secret}`, ...settings].flatMap((each) => ['--env', each]);
  const docker = ['docker', 'run', '--rm', '--network', 'none', ...variables];
  for (const options of CONTAINERS) {
    console.log(run([...docker, ...options, image, 'node', '/app/check.mjs', secret]));
  }
  run(['docker', 'rmi', image]);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
