import { expect, test } from 'vitest';
import { createSandbox } from '../../../src/index.js';
import { type Bench, optionsFor } from '../../support/backends.js';
import { containersWith, readableFolder } from '../../support/docker.js';
import {
  descendantsOf,
  startScript,
  stillAlive,
  watchDescendants,
} from '../../support/processes.js';

export function lifetime({ backend }: Bench): void {
  /** A sandbox's options, and a way to list its containers, which are no child processes. */
  function watched() {
    const mounts = backend === 'docker' ? [readableFolder()] : [];
    const options = { ...optionsFor(backend), mounts };
    return {
      options,
      open: `const kernel = await (await api.createSandbox(${JSON.stringify(options)})).open();`,
      containers: async () => (await Promise.all(mounts.map(containersWith))).flat(),
    };
  }

  test('an idle kernel does not keep Node from exiting', async () => {
    const { open, containers } = watched();
    const { finished } = startScript(`${open} console.log((await kernel.run('1 + 1')).value);`);
    expect(await finished).toMatchObject({ code: 0, stdout: '2\n' });
    await expect.poll(containers, { timeout: 20_000 }).toEqual([]);
  });

  test('a busy kernel dies when its host is killed', async () => {
    const { open, containers } = watched();
    const host = startScript(`${open}
      await kernel.run('print("busy")\\nwhile True: pass', { onOutput: ({ text }) => console.log(text) });`);
    await host.shows('busy');
    const kernel = descendantsOf(host.child.pid);
    expect([...kernel, ...(await containers())]).not.toEqual([]);

    host.child.kill('SIGKILL');
    await expect.poll(() => stillAlive(kernel), { timeout: 10_000 }).toEqual([]);
    await expect.poll(containers, { timeout: 20_000 }).toEqual([]);
  });

  test('closing aborts the running cell, refuses later work and leaves no process', async () => {
    const started = watchDescendants();
    const { options, containers } = watched();
    const sandbox = await createSandbox(options);
    const kernel = await sandbox.open();
    const running = kernel.run('print()\nwhile True: pass', {
      onOutput: () => void sandbox.close(),
    });
    const queued = kernel.run('1').catch((error) => error.code);

    expect(await running).toMatchObject({ status: 'aborted', state: 'lost' });
    expect(await queued).toBe('closed');
    await Promise.all([sandbox.close(), kernel.close(), kernel.close()]);
    await expect(kernel.readFile('a')).rejects.toMatchObject({ code: 'closed' });
    await expect(sandbox.open()).rejects.toMatchObject({ code: 'closed' });
    expect(started()).toEqual([]);
    expect(await containers()).toEqual([]);
  });

  test('closing or aborting while a kernel opens leaves no process', async () => {
    const started = watchDescendants();
    const { options, containers } = watched();
    const sandbox = await createSandbox(options);
    await expect(
      sandbox.open({ signal: AbortSignal.abort(new Error('never mind')) }),
    ).rejects.toThrow('never mind');
    const opening = sandbox.open().catch((error) => error.code);
    await sandbox.close();
    expect(await opening).toBe('closed');
    expect(started()).toEqual([]);
    expect(await containers()).toEqual([]);
  });
}
