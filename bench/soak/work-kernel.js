/** One kernel's life in the soak, with everything that it gives back checked. */
import assert from 'node:assert/strict';
import { CellWriter } from './cells.js';
import { checkCell, checkChanges, toolsThatNote } from './checks.js';
import { inTime } from './in-time.js';

const UPHEAVAL_EVERY = 8;

/**
 * Runs a cell for each entry of the plan, with upheavals between some of them. The variables are
 * audited after each stop and upheaval, and at the end.
 * @param {import('./places.js').Place} place
 * @param {object} options
 * @param {string} options.name
 * @param {import('./dice.js').Dice} options.dice
 * @param {(import('./cells.js').Stop | undefined)[]} options.plan
 * @param {(kind: string, tookMs: number) => void} options.onTime
 */
export async function workKernel(place, { name, dice, plan, onTime }) {
  /** @type {unknown[]} */
  const calls = [];
  const tools = toolsThatNote(calls);
  let kernel = await inTime(`opening ${name}`, place.sandbox.open({ tools }));
  let writer = new CellWriter(dice, place);

  /** @param {string} kind @param {import('./cells.js').Cell} cell */
  async function run(kind, cell) {
    const { code, timeoutMs } = cell;
    const started = performance.now();
    const result = await inTime(`this cell of ${name}:\n${code}`, kernel.run(code, { timeoutMs }));
    onTime(kind, performance.now() - started - (timeoutMs ?? 0));
    checkCell(result, calls, cell, name);
  }

  /** Goes on in a copy, after the original has gone another way. @param {import('codewright').Kernel} copy */
  async function moveTo(copy) {
    const model = writer.saved();
    await run('ordinary', writer.ordinary());
    await kernel.close();
    [kernel, writer] = [copy, model];
  }

  const upheavals = {
    async snapshot() {
      const { data, dropped } = await kernel.snapshot();
      const others = dropped.filter((each) => !['journal', 'squares'].includes(each.name));
      assert.deepEqual(others, [], `a snapshot of ${name} lacks something`);
      await moveTo(await place.sandbox.open({ tools, from: data }));
    },
    fork: async () => moveTo(await kernel.fork()),
    async writeFile() {
      const text = dice.text();
      writer.files.set('given.txt', text);
      await kernel.writeFile('given.txt', text);
    },
    async reset() {
      await kernel.close();
      kernel = await place.sandbox.open({ tools });
      writer = new CellWriter(dice, place);
      await run('ordinary', writer.ordinary());
      await kernel.reset();
      writer = new CellWriter(dice, place);
    },
    async 'full disk'() {
      await run('ordinary', writer.endingWith('fill_disk()'));
      await run('crashed', writer.stopped('crashed', { isQuiet: true }));
      const [copy, model] = [await kernel.fork(), writer.saved()];
      await run('ordinary', writer.endingWith('free_disk()'));
      await kernel.close();
      [kernel, writer] = [copy, model];
      await run('ordinary', writer.endingWith('free_disk()'));
    },
  };

  async function audit() {
    await run('audit', writer.audit());
    if (!place.files) return;
    const changes = await inTime(`the changes of ${name}`, kernel.changes());
    checkChanges(changes, place.files, writer.files, name);
  }

  for (const stop of plan) {
    await (stop ? run(stop, writer.stopped(stop)) : run('ordinary', writer.ordinary()));
    if (stop) await audit();
    if (dice.below(UPHEAVAL_EVERY) > 0) continue;

    const [kind, upheaval] = dice.pick(Object.entries(upheavals));
    const started = performance.now();
    await inTime(`${kind} in ${name}`, upheaval());
    onTime(kind, performance.now() - started);
    // Half the time, so that a stop too may be the first thing that a copy meets.
    if (dice.below(2) === 0) await audit();
  }

  await audit();
  for (const [file, text] of writer.files) {
    const bytes = await inTime(`reading from ${name}`, kernel.readFile(file));
    assert.equal(Buffer.from(bytes).toString(), text, `${file} is wrong in ${name}`);
  }
  await inTime(`closing ${name}`, kernel.close());
}
