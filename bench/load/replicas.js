/**
 * `npm run load -- replicas`: conversations of three turns, with each request sent to one of three
 * servers on one PostgreSQL. A server is killed a third of the way in, and the database crashes at
 * two thirds. It fails on a turn that is lost, a call that is repeated, or a wrong variable.
 */
import assert from 'node:assert/strict';
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { median, ms } from '../measure.js';

const [total = 1000, atOnce = 24] = process.argv.slice(3).map(Number);
const TURNS = [1, 2, 3];
const MAX_TRIES = 200;

const folder = mkdtempSync(join(tmpdir(), 'codewright-load-'));
// The database's own user must be able to get to its files.
chmodSync(folder, 0o711);
const callsPath = join(folder, 'calls');
const script = fileURLToPath(new URL('../../.ci/postgres', import.meta.url));
const postgres = (/** @type {string} */ action) =>
  promisify(execFile)(script, [action, join(folder, 'postgres')]);

const database = /postgres:\S+/.exec((await postgres('start')).stdout)?.[0] ?? '';
const replicas = [1, 2, 3].map(() =>
  fork(new URL('replica.js', import.meta.url), [database, callsPath]),
);
const counts = { turns: 0, retried: 0, resumed: 0, unknown: 0 };
/** @type {string[]} */
let urls = [];
/** @type {Promise<unknown> | undefined} */
let crashed;

/**
 * Asks any replica, the dead one too, until one has answered in full.
 * @param {string} user @param {string} path @param {{ body: object, key: string }} [post]
 */
async function ask(user, path, post) {
  const headers = { 'x-user': user, ...(post && { 'idempotency-key': post.key }) };
  const init = { headers, ...(post && { method: 'POST', body: JSON.stringify(post.body) }) };
  for (let tries = 0; tries < MAX_TRIES; tries += 1) {
    const url = urls[Math.floor(Math.random() * urls.length)];
    const reply = await fetch(`${url}/v1${path}`, init)
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => undefined);
    assert(!reply || reply.status < 400 || reply.status === 429, `${path}: ${reply?.text}`);
    if (reply && reply.status < 400) return reply.text;
    counts.retried += 1;
    await sleep(10);
  }
  throw new Error(`${path} got no answer`);
}

/** @param {number} number @param {number} turn */
async function takeTurn(number, turn) {
  const [user, mark] = [`user ${number % 50}`, `${number}.${turn}`];
  const body = { task: `Note #${mark}#`, conversation: `chat ${number}` };
  const { runId } = JSON.parse(await ask(user, '/runs', { body, key: mark }));

  for (let resumes = 0; ; resumes += 1) {
    await ask(user, `/runs/${runId}/events`);
    const { status, answer, error } = JSON.parse(await ask(user, `/runs/${runId}`));
    if (status === 'answered') return answer;
    assert(status === 'interrupted' && resumes < 3, `${mark} is ${status}: ${error?.message}`);
    counts.resumed += 1;
    await ask(user, `/runs/${runId}/resume`, { body: {}, key: `${mark} ${resumes}` });
  }
}

/** @param {number} number */
async function converse(number) {
  const turns = [];
  for (const turn of TURNS) {
    const started = performance.now();
    const [marks, isUnknown] = await takeTurn(number, turn);
    assert.deepEqual(
      marks,
      TURNS.slice(0, turn).map((each) => `${number}.${each}`),
    );
    turns.push({ mark: `${number}.${turn}`, isUnknown, tookMs: performance.now() - started });

    counts.turns += 1;
    if (isUnknown) counts.unknown += 1;
    if (counts.turns === total) replicas[0]?.kill('SIGKILL');
    if (counts.turns === 2 * total) crashed = postgres('crash');
  }
  const kept = JSON.parse(await ask(`user ${number % 50}`, `/conversations/chat ${number}`));
  assert.equal(kept.turns.length, TURNS.length);
  return turns;
}

try {
  urls = await Promise.all(replicas.map(async (each) => (await once(each, 'message'))[0]));
  const started = performance.now();
  const numbers = Array(total).keys();
  const clients = Array.from({ length: atOnce }, async () => {
    const done = [];
    for (const number of numbers) done.push(...(await converse(number)));
    return done;
  });
  const turns = (await Promise.all(clients)).flat();
  await crashed;

  const calls = readFileSync(callsPath, 'utf8').trim().split('\n');
  const made = new Set(calls);
  assert.equal(made.size, calls.length, 'a call was repeated');
  for (const { mark, isUnknown } of turns)
    assert(isUnknown || made.has(mark), `${mark} was not made`);

  const seconds = ((performance.now() - started) / 1000).toFixed(0);
  const typical = ms(median(turns.map(({ tookMs }) => tookMs)));
  console.log(`${counts.turns} turns and ${calls.length} calls in ${seconds} s. The median turn took ${typical}.
${counts.resumed} runs were resumed, ${counts.unknown} of them with a call's outcome unknown, and ${counts.retried} requests were sent again.`);
} finally {
  const living = replicas.filter(({ connected }) => connected);
  for (const replica of living) replica.disconnect();
  await Promise.all(living.map((replica) => once(replica, 'exit')));
  await postgres('stop');
  rmSync(folder, { recursive: true, force: true });
}
