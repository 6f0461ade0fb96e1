import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect } from 'vitest';
import { createSandbox, type Kernel, type Sandbox, tool } from '../../src/index.js';

/** The supervisor needs a real CPython. In CI there must be one. */
export const HAS_PYTHON = Boolean(process.env.CI) || spawnSync('python3', ['-V']).status === 0;

/** For a `describe`: gives a way to call the functions of guest_parsers.py. */
export function guestParsers(): (name: string, input: unknown) => Promise<unknown> {
  let sandbox: Sandbox;
  let kernel: Kernel;
  let given: unknown;

  async function run(code: string) {
    const cell = await kernel.run(code);
    expect(cell.error?.traceback).toBeUndefined();
    return cell.answer?.value;
  }

  beforeAll(async () => {
    sandbox = await createSandbox({ backend: 'local' });
    const tools = [tool({ name: 'given', description: '', execute: () => given })];
    kernel = await sandbox.open({ tools });
    await run(readFileSync(new URL('guest_parsers.py', import.meta.url), 'utf8'));
  });
  afterAll(() => sandbox.close());

  return (name, input) => {
    given = input;
    return run(`final_answer(${name}(given()))`);
  };
}
