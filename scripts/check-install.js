/** Installs the package as a user would, from its tarball and from git, and uses it. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const PROGRAM = `import { Agent, openStore, tool } from 'codewright';
import 'codewright/mcp';
import { serve } from 'codewright/server';
import 'codewright/temporal';
import { scriptedModel } from 'codewright/testing';

const double = tool({
  name: 'double',
  description: 'Twice n.',
  input: { type: 'object', properties: { n: { type: 'number' } } },
  execute: ({ n }: { n: number }) => n * 2,
});
const model = scriptedModel(['<code>final_answer(double(21))</code>']);
const agent = new Agent({ model, tools: [double], store: await openStore(':memory:') });
const server = await serve({ agent, port: 0 });
if (!(await fetch(server.url + '/console/app.js')).ok) throw new Error('the console is not shipped');
await server.close();
console.log((await agent.run('Go.')).answer);
`;

/**
 * @param {string} cwd
 * @param {string[]} command
 * @param {string} [input]
 */
function run(cwd, [program = '', ...args], input = '') {
  return execFileSync(program, args, {
    cwd,
    input,
    encoding: 'utf8',
    stdio: ['pipe', 'pipe', 'inherit'],
  });
}

/** @param {string} project @param {string} source */
function check(project, source) {
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  run(project, ['npm', 'install', '--engine-strict', '--no-audit', '--no-fund', source]);
  assert.ok(
    !existsSync(join(project, 'node_modules', 'node-llama-cpp')),
    'the model runtime is optional',
  );

  for (const backend of ['wasm', 'native', 'local']) {
    const command = ['npx', '--no', '--', 'codewright', 'exec', '--backend', backend];
    assert.equal(run(project, command, 'print(6 * 7)'), '42\n');
  }

  writeFileSync(join(project, 'main.ts'), PROGRAM);
  const types = ['--typeRoots', resolve('node_modules/@types'), '--types', 'node'];
  run(project, [
    resolve('node_modules/.bin/tsc'),
    '--strict',
    '--module',
    'nodenext',
    ...types,
    'main.ts',
  ]);
  assert.equal(run(project, [process.execPath, 'main.js']), '42\n');
  console.log(`Installed and used from ${source}`);
}

const scratch = mkdtempSync(join(tmpdir(), 'codewright-install-'));
try {
  run('.', ['npm', 'pack', '--silent', '--pack-destination', scratch]);
  const [tarball = ''] = readdirSync(scratch);
  check(join(scratch, 'from-tarball'), join(scratch, tarball));

  const commit = run('.', ['git', 'rev-parse', 'HEAD']).trim();
  check(join(scratch, 'from-git'), `git+${pathToFileURL('.').href}#${commit}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
