/** One stored conversation in the soak, with something done to it before each turn. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, openStore } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { CellWriter } from './cells.js';
import { checkCell, checkChanges, toolsThatNote } from './checks.js';
import { inTime } from './in-time.js';
import { descendants } from './weigh.js';

const SLEEP_AFTER_MS = 50;
const MOST_STEPS = 4;

/** @typedef {{ runId: string, step?: number }} Point */

/**
 * @param {import('./places.js').Place} place
 * @param {object} options
 * @param {string} options.name
 * @param {import('./dice.js').Dice} options.dice
 * @param {number} options.turns
 * @param {(kind: string, tookMs: number) => void} options.onTime
 */
export async function workConversation(place, { name, dice, turns, onTime }) {
  /** @type {unknown[]} */
  const calls = [];
  let writer = new CellWriter(dice, place);
  /** The cells of this turn so far. @type {import('./cells.js').Cell[]} */
  let cells = [];
  /** Where a rewind may go. @type {{ from: Point, model: CellWriter }[]} */
  const points = [];
  /** @type {CellWriter[]} */
  let models = [];

  function nextReply() {
    // Its kernel may have slept or died at any time.
    writer.wasSaved = true;
    const isLast = cells.length === MOST_STEPS - 1;
    const stop =
      dice.below(8) === 0 && dice.pick(/** @type {const} */ (['crashed', 'out-of-memory']));
    const cell = isLast ? writer.audit() : stop ? writer.stopped(stop) : writer.ordinary();
    cells.push(cell);
    models.push(writer.saved());
    return `\`\`\`python\n${cell.code}\n\`\`\``;
  }

  async function openAgent() {
    const store = await openStore(join(place.folder, `${name}.db`));
    const model = scriptedModel(Array(2 * turns * MOST_STEPS).fill(nextReply));
    const [{ sandbox }, tools] = [place, toolsThatNote(calls)];
    const agent = new Agent({ model, sandbox, store, tools, sleep: { afterMs: SLEEP_AFTER_MS } });
    return { agent, close: () => agent.close().then(() => store.close()) };
  }
  let host = await openAgent();

  /** @param {Point} [from] */
  async function turn(from) {
    [cells, models] = [[], []];
    for await (const event of host.agent.stream('Go on.', { conversation: name, from })) {
      if (event.type === 'cell-end') {
        const [cell, model] = [cells[event.step - 1], models[event.step - 1]];
        assert(cell && model);
        checkCell(event.result, calls.splice(0, cell.expected.calls.length), cell, name);
        points.push({ from: { runId: event.runId, step: event.step }, model });
      }
      if (event.type !== 'run-end') continue;
      assert.deepEqual(event.result.answer, cells.at(-1)?.expected.answer?.value);
      if (place.files) checkChanges(event.result.changes, place.files, writer.files, name);
    }
    assert.deepEqual(calls, [], `a tool was called twice in ${name}`);
  }

  const kinds = {
    'a turn': turn,
    'a turn after sleep': () => sleep(2 * SLEEP_AFTER_MS).then(() => turn()),
    async 'a turn of a new agent'() {
      await host.close();
      host = await openAgent();
      await turn();
    },
    'a turn that rewinds'() {
      const { from, model } = dice.pick(points);
      writer = model.saved();
      return turn(from);
    },
    'a turn after a kill'() {
      const all = descendants();
      // Thrown either way, so that later choices do not depend on how many processes there are.
      const [killsAll, one] = [dice.below(3) === 0, dice.below(1000) % all.length];
      for (const { pid } of killsAll ? all : all.slice(one, one + 1)) kill(Number(pid));
      return turn();
    },
    async "a turn after the store's disk was full"() {
      limitFileSize('0');
      const refused = host.agent.run('Go on.', { conversation: name });
      await assert
        .rejects(refused, { code: 'store-failed' })
        .finally(() => limitFileSize('unlimited'));
      await turn();
    },
  };

  await inTime(`the first turn of ${name}`, turn());
  for (let number = 1; number < turns; number += 1) {
    const [kind, work] = dice.pick(Object.entries(kinds));
    const started = performance.now();
    await inTime(`${kind} in ${name}`, work()).catch((cause) => {
      throw new Error(`Turn ${number + 1} of ${name} failed, ${kind}`, { cause });
    });
    onTime(kind, performance.now() - started);
  }
  await inTime(`closing ${name}`, host.close());
}

/** @param {number} pid */
function kill(pid) {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // It has ended with its parent.
  }
}

/** At 0, every write of this process to a file fails, as on a full disk. @param {string} bytes */
function limitFileSize(bytes) {
  execFileSync('prlimit', [`--pid=${process.pid}`, `--fsize=${bytes}:`]);
}
