/**
 * `npm run load -- memory`: five-step scripted runs on `native`, through a server in another
 * process. It fails on a wrong answer, a lost or crossed event, or memory that grows.
 */
import assert from 'node:assert/strict';
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { median, ms } from '../measure.js';

// Over fewer runs, the code that V8 is still compiling outweighs the growth that is looked for.
const [total = 3000, atOnce = 100] = process.argv.slice(3).map(Number);
assert(total % (5 * atOnce) === 0, 'TOTAL must be a multiple of five times AT_ONCE');
const MAX_GROWTH_KB_PER_RUN = 2;

const server = fork(new URL('memory-server.js', import.meta.url), [String(atOnce)], {
  execArgv: ['--expose-gc'],
});
const [{ url, token }] = await once(server, 'message');
const headers = { authorization: `Bearer ${token}` };

/** @param {number} number Every event that holds a number must hold this one. */
async function runOne(number) {
  const started = performance.now();
  const body = JSON.stringify({ task: `Count to #${number}#` });
  const response = await fetch(`${url}/v1/runs`, { method: 'POST', headers, body });
  assert.equal(response.status, 202);
  const { runId } = await response.json();

  const stream = await (await fetch(`${url}/v1/runs/${runId}/events`, { headers })).text();
  const events = [...stream.matchAll(/^data: (.*)$/gm)].map(([, data = '']) => JSON.parse(data));
  for (const [index, { seq, runId: own }] of events.entries())
    assert.deepEqual([seq, own], [index + 1, runId]);
  for (const [, seen] of stream.matchAll(/#(\d+)#/g)) assert.equal(Number(seen), number);

  const printed = events.flatMap(({ type, text }) => (type === 'output' ? text : [])).join('');
  assert.equal(printed, [1, 2, 3, 4].map((step) => `#${number}# ${number + step}\n`).join(''));
  const { status, answer, steps } = events.at(-1).result;
  assert.deepEqual([status, answer, steps], ['answered', number + 4, 5]);
  return { tookMs: performance.now() - started, events: events.length };
}

/** @param {number} from @param {number} count Runs these, `atOnce` at a time, and then weighs the server. */
async function runBatch(from, count) {
  const numbers = Array.from({ length: count }, (_, index) => from + index).values();
  const clients = Array.from({ length: atOnce }, async () => {
    const done = [];
    for (const number of numbers) done.push(await runOne(number));
    return done;
  });
  const runs = (await Promise.all(clients)).flat();
  server.send('weigh');
  const [weight] = await once(server, 'message');
  return { runs, ...weight, sandbox: weighDescendants(Number(server.pid)) };
}

/** @param {number} pid */
function weighDescendants(pid) {
  const rows = execFileSync('ps', ['-eo', 'pid=,ppid=,rss='], { encoding: 'utf8' })
    .trim()
    .split('\n');
  const table = rows.map((row) => row.trim().split(/\s+/).map(Number));
  const family = new Set([pid]);
  let bytes = 0;
  // The set grows while it is walked.
  for (const parent of family) {
    for (const [child = 0, , kb = 0] of table.filter((row) => row[1] === parent)) {
      family.add(child);
      bytes += kb * 1024;
    }
  }
  return { count: family.size - 1, bytes };
}

/** @param {number} bytes */
const mb = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
/** @param {unknown[]} cells */
const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);

try {
  const started = performance.now();
  const size = total / 5;
  const batches = [];
  printRow('runs', 'heap', 'resident', 'descriptors', 'sandbox processes', 'their memory');
  printRow(...Array(6).fill('---'));
  for (let from = 0; from < total; from += size) {
    const batch = await runBatch(from, size);
    const { heapBytes, residentBytes, descriptors, sandbox } = batch;
    printRow(
      from + size,
      mb(heapBytes),
      mb(residentBytes),
      descriptors,
      sandbox.count,
      mb(sandbox.bytes),
    );
    batches.push(batch);
  }

  const runs = batches.flatMap((batch) => batch.runs);
  const events = runs.reduce((sum, run) => sum + run.events, 0);
  const seconds = (performance.now() - started) / 1000;
  const typical = ms(median(runs.map(({ tookMs }) => tookMs)));
  console.log(
    `\n${runs.length} runs and ${events} events in ${seconds.toFixed(0)} s. The median run took ${typical}.`,
  );

  // The first batches also pay for loading and compiling code.
  const [first, warm, , , last] = batches;
  const growthKb = (last.heapBytes - warm.heapBytes) / 1000 / (total - 2 * size);
  console.log(`After the second batch, the heap grew by ${growthKb.toFixed(2)} KB a run.`);
  assert(growthKb < MAX_GROWTH_KB_PER_RUN, 'memory grows');
  // It swings by a third with what V8 and malloc have yet to hand back, so one sample is no baseline.
  assert(
    last.residentBytes < Math.max(first.residentBytes, warm.residentBytes) * 1.2,
    'resident memory grows',
  );
  assert(last.sandbox.count <= warm.sandbox.count, 'processes leak');
  assert(last.sandbox.bytes < warm.sandbox.bytes * 1.2, "the sandbox's memory grows");
  assert(last.descriptors <= warm.descriptors + 5, 'descriptors leak');
} finally {
  server.disconnect();
}
