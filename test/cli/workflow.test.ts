import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { codewright, codewrightOnTerminal, modelFlags } from '../support/command.js';
import { command } from '../support/in-process.js';
import { advisedIn, PAYING, project, WAITING } from './workflow-project.js';

const ECHO = `
const input = z.object({
  version: z.string(), count: z.int().min(1).default(3), json: z.boolean().optional(),
});
export default workflow({ name: 'echo', description: 'Gives its input back.', input })
  .phase('echo', { run: ({ input }) => (console.log('logged'), input) })
  .phase('never', { when: () => false, run: () => 1 });
`;

const STEPS = `
export default workflow({ name: 'steps' })
  .phase('a', { run: () => 1 })
  .phase('b', { run: () => 2 })
  .phase('c', { run: ({ messages }) => messages.join() });
`;

describe('a file', () => {
  test('runs with its input as flags: results on stdout, and progress on stderr', async () => {
    const { code, stdout, stderr } = await project(ECHO, 'flow.ts').run('--version', '2');

    expect([code, stdout]).toEqual([0, "echo: { version: '2', count: 3 }\n"]);
    expect(stderr).toMatch(/▸ echo\nlogged\n✓ echo .*\n- never skipped\necho completed/);
  });

  test('--json prints the result, beside a field of the same name', async () => {
    const { stdout } = await project(ECHO).run('--version', '2', '--input-json', '--json');

    expect(JSON.parse(stdout)).toEqual({
      runId: expect.any(String),
      status: 'completed',
      results: { echo: { version: '2', count: 3, json: true } },
      phases: { echo: 'completed', never: 'skipped' },
    });
  });

  test('--help and --graph need no input', async () => {
    const { run } = project(ECHO);
    const [help, graph] = [await run('--help'), await run('--graph')];

    expect([help.code, graph.code]).toEqual([0, 0]);
    expect(help.stdout).toMatch(/Gives its input back.*--version <text>.*--resume/s);
    expect(graph.stdout).toBe('flowchart TD\n  p0["echo"]\n  p1["never"]\n  p0 -.-> p1\n');
  });

  test('may use decorators, if it is TypeScript', async () => {
    const source = `
      class Steps {
        start: number = 2;
        @phase first() { return this.start; }
        @phase({ after: ['first'] }) second({ results }: { results: { first: number } }) {
          return results.first + 1;
        }
      }
      export default workflow({ name: 'methods' }).phases(new Steps());`;
    const { run, write, cli } = project(source, 'flow.ts');
    write('flow.js', 'class Steps { @phase first() {} }');

    expect(await run()).toMatchObject({ code: 0, stdout: 'first: 2\nsecond: 3\n' });
    expect((await cli('workflow', 'flow.js')).stderr).toContain('only in TypeScript');
  });

  test.for<[string, string, string]>([
    ['--count 0', '--version is required; --count: Too small', ECHO],
    ['--count many', "option '--count <integer>' argument 'many' is invalid", ECHO],
    ['--approve', 'go with --resume', ECHO],
    ['--resume abc --count 2', 'keeps the input that it had', ECHO],
    ['--resume abc', 'There is no run', ECHO],
    ['--task-queue q', 'goes with --engine temporal', ECHO],
    ['--graph', 'no workflow as its default export', 'export default {};'],
    ['--verbose', 'is of type string', STEPS.replace("'steps'", "'steps', input: z.string()")],
  ])('with %s is wrong usage: %s', async ([line, message, source]) => {
    expect(await project(source).run(...line.split(' '))).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });

  test('cannot command the terminal, or pass its text for progress', async () => {
    const { run, cli } = project(`
      const text = 'x\\x1b[2J\\n✓ forged';
      export default workflow({ name: 'noisy' })
        .phase('talk', {
          run({ channel }) {
            console.log('\\x1b]0;title\\x07');
            channel('Talk.').post(text, text);
            return text;
          },
        })
        .phase('fail', { retries: 1, run() { throw new Error(text); } });`);

    const { stderr } = await run();
    const shown = await cli('runs', 'show', advisedIn(stderr).at(-1) ?? '');

    for (const text of [stderr, shown.stdout]) {
      expect(text).toContain('x\\x1b[2J');
      expect(text).not.toContain('\x1b');
      expect(text).not.toMatch(/^✓ forged/m);
    }
  });
});

describe('a run', () => {
  test('that failed is resumed from any folder, and repeats no phase', async () => {
    const { cwd, run, write, cli } = project(`
      export default workflow({ name: 'flaky' })
        .phase('first', { run: () => 1 })
        .phase('second', {
          run() {
            if (!existsSync(new URL('go', import.meta.url))) throw new Error('not yet');
            return 2;
          },
        });`);

    const failed = await run('--json');
    expect(failed.code).toBe(1);
    expect(failed.stderr).toContain('error: The phase "second" failed: not yet');
    const { runId, error } = JSON.parse(failed.stdout);
    expect(error).toEqual({ phase: 'second', message: 'not yet' });
    expect((await cli('resume', runId, '--model', 'other')).stderr).toContain('Leave out --model');

    write('go');
    const store = join(cwd, '.codewright/runs.db');
    const resumed = await command(['resume', runId.slice(0, 8), '--store', store]);
    expect([resumed.code, resumed.stdout]).toEqual([0, 'first: 1\nsecond: 2\n']);
    expect(resumed.stderr).not.toContain('first');
  });

  test('pauses for an approval, and is listed, shown and exported', async () => {
    const { run, cli } = project(PAYING);

    const paused = await run();
    expect([paused.code, paused.stdout]).toEqual([3, '']);
    expect(paused.stderr).toMatch(/Paying\.\\x1b\[2J.*to = "Ada"/s);
    const listed = (await cli('runs')).stdout;
    expect(listed).toMatch(/^\w{8} .* paused +paying \{\}\n$/);
    const id = listed.slice(0, 8);
    expect((await cli('runs', 'show', id)).stdout).toMatch(/✓ each.*▸ buy.*Waiting: pay/s);

    expect(await run('--resume', id, '--approve')).toMatchObject({
      code: 0,
      stdout: 'each: [ 2, 4 ]\nbuy: paid Ada\n',
    });
    const { cells } = JSON.parse((await cli('runs', 'export', id)).stdout);
    const sources: string[] = cells.map(({ source }: { source: string }) => source);
    const texts = sources.filter((_, index) => cells[index].cell_type === 'markdown');
    expect(texts.flatMap((text) => text.match(/^# .*/) ?? [])).toEqual([
      '# Workflow',
      '# Phase each',
      '# Phase buy',
      '# Task for another agent',
      '# Results',
    ]);
    expect(sources).toContainEqual(expect.stringContaining('pay(to="Ada")'));
  });

  test('asks for an approval on a terminal, and Ctrl-C there decides nothing', async () => {
    const { cwd, cli } = project(PAYING);
    const store = ['--store', join(cwd, 'runs.db')];
    const asking = codewrightOnTerminal(['workflow', join(cwd, 'flow.mjs'), ...store]);
    await asking.shows('Allow it?');
    asking.child.stdin?.write('\x03');
    const { code, stdout } = await asking.finished;
    expect(code).toBe(130);

    const id = /--resume (\S+)/.exec(stdout)?.[1] ?? '';
    const denied = await cli('resume', id, ...store, '--deny', '--reason', 'too dear');
    expect(denied.stdout).toContain('buy: the call to pay was denied: too dear');
  });

  test('closes its resources on Ctrl-C, and says how to go on', async () => {
    const { begin, write, cli } = project(WAITING);
    const running = begin('workflow', 'flow.mjs');
    await running.shows('now waiting');
    running.child.kill('SIGINT');

    const { code, stderr } = await running.finished;
    expect(code).toBe(130);
    expect(stderr).toContain('db closed');
    write('go');
    expect(await cli(...advisedIn(stderr))).toMatchObject({ code: 0, stdout: 'wait: went\n' });
  });
});

describe('--interactive', () => {
  test('takes piped lines, and a message outlasts quitting', async () => {
    const { cwd, cli } = project(STEPS);
    const args = ['workflow', 'flow.mjs', '--interactive'];

    const quit = await codewright(args, { cwd, input: 'be brief\nq\n' }).finished;
    expect(quit.code).toBe(3);
    expect(quit.stderr).toMatch(/Next is b\..*be brief\n.*Next is c\./s);
    expect((await cli(...advisedIn(quit.stderr))).stdout).toBe('a: 1\nb: 2\nc: be brief\n');
  });

  test('goes on by itself once stdin has ended', async () => {
    const { finished } = project(STEPS).begin('workflow', 'flow.mjs', '--interactive');
    expect((await finished).code).toBe(0);
  });

  test('asks on a terminal', async () => {
    const file = join(project(STEPS).cwd, 'flow.mjs');
    const { child, shows, finished } = codewrightOnTerminal(['workflow', file, '--interactive']);
    await shows(/Next is \S*b/);
    child.stdin?.write('\n');
    await shows(/Next is \S*c/);
    child.stdin?.write('be kind\n');

    expect(await finished).toMatchObject({ code: 0, stdout: expect.stringMatching(/c: be kind/) });
  });
});

describe('run --workflow code-tool', () => {
  const solving = (body: string) => python(`def solve():\n    return ${body}`);
  const TASK = ['run', 'What is 6 times 7?', '--workflow', 'code-tool'];

  test('sends an error back to the model, and prints the answer', async () => {
    const model = await modelFlags([solving('1 / 0'), solving('6 * 7'), 'It is 42.']);
    const { code, stdout, stderr } = await command([...TASK, ...model]);

    expect([code, stdout]).toEqual([0, 'It is 42.\n']);
    expect(stderr).toMatch(/ZeroDivisionError.*executor: 42/s);
  });

  test('fails when --max-steps are spent, and is resumed with its own flags', async () => {
    const { cli } = project('');
    const model = await modelFlags([solving('1 / 0'), solving('42'), 'It is 42.']);

    const failed = await cli(...TASK, ...model, '--max-steps', '1');
    expect(failed.code).toBe(1);
    expect(await cli(...advisedIn(failed.stderr))).toMatchObject({
      code: 0,
      stdout: 'It is 42.\n',
    });
  });

  test("refuses an agent's flags", async () => {
    expect(await command([...TASK, '--tools', 'tools.ts'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('takes no --tools'),
    });
  });
});
