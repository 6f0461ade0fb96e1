/** A kernel's operations, as what they are given grows and as what the kernel holds does. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { createSandbox, tool } from 'codewright';
import { FLAT, LINEAR, tenfold, timed } from './tenfold.js';

/**
 * `times` is 1 or 10, and cells have it as `N`.
 * @typedef {{ sandbox: import('codewright').Sandbox, kernel: import('codewright').Kernel,
 *   times: number, fill: string }} Subject
 * @typedef {import('./tenfold.js').Operation<Subject>} Operation
 */

const tools = [
  tool({ name: 'echo', description: '', input: { type: 'object' }, execute: (input) => input }),
];

/** @param {string} code @returns {Operation[2]} */
const cell =
  (code) =>
  async ({ kernel, times }) => {
    const { error } = await kernel.run(`N = ${times}\n${code}`);
    if (error) throw new Error(error.traceback);
  };

/** @type {Operation[]} */
const GIVEN = [
  ['5,000 lines of code', LINEAR, (each) => cell('x = 1\n'.repeat(500 * each.times))(each)],
  ['20,000 prints', LINEAR, cell('for n in range(2000 * N): print(n)')],
  ['10 MB of output', LINEAR, cell('print("x" * 1_000_000 * N)')],
  ['200 displays', LINEAR, cell('for n in range(20 * N): display(n)')],
  ['an answer of 20,000 rows', LINEAR, cell('final_answer([{"a": n} for n in range(2000 * N)])')],
  ['5 MB to a tool and back', LINEAR, cell('echo(text="x" * 500_000 * N); pass')],
  ['500 tool calls', LINEAR, cell('for n in range(50 * N): echo(n=n)')],
  [
    '500 tool calls at once',
    LINEAR,
    cell('import asyncio\nawait asyncio.gather(*(echo.aio(n=n) for n in range(50 * N))); pass'),
  ],
  [
    'write 20 MB',
    LINEAR,
    ({ kernel, times }) => kernel.writeFile('big', Buffer.alloc(2e6 * times)),
  ],
  ['read 20 MB', LINEAR, ({ kernel }) => kernel.readFile('big')],
];

/** @param {Subject} subject */
async function openFromSnapshot({ sandbox, kernel }) {
  const { data } = await kernel.snapshot();
  return timed(async () => (await sandbox.open({ from: data })).close());
}

/** @param {Subject} subject */
async function reset(subject) {
  await cell(subject.fill)(subject);
  return timed(() => subject.kernel.reset());
}

/** @type {Operation[]} */
const ON_STATE = [
  ['`snapshot`', LINEAR, ({ kernel }) => kernel.snapshot()],
  ['open from it', LINEAR, openFromSnapshot],
  ['`fork`', LINEAR, async ({ kernel }) => (await kernel.fork()).close()],
  ['`reset`', LINEAR, reset],
];

// The checkpoint before a cell copies page tables or a heap, and each file is looked at after it.
/** @type {Operation[]} */
const HELD = [
  ['a cell', LINEAR, cell('pass')],
  ['undo a cell', LINEAR, ({ kernel }) => kernel.run('import os\nos._exit(1)')],
  ['write a small file', FLAT, ({ kernel }) => kernel.writeFile('small', 'x')],
  ...ON_STATE,
];

const FILES =
  'for n in range(100 * N):\n    with open(f"{n}.txt", "w") as f: f.write(f"{n}\\n")\ndel f';
const LINES = 'with open("a.txt", "w") as f: f.writelines(f"{n}\\n" for n in range(5000 * N))';
/** @type {Operation} */
const CHANGES = ['`changes`', LINEAR, ({ kernel }) => kernel.changes()];

/** @type {{ title: string, fill: string, operations: Operation[], inWorkspace?: boolean }[]} */
const CASES = [
  { title: '', fill: '', operations: GIVEN },
  {
    title: ', 5,000 variables',
    fill: 'globals().update({f"v{n}": [n] for n in range(500 * N)})',
    operations: ON_STATE,
  },
  {
    title: ', 100,000 rows',
    fill: 'rows = [{"a": n, "b": str(n)} for n in range(10_000 * N)]',
    operations: HELD,
  },
  { title: ', 1,000 files', fill: FILES, operations: HELD },
  {
    title: ', 1,000 new files in a workspace',
    fill: FILES,
    operations: [CHANGES],
    inWorkspace: true,
  },
  {
    title: ', 50,000 new lines in a workspace',
    fill: LINES,
    operations: [CHANGES],
    inWorkspace: true,
  },
];

/** @param {string} folder @param {'native' | 'wasm'} backend */
async function growthOn(folder, backend) {
  const workspace = join(folder, backend);
  mkdirSync(workspace);
  const [bare, furnished] = [
    await createSandbox({ backend }),
    await createSandbox({ backend, workspace }),
  ];

  const rows = [];
  for (const { title, fill, operations, inWorkspace } of CASES) {
    const sandbox = inWorkspace ? furnished : bare;
    const open = async (/** @type {number} */ times) => {
      const subject = { sandbox, kernel: await sandbox.open({ tools }), times, fill };
      await cell(fill)(subject);
      return subject;
    };
    const [usual, large] = [await open(1), await open(10)];
    rows.push(...(await tenfold(`\`${backend}\`${title}`, usual, large, operations)));
    await Promise.all([usual.kernel.close(), large.kernel.close()]);
  }
  await Promise.all([bare.close(), furnished.close()]);
  return rows;
}

/** @param {string} folder */
export async function kernelGrowth(folder) {
  const native = process.platform === 'linux' ? await growthOn(folder, 'native') : [];
  return [...native, ...(await growthOn(folder, 'wasm'))];
}
