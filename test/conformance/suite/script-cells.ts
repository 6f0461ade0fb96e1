import { expect, test } from 'vitest';
import { z } from 'zod';
import { tool } from '../../../src/index.js';
import { answerOf, type Bench } from '../../support/backends.js';

const ts = { language: 'typescript' };
const double = tool({
  name: 'double',
  description: 'Twice n.',
  input: z.object({ n: z.number() }),
  execute: ({ n }) => n * 2,
});

export function scriptCells({ sharing }: Bench): void {
  const fresh = sharing({ tools: [double] });

  test('share one state, the tools and the working folder, until a reset', async () => {
    const kernel = await fresh();
    await kernel.run('open("in.txt", "w").write("21")');
    const cell = await kernel.run(
      `const x: number = await double({ n: Number(await readFile('in.txt', 'utf8')) });
       await writeFile('out/x.txt', String(x));`,
      ts,
    );
    expect(cell.files).toEqual([{ name: 'out/x.txt', size: 2, mediaType: 'text/plain' }]);
    expect(await answerOf(kernel, 'final_answer(x)', { language: 'js' })).toBe(42);
    expect(await kernel.run('open("out/x.txt").read()')).toMatchObject({
      value: "'42'",
      files: [],
    });

    await kernel.reset();
    expect((await kernel.run('x', ts)).error?.traceback).toMatch(/^ReferenceError.*<cell 1>/s);
  });

  test('a stop in one language leaves the other alone', async () => {
    const kernel = await fresh();
    await kernel.run('n = 1');
    await kernel.run('let n = 2', ts);
    const stopped = { status: 'timeout', state: 'restored', exitCode: 124 };
    expect(await kernel.run('n = 0; for (;;);', { ...ts, timeoutMs: 100 })).toMatchObject(stopped);
    expect(await kernel.run('n = 0\nwhile True: pass', { timeoutMs: 100 })).toMatchObject(stopped);
    expect([(await kernel.run('n')).value, (await kernel.run('n', ts)).value]).toEqual(['1', '2']);
  });
}
