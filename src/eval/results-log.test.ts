import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../test/support/scratch.js';
import { openResultsLog } from './results-log.js';

const FIXTURE = 'test/fixtures/eval-results-1.jsonl';
const setup = JSON.parse(readFileSync(FIXTURE, 'utf8').split('\n')[0] ?? '');

function copy(): string {
  const path = join(scratchFolder(), 'results.jsonl');
  copyFileSync(FIXTURE, path);
  return path;
}

test('a log in format 1 opens whole', async () => {
  const log = await openResultsLog(copy(), setup);
  await log.close();
  expect([...log.results.values()]).toMatchObject([
    { line: 1, id: 'six-sevens', outcome: 'right', answer: '42', steps: 1 },
    { line: 2, outcome: 'wrong', answer: '"Quito"', expected: '"Lima"' },
  ]);
});

test('starting afresh keeps the earlier log beside the new one', async () => {
  const path = copy();
  const log = await openResultsLog(path, { model: 'another', settings: '' }, { fresh: true });
  await log.close();
  expect(log.results.size).toBe(0);
  expect(readFileSync(`${path}.old`)).toEqual(readFileSync(FIXTURE));
});

test('a second writer is refused', async () => {
  const path = copy();
  const log = await openResultsLog(path, setup);
  await expect(openResultsLog(path, setup)).rejects.toMatchObject({ code: 'run-busy' });
  await log.close();
});
