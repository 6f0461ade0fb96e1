/** A use of each command of the installed package. Between them they load every bundled package. */
import assert from 'node:assert/strict';
import { once } from 'node:events';

/** @typedef {import('./user.js').User} User */

/** @param {number} factor */
const scale = (factor) =>
  `def scale(a: int) -> int:\n    """Multiplies a number."""\n    return a * ${factor}\n`;

/**
 * The stand-in model replies with the `<code>` that it finds in its task.
 * @type {Record<string, (user: User) => Promise<void>>}
 */
export const USES = {
  async doctor({ codewright }) {
    assert.match(await codewright(['doctor']), /✓ sandbox +native/);
  },

  async exec({ codewright }) {
    for (const backend of ['wasm', 'native', 'local']) {
      assert.equal(await codewright(['exec', '--backend', backend], 'print(6 * 7)'), '42\n');
    }
    const document = '```ts\nconst n: number = 42;\nconsole.log(n);\n```\n';
    assert.equal(await codewright(['exec', '--language', 'markdown'], document), '42\n');
  },

  async run({ codewright }) {
    assert.equal(await codewright(['run', '<code>final_answer(6 * 7)</code>']), '42\n');
  },

  async chat({ codewright }) {
    const turns = '<code>final_answer(n := 6)</code>\n<code>final_answer(n * 7)</code>\n';
    assert.equal(await codewright(['chat'], turns), '6\n42\n');
  },

  async resume({ codewright }) {
    const args = ['run', '<code>final_answer(pay(42))</code>', '--tools', 'tools.ts', '--json'];
    const paused = await codewright(args).catch((error) => error);
    assert.equal(paused.code, 3, String(paused));
    const { runId } = JSON.parse(paused.stdout);
    assert.equal(await codewright(['resume', runId, '--approve']), 'paid 42\n');
  },

  async runs({ codewright }) {
    assert.match(await codewright(['runs']), /answered/);
  },

  async workflow({ codewright }) {
    const output = await codewright(['workflow', 'flow.ts', '--count', '21', '--json']);
    assert.deepEqual(JSON.parse(output).results, { double: 42 });
  },

  async worker({ codewright }) {
    const worker = codewright(['worker', 'flow.ts', '--temporal-address', '127.0.0.1:0']);
    await assert.rejects(worker, /npm install @temporalio\//);
  },

  async serve({ start }) {
    const server = start(['codewright', 'serve', '--port', '0', '--json']);
    try {
      assert.ok(server.child.stdout);
      const [line] = await Promise.race([once(server.child.stdout, 'data'), server.then(() => [])]);
      const { url, token } = JSON.parse(line);
      assert.ok((await fetch(`${url}/console/app.js`)).ok, 'the console is shipped');
      const headers = { authorization: `Bearer ${token}` };
      assert.match(await (await fetch(`${url}/v1/runs`, { headers })).text(), /answered/);
    } finally {
      server.child.kill();
      await server;
    }
  },

  async tools({ codewright, write }) {
    for (const factor of [2, 3]) {
      write('scale.py', scale(factor));
      write('cases.json', JSON.stringify([{ input: { a: 1 }, expected: factor }]));
      await codewright(['tools', 'add', 'scale.py', '--tests', 'cases.json', '--replace-tests']);
    }
    assert.match(await codewright(['tools', 'list', 'multiplies']), /scale/);
    assert.match(await codewright(['tools', 'diff', 'scale']), /^\+ +return a \* 3$/m);
  },

  async eval({ codewright, write }) {
    // Only a function's grading needs guest code of its own.
    const task = {
      task_id: 'six',
      prompt: '# <code>six = lambda: 6; final_answer("done")</code>\ndef six():\n    """Six."""\n',
      entry_point: 'six',
      test: 'def check(candidate):\n    assert candidate() == 6',
    };
    write('set.jsonl', JSON.stringify(task));
    assert.equal(JSON.parse(await codewright(['eval', 'set.jsonl', '--json'])).accuracy, 1);
  },

  async mcp({ codewright }) {
    const task = '<code>final_answer(inner_run_code("print(6 * 7)"))</code>';
    assert.match(await codewright(['run', task, '--config', 'mcp.yaml']), /^42$/m);
  },
};
