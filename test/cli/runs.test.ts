import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createSandbox } from '../../src/index.js';
import { python } from '../support/agents.js';
import { AVAILABLE } from '../support/backends.js';
import { codewrightOnTerminal, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { startModelServer } from '../support/model-server.js';
import { skipWithout, skipWithoutPypi } from '../support/package-index.js';
import { projectFolder } from '../support/projects.js';

const TOOLS = `import { appendFileSync } from 'node:fs';
import { tool } from 'codewright';
export const pay = tool({
  name: 'pay', description: '', input: { type: 'object' }, needsApproval: true,
  execute: ({ to }) => (appendFileSync(new URL('paid', import.meta.url), to + '\\n'), 'sent'),
});`;

function project() {
  const cwd = projectFolder();
  writeFileSync(join(cwd, 'tools.mjs'), TOOLS);
  const paid = () => (existsSync(join(cwd, 'paid')) ? readFileSync(join(cwd, 'paid'), 'utf8') : '');
  return { cwd, paid, cli: (...args: string[]) => command(args, { cwd }) };
}

test('a run pauses with nobody there, and resumes from any folder with its own flags', async () => {
  const { cwd, paid, cli } = project();
  const code =
    'pay(to="Ada\\x1b[2J")\ntry: pay(to="Bo")\nexcept ToolError as error: final_answer(str(error))';
  const paused = await cli(
    'run',
    'Pay.',
    '--tools',
    'tools.mjs',
    '--timeout=Infinity',
    ...(await modelFlags([python(code)])),
  );
  expect([paused.code, paused.stdout, paid()]).toEqual([3, '', '']);
  expect(paused.stderr).toContain('to = "Ada\\u001b[2J"');

  const [id = ''] = (await cli('runs')).stdout.split(' ');
  expect((await cli('runs', 'show', id)).stdout).toMatch(/: paused\nTask: Pay\..*Waiting: pay/s);
  const next = await command([
    'resume',
    id,
    '--approve',
    '--json',
    '--store',
    join(cwd, '.codewright/runs.db'),
  ]);
  expect(JSON.parse(next.stdout)).toMatchObject({
    status: 'paused',
    approvals: [{ input: { to: 'Bo' } }],
  });

  expect(await cli('resume', id, '--deny', '--reason', 'not Bo')).toMatchObject({
    code: 0,
    stdout: 'the call to pay was denied: not Bo\n',
  });
  expect(paid()).toBe('Ada\x1b[2J\n');
  expect(JSON.parse((await cli('runs', 'list', '--json')).stdout)).toMatchObject([
    { status: 'answered', task: 'Pay.' },
  ]);

  expect((await cli('resume', id, '--deny')).stderr).toContain('nothing was decided');
  expect((await cli('runs', 'delete', id)).code).toBe(0);
  expect(await cli('resume', id)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('There is no run'),
  });
});

test('runs are found in the home that .env names, and older ones are offered if there are any', async () => {
  const { cwd, cli } = project();
  writeFileSync(join(cwd, '.env'), 'CODEWRIGHT_HOME=data\n');
  const pay = async (...flags: string[]) => {
    const model = await modelFlags([python('final_answer(pay(to="A"))')]);
    return cli('run', 'Pay.', '--json', '--tools', 'tools.mjs', ...model, ...flags);
  };
  await pay();
  const { runId } = JSON.parse((await pay()).stdout);

  expect(await cli('runs', '--limit', '1')).toMatchObject({
    stdout: expect.stringContaining('paused'),
    stderr: `For older ones, add --before ${runId.slice(0, 8)}\n`,
  });
  expect((await cli('runs', '--limit', '2')).stderr).toBe('');
  expect((await cli('resume', runId, '--approve')).stdout).toBe('sent\n');

  const [, advice = ''] = /codewright (.* --approve)/.exec((await pay('--no-config')).stderr) ?? [];
  expect((await cli(...advice.split(' '))).stdout).toBe('sent\n');
});

test.for(['0', '9'.repeat(20)])('a --limit of %s is wrong usage', async (limit) => {
  expect(await command(['runs', '--limit', limit])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/--limit.*Give a/),
  });
});

test('runs prune deletes nothing unasked, and old runs when asked', async () => {
  const { cli } = project();
  await cli('run', 'Go.', ...(await modelFlags([python('final_answer(1)')])));
  expect((await cli('runs', 'prune', '--older-than', '1')).stderr).toMatch(/^Deleted 0 run/);
  expect(JSON.parse((await cli('runs', 'prune', '--older-than', '0', '--json')).stdout).runs).toBe(
    1,
  );
  expect((await cli('runs')).stderr).toContain('no runs');
});

test('languages allowed on resuming replace those that were denied', async () => {
  const { cli } = project();
  const model = await modelFlags([python('pay(to="A")'), '```js\n6 * 7\n```', 'Done.']);
  const flags = ['--tools', 'tools.mjs', '--deny-language', 'bash', ...model];
  const { runId } = JSON.parse((await cli('run', 'Pay.', '--json', ...flags)).stdout);

  const { stderr } = await cli('resume', runId, '--approve', '--allow-language', 'python');
  expect(stderr).toContain('javascript is not allowed');
});

test('on a terminal it asks, showing the arguments', async () => {
  const { cwd, paid } = project();
  const code =
    'import asyncio\nr = await asyncio.gather(pay.aio(to="Ada"), pay.aio(to="Bo"), return_exceptions=True)\nfinal_answer(str(r))';
  const run = codewrightOnTerminal([
    'run',
    'Pay.',
    '--tools',
    join(cwd, 'tools.mjs'),
    ...(await modelFlags([python(code)])),
  ]);
  await run.shows(/to = "Ada"\r\n {2}Allow it/);
  expect(paid()).toBe('');
  run.child.stdin?.write('y\r');
  await run.shows(/to = "Bo"\r\n {2}Allow it/);
  run.child.stdin?.write('too much\r');
  expect(await run.finished).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('denied: too much'),
  });
  expect(paid()).toBe('Ada\n');
});

test('codewright.yaml is found, flags go over it, and a conversation goes on', async () => {
  const { cwd, cli } = project();
  const server = await startModelServer([
    python('hand_off_to_clerk()'),
    python('final_answer(1)'),
    python('import os'),
    'No.',
  ]);
  onTestFinished(server.close);
  writeFileSync(join(cwd, '.env'), `URL=${server.model.baseUrl}\nKEY=sk-from-the-file\n`);
  const yaml =
    'model:\n  name: m\n  baseUrl: $URL\n  apiKey: $KEY\npolicy: { imports: [] }\nagents:\n  lead: { handoffs: [clerk] }\n  clerk: { instructions: Be brief. }\n';
  writeFileSync(join(cwd, 'codewright.yaml'), yaml.replace(/\$(\w+)/g, '$${$1}'));

  const first = await cli('run', 'First.', '--conversation', 'c');
  expect(first).toMatchObject({
    stdout: '1\n',
    stderr: expect.stringMatching(/Handing off to clerk.*clerk ┊ Step 1/s),
  });
  await cli(
    'run',
    'Second.',
    '--conversation',
    'c',
    '--agent',
    'clerk',
    '--instructions',
    'Be long.',
  );
  expect(JSON.stringify(server.requests[3])).toMatch(
    /Be long\..*First\..*Second\..*not allowed.*sk-from-the-file/,
  );

  writeFileSync(join(cwd, 'a.py'), 'import os');
  expect([
    (await cli('exec', 'a.py')).code,
    (await cli('exec', 'a.py', '--no-config')).code,
  ]).toEqual([1, 0]);
  writeFileSync(join(cwd, 'codewright.yaml'), 'agnets: {}');
  expect(await cli('run', 'Go.')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/:1:1: .*"agents"/),
  });
});

test('an address that may hold a key is not kept, and a damaged store is named', async () => {
  const { cwd, cli } = project();
  const flags = await modelFlags([python('pay(to="A")')]);
  const { stdout } = await cli(
    'run',
    'Pay.',
    '--json',
    '--tools',
    'tools.mjs',
    ...flags.with(3, `${flags[3]}?key=hidden-word`),
  );
  expect(readFileSync(join(cwd, '.codewright/runs.db')).includes('hidden-word')).toBe(false);
  expect((await cli('resume', JSON.parse(stdout).runId)).stderr).toContain('Give --base-url again');

  const other = project();
  mkdirSync(join(other.cwd, '.codewright'));
  writeFileSync(join(other.cwd, '.codewright/runs.db'), 'x'.repeat(200));
  expect(await other.cli('runs')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is damaged.*--store/),
  });
});

test('an exported run is a notebook that nbformat validates', {
  timeout: 600_000,
}, async (context) => {
  skipWithout(context, 'the native backend', AVAILABLE.includes('native'));
  await skipWithoutPypi(context);
  const { cwd, cli } = project();
  const replies = [
    `<img src="x"> first\n${python('print("a")\nopen("p.png", "wb").write(b"\\x89PNG")')}\n\`\`\`bash\necho b >&2\n\`\`\``,
    python('1 / 0'),
    python('pay(to="A")'),
  ];
  const { stdout } = await cli(
    'run',
    'Go.',
    '--json',
    '--tools',
    'tools.mjs',
    ...(await modelFlags(replies)),
  );
  const exported = () => cli('runs', 'export', JSON.parse(stdout).runId, '--out', 'run.ipynb');
  expect([(await exported()).code, (await exported()).code]).toEqual([0, 2]);

  const sandbox = await createSandbox({
    backend: 'native',
    packages: ['nbformat'],
    onProgress() {},
  });
  onTestFinished(() => sandbox.close());
  const kernel = await sandbox.open();
  await kernel.writeFile('run.ipynb', readFileSync(join(cwd, 'run.ipynb')));
  const cell = await kernel.run(`import json, nbformat, warnings
warnings.simplefilter("error")
notebook = json.load(open("run.ipynb"))
nbformat.validate(notebook)
final_answer([[each["output_type"] for each in cell["outputs"]] if "outputs" in cell else cell["source"] for cell in notebook["cells"]])`);
  expect(cell.error ?? cell.answer?.value).toEqual([
    [],
    '# Task\n\nGo.',
    '&lt;img src="x"> first',
    ['stream', 'execute_result', 'display_data'],
    ['stream'],
    ['error'],
    [],
    'Tool calls:\n\n- pay({"to": "A"}) → not made',
  ]);
});
