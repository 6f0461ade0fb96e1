import { Writable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Transfers } from './transfers.js';

test('a stream that failed is kept for its reader, and then no timer holds it', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const transfers = new Transfers<Writable>();
  const stream = new Writable().on('error', () => {});
  const id = transfers.add(stream);

  await new Promise((closed) => stream.destroy(new Error('cut')).once('close', closed));
  expect(transfers.get(id)).toBe(stream);
  transfers.remove(id);
  expect(vi.getTimerCount()).toBe(0);
});
