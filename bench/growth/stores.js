/** A store's operations, as the store grows and as one run does. bench/store.js has listing and appending. */
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { openStore } from 'codewright';
import pg from 'pg';
import { FLAT, LINEAR, tenfold, timed } from './tenfold.js';

/**
 * `size` is the number of runs in it, or of the things in its run `long`.
 * @typedef {{ store: import('codewright').Store, size: number }} Subject
 * @typedef {import('./tenfold.js').Operation<Subject>} Operation
 */

const [RUNS, STEPS] = [100, 30];
const text = 'x'.repeat(200);
const entries = [{ kind: /** @type {const} */ ('task'), text }];

/** A turn with an event, a record, a file and a state for each step. */
async function addRun(
  /** @type {Subject} */ { store },
  { id = String(randomUUID()), steps = 1 } = {},
) {
  const [conversation, user] = [id, 'ada'];
  const writer = await store.storage.begin(id, { task: 'Count.', conversation, user });
  for (let step = 1; step <= steps; step += 1) {
    writer.addEvent({ type: 'text-delta', runId: id, step, seq: step, time: 0, text });
    writer.addRecord(id, 'step', text);
    writer.addFiles(id, step, [{ name: `${step}.txt`, data: randomBytes(100) }]);
    const chunk = randomBytes(100);
    const hash = createHash('sha256').update(chunk).digest('hex');
    writer.chunksFor(id).put(hash, chunk, false);
    writer.addState(id, { kind: 'cell', cell: step }, [hash]);
    writer.commit();
  }
  writer.addTokens?.(1);
  await writer.release('answered');
  await store.memory.save(conversation, { runId: id, entries });
  return id;
}

/** @param {Subject} subject @param {number} steps @param {(id: string) => Promise<unknown>} work */
const onNewRun = (subject, steps, work) =>
  addRun(subject, { steps }).then((id) => timed(() => work(id)));

/** @param {Subject} subject @param {string} id */
async function takeOver({ store }, id) {
  await (await store.storage.takeOver(id)).writer.release('answered');
}

/** @param {Subject} subject @param {string} id */
async function follow({ store }, id) {
  for await (const _ of store.follow(id));
}

/** @type {Operation[]} */
const AMONG_RUNS = [
  ['`getRun`', FLAT, ({ store }) => store.getRun('run-1')],
  ['`getEvents`', FLAT, ({ store }) => store.getEvents('run-1')],
  ['`follow`', FLAT, (each) => follow(each, 'run-1')],
  ['list a conversation', FLAT, ({ store }) => store.listRuns({ conversation: 'run-1' })],
  ["list a user's", FLAT, ({ store }) => store.storage.list({ limit: 50, user: 'ada' })],
  ['list the paused', FLAT, ({ store }) => store.storage.list({ limit: 50, isPaused: true })],
  ['list threads', FLAT, ({ store }) => store.storage.threads({ limit: 50, user: 'ada' })],
  [
    'list paused threads',
    FLAT,
    ({ store }) => store.storage.threads({ limit: 50, statuses: ['paused'] }),
  ],
  [
    'list ended threads',
    FLAT,
    ({ store }) => store.storage.threads({ limit: 50, statuses: ['answered', 'failed'] }),
  ],
  [
    "list a user's paused threads",
    FLAT,
    ({ store }) => store.storage.threads({ limit: 50, user: 'ada', statuses: ['paused'] }),
  ],
  ['search threads', LINEAR, ({ store }) => store.storage.threads({ limit: 50, search: 'none' })],
  ['`setTitle`', FLAT, ({ store }) => store.storage.setTitle('run-1', 'A title')],
  ['`line`', FLAT, ({ store }) => store.storage.line()],
  ['`tokensUsed`', FLAT, async ({ store }) => [await store.storage.tokensUsed('ada', new Date(0))]],
  ['`takeOver`', FLAT, (each) => takeOver(each, 'run-1')],
  [
    '`leaveDecisions`',
    FLAT,
    ({ store }) => store.storage.leaveDecisions('run-1', { a: { approved: true } }),
  ],
  ['`askToStop`', FLAT, ({ store }) => store.storage.askToStop('run-1')],
  ['`memory.load`', FLAT, ({ store }) => store.memory.load('run-1')],
  ['write a run', FLAT, (each) => addRun(each)],
  ['`memory.clear`', FLAT, (each) => onNewRun(each, 1, each.store.memory.clear)],
  ['`deleteRun`', FLAT, (each) => onNewRun(each, 1, each.store.deleteRun)],
  ['`prune`', LINEAR, ({ store }) => store.prune({ before: new Date(0) })],
];

/** @param {Subject} subject */
const readLong = ({ store }) => store.storage.read('long');
/** @param {Subject} subject */
const turnsOf = ({ size }) => Array.from({ length: size }, (_, n) => ({ runId: `t${n}`, entries }));

/** @type {Operation[]} */
const IN_A_RUN = [
  // SQLite folds in its log about every 40 steps, which the least time of a short run would miss.
  ['write ten times that', LINEAR, (each) => addRun(each, { steps: 10 * each.size })],
  ['`getEvents`', LINEAR, ({ store }) => store.getEvents('long')],
  ['its last event', FLAT, ({ store, size }) => store.storage.eventsAfter('long', size - 1)],
  ['`follow`', LINEAR, (each) => follow(each, 'long')],
  ['read its records', LINEAR, async (each) => (await readLong(each)).records('long', 'step')],
  ['read its states', LINEAR, async (each) => (await readLong(each)).states('long').at(-1)?.open()],
  ['read one file', LINEAR, async (each) => (await readLong(each)).file('1.txt', {})],
  ['`takeOver`', LINEAR, (each) => takeOver(each, 'long')],
  ['`deleteRun`', LINEAR, (each) => onNewRun(each, each.size, each.store.deleteRun)],
  [
    'replace as many turns',
    LINEAR,
    async (each) => each.store.memory.replace?.('c', turnsOf(each)),
  ],
  ['load them', LINEAR, ({ store }) => store.memory.load('c')],
  ['save one more', FLAT, ({ store }) => store.memory.save('c', { runId: randomUUID(), entries })],
];

/** @param {string} name @param {[usual: string, large: string]} places */
async function growthOf(name, places) {
  const stores = /** @type {const} */ ([await openStore(places[0]), await openStore(places[1])]);
  const sized = (/** @type {number} */ size) =>
    /** @type {const} */ ([
      { store: stores[0], size },
      { store: stores[1], size: 10 * size },
    ]);

  for (const each of sized(RUNS)) {
    for (let n = 0; n < each.size; n += 1) await addRun(each, { id: `run-${n}` });
  }
  const rows = await tenfold(`${name}, ${10 * RUNS} runs`, ...sized(RUNS), AMONG_RUNS);

  for (const each of sized(STEPS)) await addRun(each, { id: 'long', steps: each.size });
  rows.push(...(await tenfold(`${name}, a run of ${10 * STEPS} steps`, ...sized(STEPS), IN_A_RUN)));
  for (const store of stores) await store.close();
  return rows;
}

/** With CODEWRIGHT_TEST_POSTGRES, also in two new databases of that server. @param {string} folder */
export async function storeGrowth(folder) {
  const rows = await growthOf('SQLite', [join(folder, 'usual.db'), join(folder, 'large.db')]);
  const server = process.env.CODEWRIGHT_TEST_POSTGRES;
  if (!server) return rows;

  const client = new pg.Client(server);
  await client.connect();
  const names = [1, 2].map(() => `codewright_${randomBytes(8).toString('hex')}`);
  const [usual = '', large = ''] = names.map(
    (pathname) => Object.assign(new URL(server), { pathname }).href,
  );
  try {
    for (const name of names) await client.query(`CREATE DATABASE ${name}`);
    return [...rows, ...(await growthOf('PostgreSQL', [usual, large]))];
  } finally {
    for (const name of names) await client.query(`DROP DATABASE IF EXISTS ${name} WITH (FORCE)`);
    await client.end();
  }
}
