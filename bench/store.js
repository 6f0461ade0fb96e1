import { closeSync, fsyncSync, mkdtempSync, openSync, rmSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, createSandbox, openStore, tool } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compare, ms, race } from './measure.js';

const STEPS = 10;
const APPENDS = 100;
const double = tool({
  name: 'double',
  description: '',
  input: { type: 'object' },
  execute: ({ n }) => Number(n) * 2,
});

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchStore() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    return [...(await journalling(folder)), ...(await scaling(folder))];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** @param {string} folder */
async function journalling(folder) {
  const sandbox = await createSandbox();
  const store = await openStore(join(folder, 'runs.db'));
  /** @param {string} step @param {import('codewright').Store} [store] */
  const tenSteps = (step, store) => async () => {
    const cells = [
      ...Array(STEPS - 1).fill(`n = globals().get("n", 0) + ${step}\nprint(n)`),
      'final_answer(n)',
    ];
    const model = scriptedModel(cells.map((code) => `\`\`\`python\n${code}\n\`\`\``));
    const agent = new Agent({ model, sandbox, store, tools: [double], maxSteps: STEPS });
    const { answer } = await agent.run('Count.');
    await agent.close();
    if (answer !== 2 * (STEPS - 1)) throw new Error(`the run gave ${answer}`);
  };

  const file = openSync(join(folder, 'sync'), 'w');
  const times = await race(150, {
    plain: tenSteps('2'),
    journalled: tenSteps('2', store),
    plainCalls: tenSteps('double(n=1)'),
    journalledCalls: tenSteps('double(n=1)', store),
    sync() {
      writeSync(file, Buffer.alloc(4096));
      fsyncSync(file);
    },
  });
  closeSync(file);
  await Promise.all([store.close(), sandbox.close()]);

  const goal = { atMost: 1.25 };
  return [
    compare(
      `A ten-step run on \`${sandbox.backend}\``,
      times.journalled,
      ['with no store', times.plain],
      goal,
    ),
    compare(
      'The same, with a tool call in nine steps',
      times.journalledCalls,
      ['with no store', times.plainCalls],
      goal,
    ),
    {
      work: "This disk's `fsync`, paid once for each call",
      ours: ms(times.sync),
      against: '',
      ratio: '',
      goal: '',
    },
  ];
}

/** A store with this many short runs, and one under way. @param {string} path @param {number} count */
async function filled(path, count) {
  const store = await openStore(path);
  const archive = Reflect.get(store, Symbol.for('codewright.archive'));
  const event = { type: 'reply', runId: 'r', text: 'x'.repeat(200) };
  for (let number = 0; number < count; number += 1) {
    const writer = archive.begin(crypto.randomUUID(), { task: `Task ${number}` });
    for (let seq = 1; seq <= 10; seq += 1) writer.addEvent({ ...event, seq });
    writer.commit();
    writer.release('answered');
  }

  const writer = archive.begin('open', { task: 'Open' });
  let seq = 0;
  const append = () => {
    for (let done = 0; done < APPENDS; done += 1) {
      writer.addEvent({ ...event, seq: ++seq });
      writer.commit();
    }
  };
  return { store, append, list: async () => void (await store.listRuns()) };
}

/** @param {string} folder */
async function scaling(folder) {
  const few = await filled(join(folder, 'few.db'), 1000);
  const many = await filled(join(folder, 'many.db'), 10_000);
  const times = await race(
    41,
    {
      listFew: few.list,
      listMany: many.list,
      appendFew: few.append,
      appendMany: many.append,
    },
    5,
  );
  await Promise.all([few.store.close(), many.store.close()]);

  const goal = { atMost: 1.25 };
  return [
    compare('Listing 50 runs of 10,000', times.listMany, ['of 1,000', times.listFew], goal),
    compare(
      'Appending an event, at 10,000 runs',
      times.appendMany / APPENDS,
      ['at 1,000', times.appendFew / APPENDS],
      goal,
    ),
  ];
}
