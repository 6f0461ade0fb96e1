import { expect, test } from 'vitest';
import { z } from 'zod';
import { tool } from '../../../src/index.js';
import { answerOf, type Bench } from '../../support/backends.js';

export function environment({ fresh, open, backend }: Bench): void {
  const isNative = backend === 'native' || backend === 'landlock';
  const hasProcesses = backend !== 'wasm';

  test('`env` and `timeZone` reach Python, JavaScript and the tools, also after a reset', async () => {
    const input = z.object({ at: z.coerce.date() });
    const tools = [tool({ name: 'book', description: '', input, execute: ({ at }) => at })];
    const kernel = await open({ tools }, { env: { STAGE: 'a b', N: 3 }, timeZone: 'europe/oslo' });
    await kernel.reset();

    const code = `import os, time
from datetime import datetime
july = datetime.fromtimestamp(19919 * 86400)
final_answer([os.environ["STAGE"], os.environ["N"], time.timezone, july.astimezone(), book(july), book(datetime(2024, 10, 27, 2, 30, fold=1))])`;
    expect(await answerOf(kernel, code)).toEqual([
      'a b',
      '3',
      -3600,
      '2024-07-15T02:00:00+02:00',
      '2024-07-15T00:00:00.000Z',
      '2024-10-27T01:30:00.000Z',
    ]);
    const script = `const july = new Date(19919 * 864e5);
final_answer([july.getHours(), july.toLocaleTimeString('en-GB'), new Date(2024, 0, 1).toJSON()])`;
    expect(await answerOf(kernel, script, { language: 'javascript' })).toEqual([
      2,
      '02:00:00',
      '2023-12-31T23:00:00.000Z',
    ]);
  });

  test.each([
    ['    # sum\n\n    n = 3\n    if n:\n        n += 4\n    final_answer(n)', 7],
    ['# sum\n\tdef f():\n\t\treturn 7\n\tfinal_answer(f())', 7],
  ])('a cell that is indented throughout runs: %j', async (code, value) => {
    expect(await answerOf(await fresh(), code)).toBe(value);
  });

  test('a cell with only some lines indented is still an error', async () => {
    expect((await (await fresh()).run('  a = 1\nb = 2')).error?.name).toBe('IndentationError');
  });

  test('a tool that is named as a builtin gains an underscore, in Python only', async () => {
    const kernel = await open({
      tools: [tool({ name: 'list', description: '', execute: () => 5 })],
    });
    expect(await answerOf(kernel, 'final_answer([list("a"), list_()])')).toEqual([['a'], 5]);
    expect(await answerOf(kernel, 'final_answer(await list())', { language: 'js' })).toBe(5);
  });

  test('asyncio.to_thread gives a result, or raises', async () => {
    const code = `import asyncio
jobs = [asyncio.to_thread(pow, 2, 5), asyncio.to_thread(int, "x")]
final_answer(await asyncio.gather(*jobs, return_exceptions=True))`;
    expect(await answerOf(await fresh(), code)).toMatchObject([32, { name: 'ValueError' }]);
  });

  test.runIf(hasProcesses)('a pseudo-terminal works', async () => {
    const code = `import os, pty
ours, theirs = pty.openpty()
os.write(theirs, b"hi\\n")
seen = [os.isatty(theirs), os.read(ours, 9).decode()]
os.close(ours), os.close(theirs)
final_answer(seen)`;
    expect(await answerOf(await fresh(), code)).toEqual([true, 'hi\r\n']);
  });

  const inPool = (method: string, work: string) => `import math, multiprocessing, os
def own(n): return n
with multiprocessing.get_context("${method}").Pool(2) as pool:
    final_answer(${work})`;

  test.runIf(hasProcesses)('a spawned pool works, though the cell names a file', async () => {
    const code = inPool('spawn', 'pool.map(math.isqrt, [16, 81])');
    expect(await answerOf(await fresh(), code, { fileName: 'roots.py' })).toEqual([4, 9]);
  });

  test.runIf(hasProcesses).each([
    ['spawn', 'pool.map(own, range(9))'],
    ['spawn', 'list(pool.imap(own, range(9)))'],
    ['fork', 'pool.apply(os._exit, [3])'],
  ])('a %s pool whose worker dies fails, and does not hang: %s', async (method, work) => {
    const cell = await (await fresh()).run(inPool(method, work));
    expect(cell.error?.message).toMatch(/a worker of the pool died/);
  });

  test.runIf(isNative)('git commits with no settings, and says no more', async () => {
    const code =
      'git init -q && touch a && git add a && git commit -qm One && git log --format=%s%d';
    expect(await (await fresh()).run(code, { language: 'bash' })).toMatchObject({
      stdout: 'One (HEAD -> main)\n',
      stderr: '',
    });
  });

  test.runIf(isNative)('a lease, which would hold up the host, cannot be taken', async () => {
    const code =
      'import fcntl\nopen("a", "w").close()\nfcntl.fcntl(open("a"), fcntl.F_SETLEASE, fcntl.F_RDLCK)';
    expect((await (await fresh()).run(code)).error?.name).toBe('PermissionError');
  });

  test.runIf(isNative)("a terminal's line discipline cannot be set", async () => {
    const code =
      'import fcntl, pty, termios\nfcntl.ioctl(pty.openpty()[1], termios.TIOCSETD, bytes(4))';
    expect((await (await fresh()).run(code)).error?.name).toBe('PermissionError');
  });
}
