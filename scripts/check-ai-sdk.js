/**
 * Runs test/ai-sdk, and checks its types, on version 7 of the AI SDK. That needs Node 22, so it cannot
 * be a development dependency. It is installed in a temporary folder, or in the one that is named.
 */
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import spawn from 'cross-spawn';

const PACKAGES = ['ai@7', '@ai-sdk/anthropic@4', '@ai-sdk/openai-compatible@3'];

if (Number.parseInt(process.versions.node, 10) < 22) {
  console.error(`AI SDK 7 needs Node 22 or newer, and this is ${process.version}.`);
  process.exit(2);
}

const root = fileURLToPath(new URL('..', import.meta.url));
const [, , kept] = process.argv;
const folder = kept ? resolve(kept) : mkdtempSync(join(tmpdir(), 'codewright-ai-sdk-'));
const { version: zodVersion } = createRequire(import.meta.url)('zod/package.json');

try {
  mkdirSync(folder, { recursive: true });
  const flags = ['--prefix', folder, '--no-audit', '--no-fund'];
  const install = ['install', ...flags, ...PACKAGES, `zod@${zodVersion}`];
  if (spawn.sync('npm', install, { stdio: 'inherit' }).status !== 0) {
    throw new Error(`Could not install ${PACKAGES.join(', ')}.`);
  }

  const config = {
    extends: join(root, 'tsconfig.scripts.json'),
    compilerOptions: {
      typeRoots: [join(root, 'node_modules/@types')],
      // The providers keep their types, as src/models is written for those.
      paths: {
        ai: ['./node_modules/ai/dist/index.d.ts'],
        'ai/test': ['./node_modules/ai/dist/test/index.d.ts'],
      },
    },
    include: [join(root, 'test/ai-sdk')],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
  run('typescript/bin/tsc', '--project', folder);
  run('vitest/vitest.mjs', 'run', 'test/ai-sdk');
} finally {
  if (!kept) rmSync(folder, { recursive: true, force: true });
}

/** @param {string} program @param {string[]} args */
function run(program, ...args) {
  execFileSync(process.execPath, [join(root, 'node_modules', program), ...args], {
    cwd: root,
    stdio: 'inherit',
    env: { ...process.env, CODEWRIGHT_TEST_AI_SDK: folder },
  });
}
