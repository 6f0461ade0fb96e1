import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { Started } from '../support/processes.js';
import { hasTemporal, temporalAddress } from '../support/temporal.js';
import { advisedIn, PAYING, project, WAITING } from './workflow-project.js';

function served(source: string) {
  const { begin, ...rest } = project(source);
  const queue = randomUUID();
  const where = ['--temporal-address', temporalAddress(), '--task-queue', queue];
  return {
    ...rest,
    begin,
    queue,
    worker: (...args: string[]) => begin('worker', 'flow.mjs', ...where, ...args),
    client: (...args: string[]) =>
      begin('workflow', 'flow.mjs', '--engine', 'temporal', ...where, ...args),
  };
}

/** How a worker ended, less the SDK's warning of a slow task, which any busy machine brings. */
async function endOf({ finished }: Started) {
  const { stderr, ...rest } = await finished;
  return { ...rest, stderr: stderr.replace(/^.*\[TMPRL1104\].*\n/gm, '') };
}

describe.skipIf(!hasTemporal)('on Temporal', () => {
  test('a run pauses, and once resumed waits for a worker, which says little', async () => {
    const { worker, client, begin, queue } = served(PAYING);
    const first = worker('--concurrency', '1');
    await first.shows(queue);

    const paused = await client().finished;
    expect(paused.code).toBe(3);
    expect(paused.stderr).toMatch(/▸ each\n.*each 2\/2\n✓ each.*to = "Ada"/s);
    first.child.kill('SIGTERM');
    expect(await endOf(first)).toEqual({
      code: 0,
      stdout: '',
      stderr: expect.stringMatching(/^The worker is ready: paying, .*\nStopping.*\nStopped\.\n$/),
    });

    const resumed = begin(...advisedIn(paused.stderr).slice(0, -1), '--approve');
    await resumed.shows('If none is running: codewright worker flow.mjs --temporal-address');
    worker();
    const { code, stdout, stderr } = await resumed.finished;
    expect([code, stdout]).toEqual([0, 'each: [ 2, 4 ]\nbuy: paid Ada\n']);
    expect(stderr).not.toMatch(/each|Warning/);
  });

  test("Ctrl-C stops a run's task on the worker, and it can be resumed", async () => {
    const { worker, client, cli, write } = served(WAITING);
    const [serving, running] = [worker(), client()];
    await Promise.all([serving.shows('now waiting'), running.shows('Starting')]);
    running.child.kill('SIGINT');

    const { code, stderr } = await running.finished;
    expect(code).toBe(130);
    await serving.shows('db closed');
    write('go');
    expect(await cli(...advisedIn(stderr))).toMatchObject({ code: 0, stdout: 'wait: went\n' });

    serving.child.kill('SIGINT');
    expect(await endOf(serving)).toMatchObject({
      code: 0,
      stderr: expect.not.stringMatching(/warn/i),
    });
  });

  test('an unknown namespace is named plainly', async () => {
    const { worker } = served(WAITING);
    const { code, stderr } = await worker('--temporal-namespace', 'nowhere').finished;

    expect(code).toBe(1);
    expect(stderr).toContain('cannot be used: Namespace nowhere is not found. Start one');
  });

  test('with --store, a result may be over the payload limit', async () => {
    const { worker, client } = served(`
      export default workflow({ name: 'large' }).phase('big', { run: () => 'x'.repeat(2_500_000) });`);
    worker('--store', 'values.db');

    const { stdout } = await client('--store', 'values.db', '--json').finished;

    expect(JSON.parse(stdout).results.big).toHaveLength(2_500_000);
  });

  test('--interactive, an empty --store and a concurrency of 0 are wrong usage', async () => {
    const { worker, client } = served(WAITING);
    const all = [client('--interactive'), client('--store', ''), worker('--concurrency', '0')];

    for (const { finished } of all) expect((await finished).code).toBe(2);
  });
});
