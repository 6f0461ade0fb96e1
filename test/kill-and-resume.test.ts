import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DatabaseSync } from '@photostructure/sqlite';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import * as api from '../src/index.js';
import { scriptedModel } from '../src/testing.js';
import { paymentRun } from './support/payment-run.js';
import { startScript } from './support/processes.js';
import { scratchFolder } from './support/scratch.js';

const POINTS = 50;
const AT_ONCE = 3;
const sandbox = await api.createSandbox();
afterAll(() => sandbox.close());

const finish = (folder: string, tick = () => {}) =>
  paymentRun({ ...api, scriptedModel }, { folder, sandbox, tick });
const urlOf = (path: string) => JSON.stringify(pathToFileURL(resolve(path)).href);

function logOf(folder: string): string[][] {
  const path = join(folder, 'calls.txt');
  const lines = existsSync(path) ? readFileSync(path, 'utf8').trim().split('\n') : [];
  return lines.map((line) => line.split(' '));
}

async function eventsIn(folder: string) {
  const store = await api.openStore(join(folder, 'runs.db'));
  return store.getEvents('run').finally(() => store.close());
}

/** At a tick, or just after it and so perhaps inside a write. */
async function killAndResume(point: number, delayMs: number) {
  const folder = scratchFolder();
  const host = startScript(`
    import { scriptedModel } from ${urlOf('dist/testing.js')};
    import { paymentRun } from ${urlOf('test/support/payment-run.js')};
    const die = () => process.kill(process.pid, 'SIGKILL');
    let ticks = 0;
    const tick = () => ++ticks === ${point} && (${delayMs} ? setTimeout(die, ${delayMs}) : die());
    await paymentRun({ ...api, scriptedModel }, { ...${JSON.stringify({ folder })}, tick });`);
  const { stderr } = await host.finished;
  expect([host.child.signalCode, stderr]).toEqual(['SIGKILL', '']);

  const [before, loggedBefore] = [await eventsIn(folder), logOf(folder).length];
  const { status, answer } = await finish(folder);
  const log = logOf(folder);

  // No call is made twice, finished or not, and no journalled reply is asked for again.
  const calls = log.filter(([name]) => name === 'quote' || name === 'pay');
  expect(new Set(calls.map(([, id]) => id)).size).toBe(calls.length);
  expect(calls.length).toBeLessThanOrEqual(10);
  const askedAgain = log
    .slice(loggedBefore)
    .flatMap(([name, step]) => (name === 'model' ? [Number(step)] : []));
  for (const { type, step } of before) if (type === 'reply') expect(askedAgain).not.toContain(step);

  // Only a call that was cut off may be unknown, and every other that was approved is made.
  const ended = new Set(before.filter(({ type }) => type === 'tool-result').map(({ id }) => id));
  const cutOff = before.filter(({ type, id }) => type === 'tool-call' && !ended.has(id));
  const events = await eventsIn(folder);
  const requests = events.filter(({ type }) => type === 'approval-request');
  const shown = new Map(requests.map(({ id, input }) => [id, Object(input).key]));
  const approved = log.flatMap(([name, id]) => (name === 'approve' ? [id] : []));
  const paid = log.flatMap(([name, id, key]) => (name === 'pay' ? [[id, key] as const] : []));
  expect([shown.size, new Set(approved)]).toEqual([4, new Set(shown.keys())]);
  for (const [id, key] of shown) {
    if (!cutOff.some((call) => call.id === id)) expect(paid).toContainEqual([id, key]);
  }
  for (const [index, [name, id, key]] of log.entries()) {
    if (name === 'pay')
      expect([log.slice(0, index), key]).toEqual([
        expect.arrayContaining([['approve', id]]),
        shown.get(id),
      ]);
  }

  const valueFor = (tool: string, key: string) =>
    cutOff.some((call) => call.tool === tool && Object(call.input).key === key)
      ? expect.toBeOneOf([`${tool}:${key}`, 'unknown'])
      : `${tool}:${key}`;
  const keys = [...shown.values()];
  expect({ status, ...answer }).toEqual({
    status: 'answered',
    keys: keys.slice(0, 3),
    quotes: [...['a', 'b', keys[0]].map((key) => valueFor('quote', key)), expect.any(String)],
    paid: keys.map((key) => valueFor('pay', key)),
    files: { log: 'abcd', token: keys[0] },
  });

  expect(events.slice(0, before.length)).toEqual(before);
  expect(events.map(({ seq }) => seq)).toEqual(events.map((_, index) => index + 1));
  const database = new DatabaseSync(join(folder, 'runs.db'));
  expect(database.prepare('PRAGMA integrity_check').all()).toEqual([{ integrity_check: 'ok' }]);
  database.close();
}

test(`a host killed at ${POINTS} points is resumed from each`, { timeout: 600_000 }, async () => {
  let ticks = 0;
  await finish(scratchFolder(), () => {
    ticks += 1;
  });
  // Output may come in fewer pieces in another run, so the last few ticks are not sure to come.
  const all = Array.from({ length: ticks - 4 }, (_, index) => index + 1);
  const chosen = fc.shuffledSubarray(all, { minLength: POINTS, maxLength: POINTS });
  const [points = []] = fc.sample(chosen, { seed: 5, numRuns: 1 });

  const worker = async () => {
    for (let point = points.pop(); point; point = points.pop()) {
      await killAndResume(point, point % 3 === 0 && point < ticks - 10 ? 1 + (point % 4) : 0).catch(
        (cause) => {
          throw new Error(`killed at point ${point}: ${cause.message}`, { cause });
        },
      );
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
});
