/** A busy machine would keep a kernel under its limit for it, so no other test runs beside these. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { AVAILABLE, answerOf, JAILS, optionsFor } from '../support/backends.js';
import { scratchFolder } from '../support/scratch.js';
import { startScriptAs, USERS } from '../support/users.js';

const limits = { memoryMb: 128, cpus: 0.4, processes: 20 };
const MOST_CPUS = 0.55;

/** A cell that answers with the CPU time of four busy children over the wall time. */
const spinning = (seconds: number) => `import os, time
started, before = time.monotonic(), sum(os.times()[:4])
def spin():
    while time.monotonic() < started + ${seconds}: pass
    os._exit(0)
for child in [os.fork() or spin() for _ in range(4)]: os.waitpid(child, 0)
final_answer((sum(os.times()[:4]) - before) / (time.monotonic() - started))`;

const JAILS_AND_USERS = JAILS.flatMap((jail) => USERS.map((user) => [jail, user] as const));

describe('the CPU limit holds', () => {
  test.for(JAILS_AND_USERS)('in %s for %s', async ([jail, user], context) => {
    const script = `const options = ${JSON.stringify({ jail, limits })};
      const kernel = await (await api.createSandbox(options)).open();
      console.log((await kernel.run(${JSON.stringify(spinning(3))})).answer.value);`;
    const { stdout, stderr } = await startScriptAs(user, script, context).finished;
    expect(stderr).toBe('');
    expect(Number.parseFloat(stdout)).toBeLessThan(MOST_CPUS);
  });

  test.runIf(AVAILABLE.includes('docker'))(
    'on docker, once a workspace has been copied',
    async () => {
      const workspace = scratchFolder();
      const sandbox = await createSandbox({
        ...optionsFor('docker'),
        workspace,
        limits: { cpus: 1 },
      });
      onTestFinished(() => sandbox.close());
      expect(await answerOf(await sandbox.open(), spinning(1.5))).toBeLessThan(1.3);
    },
  );

  test.runIf(AVAILABLE.includes('docker'))('on docker', async () => {
    const sandbox = await createSandbox({ ...optionsFor('docker'), limits });
    onTestFinished(() => sandbox.close());
    expect(await answerOf(await sandbox.open(), spinning(1.5))).toBeLessThan(MOST_CPUS);
  });
});

// `npm run bench` measures how much a crowd still slows its sibling.
test.for(JAILS)('in %s a crowd gives way, and is stopped with nothing lost', async (jail) => {
  const sandbox = await createSandbox({ jail, limits: { cpus: 1 } });
  onTestFinished(() => sandbox.close());
  const kernel = await sandbox.open();
  const usual = await answerOf(
    kernel,
    'import os\nopen("kept", "w").close()\nfinal_answer(os.getpriority(os.PRIO_PROCESS, 0))',
  );

  const crowd = `for _ in range(127):
    if os.fork() == 0:
        while os.getpriority(os.PRIO_PROCESS, 0) <= ${usual}: pass
        os.write(1, b".")
        break
while True: pass`;
  const stop = new AbortController();
  let calmed = 0;
  const cell = await kernel.run(crowd, {
    signal: stop.signal,
    onOutput({ text }) {
      calmed += text.length;
      if (calmed === 127) stop.abort();
    },
  });
  expect(cell).toMatchObject({ status: 'aborted', state: 'restored' });
  expect(
    await answerOf(kernel, 'final_answer([os.listdir(), os.getpriority(os.PRIO_PROCESS, 0)])'),
  ).toEqual([['kept'], usual]);
});
