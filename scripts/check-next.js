/**
 * Installs the packed library in examples/next-chat, and uses it from each kind of build: `next
 * build`, its standalone output, esbuild's bundles, and Bun. It needs Node 22 or newer, Chromium,
 * and a machine on which the `native` backend runs.
 *
 *   --screenshot FILE  Saves a picture of the page as it waits for approval.
 */
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';
import { startScriptedModel } from './next-check/scripted-model.js';
import { visit } from './next-check/visit.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { values: flags } = parseArgs({ options: { screenshot: { type: 'string' } } });
assert.ok(Number.parseInt(process.versions.node, 10) >= 22, 'The example needs Node 22 or newer.');

// npm takes the first `node` that it finds.
process.env.PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
process.env.NEXT_TELEMETRY_DISABLED = '1';

const scratch = mkdtempSync(join(tmpdir(), 'codewright-next-'));
const project = join(scratch, 'source', 'app');
const NEXT = 'node_modules/next/dist/bin/next';
const model = await startScriptedModel();

/** Gives a command's stdout. @param {string} cwd @param {string[]} command */
async function run(cwd, [program = '', ...args], env = {}) {
  const options = { cwd, env: { ...process.env, ...env }, timeout: 600_000 };
  return (await promisify(execFile)(program, args, options)).stdout;
}

/** @param {string} title @param {() => Promise<unknown>} work */
async function step(title, work) {
  const started = performance.now();
  await work();
  console.log(`${title}: ${((performance.now() - started) / 1000).toFixed(0)} s.`);
}

async function install() {
  const leftovers = /(node_modules|\.next|package-lock\.json|\.db.*)$/;
  cpSync('examples/next-chat', project, {
    recursive: true,
    filter: (path) => !leftovers.test(path),
  });
  cpSync('scripts/next-check/use-everything.mjs', join(project, 'use.mjs'));
  const packed = await run('.', ['npm', 'pack', '-s', '--pack-destination', scratch]);
  const tarball = join(scratch, packed.trim());
  await run(project, [
    'npm',
    'install',
    '--no-audit',
    '--no-fund',
    '--prefer-offline',
    tarball,
    'bun@1',
  ]);
}

/** Starts the app, and visits it. @param {string} cwd @param {string[]} args */
async function serveAndVisit(cwd, args) {
  const store = join(mkdtempSync(join(scratch, 'store-')), 'chats.db');
  // server.js takes a port of 0 for its default.
  const env = {
    ...process.env,
    ...model.env,
    STORE: store,
    HOSTNAME: '127.0.0.1',
    PORT: await freePort(),
  };
  const server = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(server, 'close');
  let printed = '';
  const ready = new Promise((resolve, reject) => {
    server.stdout.on('data', (data) => {
      printed += data;
      if (printed.includes('Ready in')) resolve(undefined);
    });
    closed.then(() => reject(new Error(`The app has ended:\n${printed}`)), reject);
  });

  let browser;
  try {
    browser = await chromium.launch({
      executablePath: process.env.CODEWRIGHT_TEST_CHROMIUM || '/usr/bin/chromium',
    });
    await ready;
    await visit(browser, { url: `http://127.0.0.1:${env.PORT}`, script: model.script, ...flags });
  } finally {
    await browser?.close();
    server.kill('SIGKILL');
    await closed;
  }
  assert.deepEqual(printed.match(/^Sent .*/gm), ['Sent to ann@example.com: The total is 690.']);
}

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = server.address();
  await once(server.close(), 'close');
  return String(typeof address === 'object' && address?.port);
}

/** @param {string} cwd @param {string[]} command */
async function works(cwd, command) {
  model.script.push({ code: 'final_answer(21 * pay())' });
  assert.equal(await run(cwd, command, model.env), 'It works.\n');
}

async function useBundles() {
  for (const [format, name] of /** @type {const} */ ([
    ['esm', 'app.mjs'],
    ['cjs', 'app.cjs'],
  ])) {
    const { warnings } = await build({
      entryPoints: [join(project, 'use.mjs')],
      outfile: join(project, 'out', name),
      bundle: true,
      platform: 'node',
      format,
    });
    assert.deepEqual(warnings, []);
    await works(scratch, ['node', join(project, 'out', name)]);
  }

  cpSync(join(project, 'out', 'app.mjs'), join(scratch, 'alone.mjs'));
  await assert.rejects(run(scratch, ['node', 'alone.mjs']), /serverExternalPackages.*npm install/s);
}

async function useBun() {
  const bun = join(project, 'node_modules', '.bin', 'bun');
  await works(project, [bun, 'use.mjs']);
  await assert.rejects(run(project, [bun, 'use.mjs', 'wasm']), /wasm backend cannot run on Bun/);
}

async function useStandalone() {
  const deployed = join(scratch, 'deployed');
  renameSync(join(project, '.next', 'standalone'), deployed);
  renameSync(join(project, '.next', 'static'), join(deployed, '.next', 'static'));
  renameSync(join(project, 'use.mjs'), join(deployed, 'use.mjs'));
  // So that nothing can be found where it was built.
  rmSync(project, { recursive: true });
  await serveAndVisit(deployed, ['server.js']);
  await works(deployed, ['node', 'use.mjs', 'wasm']);
}

try {
  await step('Installed the example', install);
  await step('Used bundles of esbuild', useBundles);
  await step('Used Bun', useBun);
  await step('Built it with no setting', () => run(project, ['node', NEXT, 'build']));
  await step('Visited it', () =>
    serveAndVisit(project, [NEXT, 'start', '--hostname', '127.0.0.1']),
  );
  await step('Built it standalone', () =>
    run(project, ['node', NEXT, 'build'], { STANDALONE: '1' }),
  );
  await step('Visited that, in another folder', useStandalone);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
