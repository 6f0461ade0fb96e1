import { describe, expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { lateApproval } from '../../test/support/late-approval.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { type AgentOptions, tool } from '../index.js';

const scripted = await scriptedAgents();
const tools = [
  tool({
    name: 'look-up',
    description: 'Looks.',
    input: { type: 'object' },
    execute: () => ({ size: 1 }),
  }),
];

async function toldAfter(reply: string, options?: AgentOptions): Promise<string> {
  const { agent, told } = scripted([reply, python('final_answer(0)')], { tools, ...options });
  expect((await agent.run('Go.')).answer).toBe(0);
  return told(1);
}

test('the prompt tells the truth about the kernel', async () => {
  const { agent, model } = scripted(
    [python('import statistics\nfinal_answer(statistics.sys.version.split()[0])')],
    {
      tools,
      instructions: 'Be brief.',
      sandbox: {
        backend: 'wasm',
        limits: { timeoutMs: 5000 },
        policy: { imports: ['statistics'], builtins: 'restricted' },
      },
    },
  );
  const { answer } = await agent.run('Go.');
  expect(model.requests[0]?.[0]?.content).not.toContain('asyncio');
  for (const fact of [
    `Python ${answer}.`,
    'imported: statistics.',
    'no threads',
    '5 s and 512 MB',
    'eval',
    'def look_up(**kwargs)',
    'Be brief.',
  ]) {
    expect(model.requests[0]?.[0]?.content).toContain(fact);
  }
});

test('long output is cut to its head and tail, and the error still shows', async () => {
  const told = await toldAfter(python('print("HEAD" + "x" * 90_000 + "TAIL")\n1 / 0'), {
    maxObservationChars: 1000,
  });
  expect(told).toMatch(/HEAD.*characters cut.*TAIL.*ZeroDivisionError/s);
  expect(told.indexOf('That output was cut')).toBeLessThan(1020);
  expect(told).toMatch(/full_cell_output\("\w{8}"\)\.$/);
});

test('after a stop, the model is told what was undone and what was not', async () => {
  const told = await toldAfter(
    python('import os\nlook_up(key="a")\nopen("left.txt", "w").close()\nos._exit(1)'),
  );
  expect(told).toMatch(/variables are as they were before it/);
  expect(told).toContain('not undone:\n- look_up({"key": "a"}): gave {"size": 1}');
  expect(told).toContain('Files written: "left.txt"');
});

describe('a call that was approved', () => {
  const PAID_ONCE = 'These approved calls were run:\n- 1 × pay: returned';
  const shop = () => ({ tools: shopTools().tools, onApproval: () => ({ approved: true }) });

  test.each([
    [
      'cancelled it',
      'python',
      'import asyncio\ntry: await asyncio.wait_for(pay.aio(1), 0.01)\nexcept asyncio.TimeoutError: print("failed")\n_ = go_on()',
    ],
    [
      'left it running',
      'python',
      'import asyncio\ndone, _ = await asyncio.wait([asyncio.create_task(pay.aio(1))], timeout=0.01)\nprint(done or "failed")\n_ = go_on()',
    ],
    [
      'raced it',
      'typescript',
      'console.log(await Promise.race([pay({ n: 1 }), "failed"])); const _ = await go_on()',
    ],
  ] as const)('is named though the code %s', async (_, language, code) => {
    const replies = [code, 'final_answer(0)'].map((each) => `\`\`\`${language}\n${each}\n\`\`\``);
    const { agent, told } = scripted(replies, { language, ...lateApproval() });
    await agent.run('Go.');
    expect(told(1)).toBe(`Output:\nfailed\n\n${PAID_ONCE}`);
  });

  test('in a nested run is named with its own outcome, though that run then fails', async () => {
    const { agent: clerk } = scripted([python('pay(1)'), new Error('down')], {
      name: 'clerk',
      tools: shopTools().tools,
    });
    const cell = python('try: clerk("Pay.")\nexcept ToolError: print("failed")');
    const told = await toldAfter(cell, { ...shop(), tools: [clerk.asTool()] });
    expect(told).toBe(`Output:\nfailed\n\n${PAID_ONCE}`);
  });

  test('after a handoff is named to the next turn, once', async () => {
    const { agent: clerk } = scripted([python('pay(1)\nfinal_answer("failed")')], {
      name: 'clerk',
      tools: shopTools().tools,
    });
    const replies = ['hand_off_to_clerk()', 'final_answer(0)'].map(python);
    const { agent, model } = scripted(replies, { handoffs: [clerk], store: await scratchStore() });
    const paused = await agent.run('Pay.', { conversation: 'c' });
    await agent.resume(paused.runId, deciding(paused));
    await agent.run('Try again.', { conversation: 'c' });

    const history = model.requests[1]?.map(({ content }) => content).join('\n');
    expect(history).toContain(`answered: "failed"\n\n${PAID_ONCE}`);
    expect(history?.split(PAID_ONCE)).toHaveLength(2);
  });

  test('is counted over all blocks, by its outcome, with no argument or result shown', async () => {
    const { pay } = shopTools();
    const execute = ({ n }: { n: number }) => (n < 0 ? Promise.reject(new Error('no funds')) : n);
    const blocks = [
      'for n in range(50): pay(n)',
      'pay(50)\ntry: pay(-1)\nexcept ToolError: print("no")',
    ];
    const told = await toldAfter(blocks.map(python).join('\n'), {
      ...shop(),
      tools: [{ ...pay, execute }],
    });
    expect(told).toBe(
      'Output:\nno\n\nThese approved calls were run:\n- 51 × pay: returned\n- 1 × pay: no funds',
    );
  });

  test('is not joined by those that were denied or needed no approval', async () => {
    const cell = python('quote(1)\ntry: pay(1)\nexcept ToolError: print("no")');
    const onApproval = () => ({ approved: false });
    expect(await toldAfter(cell, { ...shop(), onApproval })).toBe('Output:\nno');
  });
});

describe('hints', () => {
  test.each([
    ['!pip install requests\nimport requests', /cannot be installed here.*standard library/],
    ['%time 1', /no ! or % commands/],
    ['import no_such_package', /not here.*standard library/],
    ['import look_up', /look_up is already defined/],
    ['await look_up()', /without await, or use `await look_up.aio/],
    ['import asyncio\nawait asyncio.gather(look_up(), look_up())', /look_up.aio/],
    ['final_answer = 5', /You overwrote final_answer/],
    ['final_answer = 5\nfinal_answer(final_answer)', /You overwrote final_answer/],
    ['def final_answer(n):\n    print(n)\nfinal_answer(5)', /built in.*one line of code/],
    ['def look_up(): pass', /`del look_up` brings it back/],
    ['if True:\n    a, final_answer = 1, 2', /You overwrote final_answer/],
    ['import os\nif False: os.system("pip install x")', /cannot be installed/],
    ['look_up().size', /Read it with \["size"\]/],
  ])('%j', async (code, hint) => {
    expect((await toldAfter(python(code))).split('Hint: ')[1]).toMatch(hint);
  });

  test('a shell block that installs something', async () => {
    expect(await toldAfter('```bash\npip install requests\n```')).toMatch(
      /Hint: Packages cannot be installed/,
    );
  });

  test('a timeout, and then the same code again', async () => {
    const slow = python('while True: pass');
    const { agent, told } = scripted([slow, slow, 'No.'], {
      sandbox: { limits: { timeoutMs: 50 } },
    });
    await agent.run('Go.');
    expect(told(1)).toMatch(/Hint: .*faster/);
    expect(told(2)).toMatch(/same code/);
  });

  test('sound code gets none', async () => {
    expect(
      await toldAfter(
        python(
          'def f():\n    final_answer = 3\nprint("pip install x", final_answer == 1, dict(\n    look_up=1))',
        ),
      ),
    ).not.toContain('Hint');
  });
});

describe('when the context is full', () => {
  const tooLong = () =>
    Object.assign(new Error("This model's maximum context length is 8 tokens"), {
      statusCode: 400,
    });
  const noisy = (letter: string) => python(`print("${letter}" * 1500) # ${'.'.repeat(600)}`);

  test('old observations shrink first, then old steps are summarised, and the task stays', async () => {
    const { agent, model } = scripted([
      noisy('a'),
      noisy('b'),
      noisy('c'),
      tooLong,
      tooLong,
      'It printed letters.',
      'Done.',
    ]);
    expect(await agent.run('The task.')).toMatchObject({ answer: 'Done.', steps: 4 });

    const [full, shrunk, , dropped] = model.requests
      .slice(3)
      .map((messages) => JSON.stringify(messages));
    expect(full).toContain('a'.repeat(1500));
    expect(shrunk).toMatch(/a{50}.{0,200}cut/);
    expect(dropped).not.toContain('aaa');
    expect(dropped).toMatch(/It printed letters\..*The task\./);
    expect(dropped).toContain('c'.repeat(1500));
  });

  test('a task that can never fit is an error', async () => {
    const { agent } = scripted([tooLong]);
    await expect(agent.run('The task.')).rejects.toMatchObject({ code: 'model-context' });
  });
});
