import { expect, test } from 'vitest';
import type { Bench } from '../../support/backends.js';

export function profiles({ fresh }: Bench): void {
  test('a profile has the time of each line, with its waits, and the peak memory', async () => {
    const kernel = await fresh();
    const code = `import time
def wait(seconds):
    time.sleep(seconds)
for n in range(20_000): pass
wait(0.2)
size = len(bytearray(60 << 20))
wait(0.2)
1 / 0`;
    const { profile, error } = await kernel.run(code, { profile: true });
    const times = new Map(profile?.lines.map(({ line, timeMs }) => [line, timeMs]));
    expect(times.get(3)).toBeGreaterThan(300);
    expect([...times.values()]).toEqual([...times.values()].sort((a, b) => b - a));
    expect(profile?.peakMemoryMb).toBeGreaterThan(55);
    expect(error?.traceback).toMatch(/^Traceback[^\n]*\n {2}File "<cell \d+>", line 8/);

    const after = await kernel.run('import sys\n[sys.gettrace(), sys.getswitchinterval()]');
    expect([after.value, after.profile]).toEqual(['[None, 0.005]', undefined]);
  });
}
