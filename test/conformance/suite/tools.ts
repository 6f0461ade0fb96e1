import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { type Tool, type ToolContext, tool } from '../../../src/index.js';
import { answerOf, type Bench } from '../../support/backends.js';

const make = (name: string, execute: Tool['execute'], rest?: Partial<Tool>) =>
  tool({ name, description: `The ${name} tool.`, input: { type: 'object' }, execute, ...rest });
const never = () => new Promise(() => {});

const mail = make('send-mail', (input) => input, {
  input: z.object({
    cc: z.string().optional(),
    from: z.string(),
    note: z.string().nullish(),
    copies: z.int().default(1),
  }),
});

type Bodies = Partial<Record<'act' | 'other' | 'send-mail', Tool['execute']>>;

export function tools({ open, sharing }: Bench): void {
  let bodies: Bodies = {};
  const bodyOf =
    (name: keyof Bodies): Tool['execute'] =>
    (input, context) =>
      bodies[name]?.(input, context);
  const fresh = sharing({
    tools: [
      make('act', bodyOf('act')),
      make('other', bodyOf('other')),
      make('stuck', never, { timeoutMs: 50 }),
      make('guarded', bodyOf('act'), { needsApproval: true }),
      { ...mail, execute: bodyOf('send-mail') },
    ],
  });

  /** The shared kernel, whose tools now do this. */
  function freshWith(given: Bodies) {
    bodies = given;
    return fresh();
  }

  test('arguments bind by position or name, required ones first', async () => {
    const code = `final_answer([
      send_mail("a"), send_mail("a", "b"), send_mail(from_="a", cc=None, note=None), send_mail(**{"from": "a"})])`;
    expect(await answerOf(await freshWith({ 'send-mail': mail.execute }), code)).toStrictEqual([
      { from: 'a', copies: 1 },
      { from: 'a', cc: 'b', copies: 1 },
      { from: 'a', note: null, copies: 1 },
      { from: 'a', copies: 1 },
    ]);
  });

  test('bad arguments raise a ToolError that names them, and the tool does not run', async () => {
    const execute = vi.fn();
    const kernel = await freshWith({ 'send-mail': execute });
    for (const [call, message] of [
      ['send_mail()', /bad arguments for send_mail: from_: /],
      ['send_mail("a", copies=1.5)', /copies: /],
      ['send_mail("a", bcc="b")', /no argument 'bcc'. It takes: from_, cc, note, copies/],
      ['send_mail("a", from_="b")', /two values for 'from_'/],
      ['send_mail(1, 2, 3, 4, 5)', /5 positional/],
      ['send_mail("x" * 34_000_000)', /over 32 MB/],
    ] as const) {
      expect((await kernel.run(call)).error).toMatchObject({
        name: 'ToolError',
        message: expect.stringMatching(message),
      });
    }
    expect(execute).not.toHaveBeenCalled();
  });

  test('a tool can be inspected like a function', async () => {
    const code =
      'import inspect\nfinal_answer([send_mail.__doc__, *inspect.signature(send_mail).parameters])';
    expect(await answerOf(await fresh(), code)).toEqual([
      'The send-mail tool.',
      'from_',
      'cc',
      'note',
      'copies',
    ]);
  });

  test('a throw, or a result that cannot be carried, raises ToolError', async () => {
    const errorFrom = async (act: Tool['execute']) =>
      (await (await freshWith({ act })).run('act()')).error;
    expect(await errorFrom(() => Promise.reject(new Error('no such city')))).toMatchObject({
      name: 'ToolError',
      message: 'no such city',
    });
    expect((await errorFrom(() => ({ run() {} })))?.message).toMatch(/act ran, but .* function/);
    expect((await errorFrom(() => 'x'.repeat(34_000_000)))?.message).toMatch(
      /act ran, but .* 32 MB/,
    );
  });

  test('a large result arrives whole', async () => {
    const kernel = await freshWith({ act: () => '€'.repeat(2_000_000) });
    expect(await answerOf(kernel, 'final_answer(act().count("€"))')).toBe(2_000_000);
  });

  test.each([
    ['await', 'final_answer(await main())'],
    ['asyncio.run', 'final_answer(asyncio.run(main()))'],
  ])('calls overlap under %s, up to 64 at once', async (_, last) => {
    let [running, most] = [0, 0];
    let release = () => {};
    const full = new Promise<void>((resolve) => (release = resolve));
    const act = async (input: unknown) => {
      most = Math.max(most, ++running);
      if (running === 64) setTimeout(release, 50);
      await full;
      running -= 1;
      return input;
    };
    const code = `import asyncio\nasync def main(): return await asyncio.gather(*[act.aio(n=n) for n in range(100)])\n${last}`;
    const answer = await answerOf(await freshWith({ act }), code);
    expect(answer).toEqual(Array.from({ length: 100 }, (_, n) => ({ n })));
    expect(most).toBe(64);
  });

  test('timers fire while a call is awaited, and the call is aborted when the cell ends', async () => {
    let signal: AbortSignal | undefined;
    const act: Tool['execute'] = (_, context) => {
      signal = context.signal;
      return never();
    };
    const cell = await (await freshWith({ act })).run(
      'import asyncio\nawait asyncio.wait_for(act.aio(), 0.3)',
    );
    expect(cell.error?.name).toBe('TimeoutError');
    expect(signal?.aborted).toBe(true);
  });

  test("waiting for a tool is not the cell's time, but working beside one is", async () => {
    const kernel = await freshWith({ act: () => sleep(1300, 'done'), other: never });
    await kernel.run('import asyncio\nawait asyncio.sleep(0)');
    const limit = { timeoutMs: 1000 };
    expect(await answerOf(kernel, 'final_answer([act(), await act.aio()])', limit)).toEqual([
      'done',
      'done',
    ]);

    const busy =
      'task = asyncio.create_task(other.aio())\nawait asyncio.sleep(0.01)\nwhile True: pass';
    expect((await kernel.run(busy, { timeoutMs: 300 })).status).toBe('timeout');
  });

  test('a tool has a time limit of its own', async () => {
    const cell = await (await fresh()).run('stuck()');
    expect(cell.error).toMatchObject({ name: 'ToolError', message: 'stuck timed out after 50 ms' });
  });

  test('a cell may make only so many calls', async () => {
    const execute = vi.fn();
    const kernel = await open({ tools: [make('act', execute)] }, { limits: { toolCalls: 5 } });
    expect((await kernel.run('while True: act()')).error?.message).toMatch(/at most 5 tool calls/);
    expect(execute).toHaveBeenCalledTimes(5);
  });

  test('an abort during a call undoes the cell, and the late result reaches no later call', async () => {
    const stop = new AbortController();
    let context: ToolContext | undefined;
    const act: Tool['execute'] = (_, given) => {
      context = given;
      stop.abort();
      return sleep(50, 'late');
    };
    const kernel = await freshWith({ act, other: () => sleep(200, 'next') });
    const cell = await kernel.run('x = act()', { signal: stop.signal, runId: 'run-1' });
    expect(cell).toMatchObject({ status: 'aborted', state: 'restored' });
    expect(context).toMatchObject({
      runId: 'run-1',
      callId: expect.any(String),
      signal: { aborted: true },
    });
    expect(await answerOf(kernel, 'final_answer(other())')).toBe('next');
  });

  test('no call follows the answer', async () => {
    const execute = vi.fn();
    const kernel = await freshWith({ act: execute });
    const cell = await kernel.run(
      'try:\n    final_answer(1)\nexcept:\n    act()\n    final_answer(2)',
    );
    expect(cell.answer).toEqual({ value: 1 });
    expect(execute).not.toHaveBeenCalled();
  });

  test('a call that needs approval runs only when it is given', async () => {
    const execute = vi.fn(() => 'paid');
    const pay = tool({
      name: 'pay',
      description: 'Pays.',
      input: z.object({ amount: z.number() }),
      needsApproval: ({ amount }) => amount > 10,
      execute,
    });
    const onApproval = vi.fn(async ({ input }) => ({
      approved: input.amount < 100,
      reason: 'too much',
    }));

    const kernel = await open({ tools: [pay], onApproval });
    expect(await answerOf(kernel, 'final_answer([pay(1), pay(50)])')).toEqual(['paid', 'paid']);
    expect(onApproval.mock.calls).toEqual([
      [{ id: expect.any(String), tool: 'pay', input: { amount: 50 } }],
    ]);
    expect((await kernel.run('pay(500)')).error?.message).toBe(
      'the call to pay was denied: too much',
    );
    const refusing = { onApproval: () => ({ approved: false, reason: 'not in this cell' }) };
    expect((await kernel.run('pay(50)', refusing)).error?.message).toMatch(/not in this cell/);
    const unattended = await freshWith({ act: execute });
    expect((await unattended.run('guarded()')).error?.message).toMatch(/denied/);
    expect(execute).toHaveBeenCalledTimes(2);
  });

  test('an approval that comes after the cell was stopped runs nothing', async () => {
    const execute = vi.fn();
    const stop = new AbortController();
    const onApproval = async () => {
      stop.abort();
      return sleep(20, { approved: true });
    };
    const kernel = await open({
      tools: [make('pay', execute, { needsApproval: true })],
      onApproval,
    });
    await kernel.run('pay()', { signal: stop.signal });
    await sleep(100);
    expect(execute).not.toHaveBeenCalled();
  });

  test('a tool whose name was reused comes back with `del`, or after a reset', async () => {
    const kernel = await freshWith({ act: () => 1 });
    expect((await kernel.run('act = None\ndel act\nact()')).value).toBe('1');
    await kernel.run('act = None');
    await kernel.reset();
    expect((await kernel.run('act()')).value).toBe('1');
  });
}
