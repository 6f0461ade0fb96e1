/** A busy machine would keep a kernel under its limit for it, so no other test runs beside these. */
import { describe, expect, onTestFinished, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { AVAILABLE, answerOf, optionsFor } from '../support/backends.js';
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

describe('the CPU limit holds', () => {
  test.runIf(AVAILABLE.includes('native')).for(USERS)('on native for %s', async (user, context) => {
    const script = `const limits = ${JSON.stringify(limits)};
      const kernel = await (await api.createSandbox({ backend: 'native', limits })).open();
      console.log((await kernel.run(${JSON.stringify(spinning(3))})).answer.value);`;
    const { stdout, stderr } = await startScriptAs(user, script, context).finished;
    expect(stderr).toBe('');
    expect(Number.parseFloat(stdout)).toBeLessThan(MOST_CPUS);
  });

  test.runIf(AVAILABLE.includes('docker'))('on docker', async () => {
    const sandbox = await createSandbox({ ...optionsFor('docker'), limits });
    onTestFinished(() => sandbox.close());
    expect(await answerOf(await sandbox.open(), spinning(1.5))).toBeLessThan(MOST_CPUS);
  });
});
