/** Compares what a kernel gives back with its model. */
import assert from 'node:assert/strict';
import { tool } from 'codewright';
import { z } from 'zod';

/** @param {unknown[]} calls Gets the input of each call. */
export function toolsThatNote(calls) {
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
 * @param {import('codewright').CellResult} result
 * @param {unknown[]} calls Those since the last check, which empties it.
 * @param {import('./cells.js').Cell} cell
 * @param {string} name
 */
export function checkCell(result, calls, { code, expected }, name) {
  const { status, state, exitCode, value, answer, stdout, stderr, error, files } = result;
  // No order is promised, and a workspace's is not that of the names.
  const sizes = files.map((file) => [file.name, file.size]).sort();
  const seen = { status, state, exitCode, value, answer, stdout, stderr, sizes };
  try {
    assert.deepEqual({ ...seen, errorName: error?.name, calls: calls.splice(0) }, expected);
  } catch (difference) {
    const details = `${error?.traceback ?? ''}${difference}`;
    throw new Error(`A wrong result from this cell of ${name}:\n${code}\n${details}`);
  }
}

/**
 * @param {import('codewright').Changes | undefined} changes
 * @param {Map<string, string>} before
 * @param {Map<string, string>} after
 * @param {string} name
 */
export function checkChanges(changes, before, after, name) {
  const expected = [...new Set([...before.keys(), ...after.keys()])]
    .filter((file) => before.get(file) !== after.get(file))
    .sort()
    .map((file) => {
      const kind = before.has(file) ? (after.has(file) ? 'changed' : 'removed') : 'added';
      return { name: file, kind };
    });
  assert.deepEqual(changes?.files ?? [], expected, `the changes are wrong in ${name}`);
}
