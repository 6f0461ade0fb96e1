import { expect, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { forEachBackend } from '../support/backends.js';
import { descendantsOf, startScript, stillAlive } from '../support/processes.js';

forEachBackend('lifetime', ({ backend }) => {
  const OPEN = `const kernel = await (await api.createSandbox({ backend: '${backend}' })).open();`;

  test('an idle kernel does not keep Node from exiting', async () => {
    const { finished } = startScript(`${OPEN} console.log((await kernel.run('1 + 1')).value);`);
    expect(await finished).toMatchObject({ code: 0, stdout: '2\n' });
  });

  test('a busy kernel dies when its host is killed', async () => {
    const host = startScript(`${OPEN}
      await kernel.run('print("busy")\\nwhile True: pass', { onOutput: ({ text }) => console.log(text) });`);
    await host.shows('busy');
    const kernel = descendantsOf(host.child.pid);
    expect(kernel).not.toEqual([]);

    host.child.kill('SIGKILL');
    await expect.poll(() => stillAlive(kernel), { timeout: 10_000 }).toEqual([]);
  });

  test('closing aborts the running cell, refuses later work and leaves no process', async () => {
    const before = descendantsOf(process.pid);
    const sandbox = await createSandbox({ backend });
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
    expect(descendantsOf(process.pid)).toEqual(before);
  });

  test('closing or aborting while a kernel opens leaves no process', async () => {
    const before = descendantsOf(process.pid);
    const sandbox = await createSandbox({ backend });
    await expect(
      sandbox.open({ signal: AbortSignal.abort(new Error('never mind')) }),
    ).rejects.toThrow('never mind');
    const opening = sandbox.open().catch((error) => error.code);
    await sandbox.close();
    expect(await opening).toBe('closed');
    expect(descendantsOf(process.pid)).toEqual(before);
  });
});
