import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createSandbox, workflow } from '../../src/index.js';
import { forEachEngine } from '../support/engines.js';
import { gate } from '../support/gate.js';
import { fail } from './fail.js';

const untilAborted = (signal: AbortSignal) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

function logged(log: string[], name: string) {
  return {
    open: () => log.push(`open ${name}`) && name,
    close: (value: string) => log.push(`close ${value}`),
  };
}

forEachEngine('resources', (serve) => {
  test('open before their first user and close after their last, in the order of their needs', async () => {
    const log: string[] = [];
    const flow = workflow({
      name: 'pool',
      resources: { db: logged(log, 'db'), idle: logged(log, 'idle') },
    })
      .resource('cursor', { uses: ['db'], ...logged(log, 'cursor') })
      .phase('before', { run: () => log.push('before') })
      .phase('a', {
        uses: ['cursor'],
        run: ({ resources }) => log.push(`a ${resources.cursor}`),
      })
      .phase('b', { uses: ['db'], run: ({ resources }) => log.push(`b ${resources.db}`) })
      .phase('last', { run: () => log.push('last') });

    await flow.run({}, await serve(flow));

    expect(log.join(', ')).toBe(
      'before, open db, open cursor, a cursor, close cursor, b db, close db, last',
    );
  });

  test('wait for one that needs them to finish closing', async () => {
    const log: string[] = [];
    const closing = gate();
    const slow = {
      uses: ['base'],
      open: () => 1,
      close: () => {
        closing.open();
        return sleep(500).then(() => log.push('close slow'));
      },
    };
    const flow = workflow({ name: 'closing', resources: { base: logged(log, 'base'), slow } })
      .phase('quick', { uses: ['slow'], run: () => 1 })
      .phase('other', { after: [], uses: ['base'], run: () => closing.opened });
    await flow.run({}, await serve(flow));
    expect(log).toEqual(['open base', 'close slow', 'close base']);
  });

  test('that hang while opening are given up on and tried again', async () => {
    const log: string[] = [];
    const signals: AbortSignal[] = [];
    const open = ({ signal }: { signal: AbortSignal }) =>
      signals.push(signal) === 1 ? new Promise(() => {}) : 'second';
    const flow = workflow({
      name: 'stuck',
      resources: { base: logged(log, 'base'), stuck: { open } },
    }).phase('use', {
      uses: ['base', 'stuck'],
      timeoutMs: 500,
      retries: 1,
      run: ({ resources }) => resources.stuck,
    });
    expect((await flow.run({}, await serve(flow))).results).toEqual({ use: 'second' });
    expect([signals.map(({ aborted }) => aborted), log]).toEqual([
      [true, false],
      ['open base', 'close base'],
    ]);
  });

  test('close after a failure', async () => {
    const log: string[] = [];
    const flow = workflow({ name: 'pool', resources: { db: logged(log, 'db') } })
      .resource('broken', { uses: ['db'], open: () => fail('no route') })
      .phase('a', { uses: ['broken'], run: () => 1 })
      .phase('b', { uses: ['db'], run: () => 1 });

    const { error } = await flow.run({}, await serve(flow));

    expect(error?.message).toBe('The resource "broken" could not be opened: no route');
    expect(log).toEqual(['open db', 'close db']);
  });

  test('close after an abort, and the run can be resumed', async () => {
    const log: string[] = [];
    const stop = new AbortController();
    const flow = workflow({ name: 'pool', resources: { db: logged(log, 'db') } })
      .phase('a', { run: () => log.push('a') })
      .phase('b', {
        uses: ['db'],
        run({ signal }) {
          if (stop.signal.aborted) return 'second';
          setTimeout(() => stop.abort(new Error('enough')));
          return untilAborted(signal);
        },
      });
    const options = await serve(flow);
    const runId = crypto.randomUUID();

    await expect(flow.run({}, { ...options, runId, signal: stop.signal })).rejects.toThrow(
      'enough',
    );
    expect(log).toEqual(['a', 'open db', 'close db']);

    expect((await flow.resume(runId, options)).results).toEqual({ a: 1, b: 'second' });
  });

  test('can be a sandbox and a kernel', async () => {
    const flow = workflow({ name: 'kernel' })
      .resource('sandbox', { open: () => createSandbox() })
      .resource('kernel', {
        uses: ['sandbox'],
        open: ({ resources }) => resources.sandbox.open(),
      })
      .phase('set', {
        uses: ['kernel'],
        run: async ({ resources }) => void (await resources.kernel.run('x = 6')),
      })
      .phase('get', {
        uses: ['kernel'],
        run: async ({ resources }) => (await resources.kernel.run('print(x * 7)')).stdout,
      });

    expect((await flow.run({}, await serve(flow))).results.get).toBe('42\n');
  });
});
