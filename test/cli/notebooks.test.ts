import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, type AgentOptions, openRegistry, openStore } from '../../src/index.js';
import { scriptedModel } from '../../src/testing.js';
import { python } from '../support/agents.js';
import { codewright, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { code, notebookOf, textsOf } from '../support/notebooks.js';
import { projectFolder } from '../support/projects.js';

function project(...cells: (string | object)[]) {
  const cwd = projectFolder();
  const text = `\ufeff${JSON.stringify(notebookOf(cells), null, 1).replaceAll('\n', '\r\n')}`;
  writeFileSync(join(cwd, 'a.ipynb'), text);
  const read = (name: string) => readFileSync(join(cwd, name), 'utf8');
  const shown = (name: string) => textsOf(JSON.parse(read(name)));
  return { cwd, text, read, shown, cli: (...args: string[]) => command(args, { cwd }) };
}

test('a second run replaces the first result, and no run replaces its input', async () => {
  const { cwd, text, read, shown, cli } = project(code('id = "1"', ['parameters']), 'print([id])');
  await cli('exec', 'a.ipynb', '--out', 'done');
  const second = await cli(
    'exec',
    'a.ipynb',
    '--out',
    'done',
    '--param',
    'id=007',
    '--param',
    'di=1',
  );
  expect(second).toMatchObject({ code: 0, stdout: "['007']\n" });
  expect(second.stderr).toContain('No cell tagged "parameters" sets di. Those are: id.');
  expect(readdirSync(join(cwd, 'done'))).toEqual(['a.ipynb']);

  const result = read('done/a.ipynb');
  await cli('exec', 'done/a.ipynb', '--out', 'done', '--param', 'id=8');
  await cli('exec', 'a.ipynb', '--out', '.');
  expect([read('a.ipynb'), read('done/a.ipynb')]).toEqual([text, result]);
  expect(shown('done/a (2).ipynb')).toEqual([[], [], ["['8']\n"]]);
  expect(shown('a (2).ipynb')).toEqual([[], ["['1']\n"]]);
});

test('wrong usage runs nothing', async () => {
  const { cwd, cli } = project('1');
  writeFileSync(join(cwd, 'b.ipynb'), '{"cells": [');
  writeFileSync(join(cwd, 'c.py'), '1');
  for (const [args, message] of [
    [['a.ipynb', '--param', 'year'], 'a name and its value'],
    [['a.ipynb', '--param', 'class=1'], 'no Python name'],
    [['b.ipynb'], 'b.ipynb is cut short'],
    [['c.py', '--param', 'a=1'], 'is for a notebook'],
  ] as const) {
    const { code, stderr } = await cli('exec', ...args, '--out', 'done');
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  }
  expect(existsSync(join(cwd, 'done'))).toBe(false);
});

test('Ctrl-C saves the outputs so far', async () => {
  const { cwd, shown } = project('1', 'print("waiting\\n", end="")\nwhile True: pass', '3');
  const running = codewright(['exec', 'a.ipynb', '--out', 'done'], { cwd });
  running.child.stdout?.once('data', () => running.child.kill('SIGINT'));
  expect((await running.finished).code).toBe(130);
  expect(shown('done/a.ipynb')).toEqual([
    ['1'],
    ['waiting\n', 'Aborted: the cell was aborted'],
    [],
  ]);
});

const TOOLS = `import { appendFileSync } from 'node:fs';
import { tool } from 'codewright';
export const price = tool({
  name: 'get-price', description: '',
  input: { type: 'object', properties: { item: { type: 'string' } }, required: ['item'] },
  execute({ item }) {
    appendFileSync(new URL('called', import.meta.url), item);
    if (item === 'x') throw new Error('not sold');
    return { cents: item.length * 100, raw: new Uint8Array([1]) };
  },
});`;

test('an exported conversation runs, and calls no tool', async () => {
  const { cwd, read, shown, cli } = project();
  writeFileSync(join(cwd, 'tools.mjs'), TOOLS);
  writeFileSync(join(cwd, 'items.txt'), 'tea jam!');
  const turn = async (cells: string[], ...flags: string[]) => {
    const model = await modelFlags(cells.map(python));
    const shared = ['--json', '--conversation', 'c', '--tools', 'tools.mjs', ...model];
    return JSON.parse((await cli('run', 'Go.', ...shared, ...flags)).stdout).runId;
  };
  await turn(
    [
      'prices = [get_price(item) for item in open("items.txt").read().split()]\nget_price(item="x")',
      'prices = None\nimport os\nos.abort()',
      'if prices:\n    final_answer(len(prices))\nprices = None',
    ],
    '--file',
    'items.txt',
  );
  const table = 'class T:\n    _repr_html_ = __repr__ = lambda self: "t"\n';
  const id = await turn([`${table}print(1); display(T()); print(2)\nfinal_answer(prices)`]);
  await turn(['final_answer("a later turn")']);

  await cli('runs', 'export', id, '--out', 'talk.ipynb');
  expect(shown('talk.ipynb').at(-1)).toEqual(['1\n', 't', '2\n']);
  expect(await cli('exec', 'talk.ipynb', '--out', 'done')).toMatchObject({ code: 0 });
  expect(shown('done/talk.ipynb').filter((outputs) => outputs.length > 0)).toEqual([
    ['ToolError: not sold'],
    ['Answered: 2'],
    ['1\n', 't', '2\n', "[{'cents': 300, 'raw': b'\\x01'}, {'cents': 400, 'raw': b'\\x01'}]"],
  ]);
  expect(read('called')).toBe('teajam!x');
});

test('an export has Python tools, goes on after a handoff, and leaves out what was rewound', async () => {
  const { cwd, shown, cli } = project();
  const store = await openStore(join(cwd, 'runs.db'));
  onTestFinished(() => store.close());
  const source = 'def double(n):\n    return 2 * n';
  const facts = { version: 1, description: '', signature: 'double(n)', input: {}, uses: [] };
  const tools = [{ kind: 'python' as const, name: 'double', source, ...facts }];
  const agentOf = (cells: string[], options: AgentOptions) => {
    const agent = new Agent({ model: scriptedModel(cells.map(python)), ...options });
    onTestFinished(() => agent.close());
    return agent;
  };

  const closer = agentOf(['final_answer("closed")'], { name: 'closer' });
  const helper = agentOf(['n = 0\nfinal_answer(5)'], { name: 'helper' });
  const lead = agentOf(
    [
      'n = double(helper(task="Count."))',
      'n = -1\nfinal_answer(n)',
      'print(n)\nhand_off_to_closer("Over.")\nprint("never")',
    ],
    { name: 'lead', store, tools: [...tools, helper.asTool()], handoffs: [closer] },
  );
  const first = await lead.run('One.', { conversation: 'c' });
  const second = await lead.run('Two.', {
    conversation: 'c',
    from: { runId: first.runId, step: 1 },
  });

  await cli('runs', 'export', second.runId, '--store', 'runs.db', '--out', 'talk.ipynb');
  expect(await cli('exec', 'talk.ipynb', '--out', 'done')).toMatchObject({ code: 0 });
  expect(shown('done/talk.ipynb').flat()).toEqual(['10\n', 'Answered: None', "'closed'"]);
});

test('an export keeps a function as the run did, and leaves it its name', async () => {
  const { cwd, shown, cli } = project();
  const store = await openStore(join(cwd, 'runs.db'));
  onTestFinished(() => store.close());
  const cells = [
    `from dataclasses import dataclass
@dataclass
class Row:
    size: int
def read_row(text: str) -> Row:
    """Reads."""
    return Row(len(text))
read_row("a")
_ = create_tool(read_row)`,
    'final_answer(read_row("ab") == Row(2))',
  ];
  const agent = new Agent({
    model: scriptedModel(cells.map(python)),
    registry: await openRegistry(join(cwd, 'tools')),
    onApproval: () => ({ approved: true }),
    store,
  });
  onTestFinished(() => agent.close());
  const { runId, answer } = await agent.run('Go.');
  expect(answer).toBe(true);

  await cli('runs', 'export', runId, '--store', 'runs.db', '--out', 'talk.ipynb');
  expect(await cli('exec', 'talk.ipynb', '--out', 'done')).toMatchObject({ code: 0 });
  expect(shown('done/talk.ipynb').flat()).toEqual(['True']);
});

test('a profiled cell that times out still names its line', async () => {
  const { cli } = project('x = 0\nwhile True: x += 1');
  const { stderr } = await cli('exec', 'a.ipynb', '--profile', '--timeout', '0.5', '--out', 'done');
  expect(stderr).toContain('line 2, in <module>');
});
