/** One kernel's life in the soak, with everything that it gives back checked. */
import assert from 'node:assert/strict';
import { tool } from 'codewright';
import { z } from 'zod';
import { CellWriter } from './cells.js';
import { inTime } from './in-time.js';

/** @param {unknown[]} calls Gets the input of each call. */
function toolsThatNote(calls) {
  const echo = tool({
    name: 'echo',
    description: 'Gives back what it is given.',
    input: z.object({ value: z.unknown() }),
    async execute(input) {
      calls.push(input);
      return input.value;
    },
  });
  const refuse = tool({
    name: 'refuse',
    description: 'Fails.',
    input: z.object({ reason: z.string() }),
    execute(input) {
      calls.push(input);
      throw new Error(input.reason);
    },
  });
  return [echo, refuse];
}

/**
 * Runs a cell for each entry of the plan, and an audit of the variables after each stop and at the end.
 * @param {import('codewright').Sandbox} sandbox
 * @param {object} options
 * @param {string} options.name
 * @param {import('./dice.js').Dice} options.dice
 * @param {(import('./cells.js').Stop | undefined)[]} options.plan
 * @param {(kind: string, tookMs: number) => void} options.onCell
 */
export async function workKernel(sandbox, { name, dice, plan, onCell }) {
  /** @type {unknown[]} */
  const calls = [];
  const kernel = await inTime(`opening ${name}`, sandbox.open({ tools: toolsThatNote(calls) }));
  const writer = new CellWriter(dice);

  /** @param {string} kind @param {import('./cells.js').Cell} cell */
  async function run(kind, { code, timeoutMs, expected }) {
    const where = `this cell of ${name}:\n${code}\n`;
    const started = performance.now();
    const result = await inTime(where, kernel.run(code, { timeoutMs }));
    onCell(kind, performance.now() - started - (timeoutMs ?? 0));

    const { status, state, exitCode, value, answer, stdout, stderr, error, files } = result;
    const sizes = files.map((file) => [file.name, file.size]);
    const seen = { status, state, exitCode, value, answer, stdout, stderr, sizes };
    try {
      assert.deepEqual({ ...seen, errorName: error?.name, calls: calls.splice(0) }, expected);
    } catch (difference) {
      throw new Error(`A wrong result from ${where}${error?.traceback ?? ''}${difference}`);
    }
  }

  for (const stop of plan) {
    await (stop ? run(stop, writer.stopped(stop)) : run('ordinary', writer.ordinary()));
    if (stop) await run('audit', writer.audit());
    if (dice.below(20) > 0) continue;

    const text = dice.text();
    writer.files.set('given.txt', text);
    await inTime(`writing to ${name}`, kernel.writeFile('given.txt', text));
  }

  await run('audit', writer.audit());
  for (const [file, text] of writer.files) {
    const bytes = await inTime(`reading from ${name}`, kernel.readFile(file));
    assert.equal(Buffer.from(bytes).toString(), text, `${file} is wrong in ${name}`);
  }
  await inTime(`closing ${name}`, kernel.close());
}
