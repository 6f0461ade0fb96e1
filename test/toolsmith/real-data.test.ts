/** Tools that work on files and tables, need packages, and call each other. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { TestCase } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { shopTools } from '../support/stores.js';
import { DOUBLES, scale, toolsmiths } from '../support/toolsmiths.js';

const { workshop, sandbox } = await toolsmiths({ packages: ['pandas'] });
const scripted = await scriptedAgents({});

const SHOUT = `def shout(path: str) -> None:
    """Copies a file to out/loud.txt, in capitals."""
    from pathlib import Path
    Path("out").mkdir()
    with open(path, newline="") as text, open("out/loud.txt", "w", newline="") as loud:
        loud.write(text.read().upper())
`;
const shouting = (expectedFiles: TestCase['expectedFiles']): TestCase => ({
  input: { path: 'in/a.txt' },
  files: { 'in/a.txt': 'é\r\nb\r\n' },
  expectedFiles,
});

describe('files', () => {
  test.each<[TestCase['expectedFiles'], string | undefined]>([
    [{ 'out/loud.txt': 'É\nB\n' }, undefined],
    [{ 'out/loud.txt': true }, undefined],
    [{ 'out/loud.txt': new TextEncoder().encode('É\r\nB\r\n') }, undefined],
    [{ 'out/loud.txt': new TextEncoder().encode('É\nB\n') }, 'wrote other bytes in out/loud.txt'],
    [
      { 'out/loud.txt': 'É\nC\n' },
      'wrote "B\\n" as line 2 of out/loud.txt. It should write "C\\n"',
    ],
    [{ 'out/loud.txt': 'É\n' }, 'as line 2 of out/loud.txt. It should write nothing'],
    [{ 'out/loud.txt': 'É\nB\nC' }, 'wrote nothing as line 3'],
    [{ constructor: true as const }, 'left no file constructor'],
  ])('expecting %o gives %s', async (expectedFiles, message) => {
    const { smith } = await workshop();
    const { errors } = await smith.submit({ code: SHOUT, tests: [shouting(expectedFiles)] });
    expect(errors.map((each) => each.message)).toEqual(
      message ? [expect.stringContaining(message)] : [],
    );
  });

  test("a case never touches the user's own working folder", async () => {
    const workDir = scratchFolder();
    writeFileSync(join(workDir, 'a.txt'), 'mine');
    const { smith } = await workshop({ sandbox: { backend: 'local', workDir } });
    const only = {
      input: { path: 'a.txt' },
      files: { 'a.txt': 'x' },
      expectedFiles: { 'out/loud.txt': 'X' },
    };
    expect((await smith.submit({ code: SHOUT, tests: [only] })).status).toBe('registered');
    expect(readdirSync(workDir)).toEqual(['a.txt']);
    expect(readFileSync(join(workDir, 'a.txt'), 'utf8')).toBe('mine');
  });

  test('names outside the folder, and cases that are too large, are refused', async () => {
    const { smith } = await workshop();
    const submit = (files: TestCase['files']) =>
      smith.submit({ code: scale('return 4'), tests: [{ ...DOUBLES[0], files }] });
    for (const name of ['../a', '/etc/a', 'a/'])
      await expect(submit({ [name]: '' })).rejects.toThrow('expected a path');
    expect((await submit({ a: 'x'.repeat(9_000_000) })).errors).toMatchObject([{ rule: 'size' }]);
    expect((await submit({ a: 'x'.repeat(7_000_000) })).errors).toEqual([]);
  });

  test('a sandbox with restricted builtins gives a tool no `open`', async () => {
    const { smith } = await workshop({ sandbox: { policy: { builtins: 'restricted' } } });
    const { status } = await smith.submit({
      code: SHOUT,
      tests: [shouting({ 'out/loud.txt': true })],
    });
    expect(status).toBe('testing-failed');
  });
});

describe('tables and packages', () => {
  const code = `import pandas as pd
def doubled(sales: pd.DataFrame) -> pd.DataFrame:
    """Doubles each sum."""
    return sales.assign(sum=sales["sum"] * 2)
`;
  const rows = (factor: number) =>
    Array.from({ length: 100 }, (_, id) => ({ id, sum: id * factor }));

  test('a table is given as records, and a wrong cell is named', async () => {
    const { smith } = await workshop();
    const wrong = rows(2).with(70, { id: 70, sum: 1 });
    const { errors } = await smith.submit({
      code,
      tests: [{ input: { sales: rows(1) }, expected: wrong }],
    });
    expect(errors[0]?.message).toContain('gave 140 at [70]["sum"]. It should give 1.');
  });

  test('an agent is shown a tool only if its sandbox has the packages', async () => {
    const { smith, registry } = await workshop();
    await smith.submit({
      code,
      tests: [{ input: { sales: { id: [1], sum: [1] } }, expected: [{ id: 1, sum: 2 }] }],
    });
    expect(await registry.list()).toMatchObject([{ packages: ['pandas'] }]);
    for (const options of [{ sandbox }, { sandbox: { backend: 'wasm' as const } }]) {
      const { agent, model } = scripted([python('final_answer(1)')], { registry, ...options });
      await agent.run('Double.');
      expect(String(model.requests[0]?.[0]?.content).includes('def doubled')).toBe(
        options.sandbox === sandbox,
      );
    }
  });

  test.each([
    ['"pandas>=2"', undefined],
    ['"numpy", "python-dateutil"', undefined],
    ['"left-pad"', "It needs left-pad, which is not among the sandbox's `packages`"],
    ['"git+https://example.com/x"', 'is not a package name'],
  ])('declaring %s gives %s', async (declared, message) => {
    const { smith } = await workshop();
    const heading = `# /// script\n# dependencies = [${declared}]\n# ///\n`;
    const { errors } = await smith.submit({ code: heading + scale('return 4'), tests: DOUBLES });
    expect(errors.map((each) => each.message)).toEqual(
      message ? [expect.stringContaining(message)] : [],
    );
  });

  test('an argument that is an expression may reach only what a tool may', async () => {
    const { smith } = await workshop();
    const tests = [{ literals: { a: ' __import__("os").getpid()' }, expected: 4 }];
    expect((await smith.submit({ code: scale('return 4'), tests })).status).toBe(
      'validation-failed',
    );
  });
});

describe('tools that call tools', () => {
  /** `outer` calls `middle`, which calls `scale`. */
  async function chain(options = {}) {
    const shop = await workshop(options);
    const add = (name: string, body: string, a: number, expected: number, replaceTests = false) =>
      shop.smith.submit({
        code: scale(body, name),
        tests: [{ input: { a }, expected }],
        replaceTests,
      });
    await add('scale', 'return a * 2', 2, 4);
    await add('middle', 'return scale(a)', 2, 4);
    await add('outer', 'return middle(a) + 1', 5, 11);
    return { ...shop, add };
  }

  test('a new version must pass the cases of all that reach it, and is then what they call', async () => {
    const { add, registry } = await chain();
    expect(await add('scale', 'return a * a', 2, 4, true)).toMatchObject({
      status: 'testing-failed',
      errors: [
        {
          rule: 'dependant',
          message: expect.stringContaining('break outer, which calls it: outer(a=5) gave 26'),
        },
      ],
    });
    expect((await add('scale', 'return abs(a) * 2', -1, 2)).status).toBe('registered');

    const kernel = await sandbox.open({ tools: [await registry.load('outer')] });
    const cell = await kernel.run('scale = None\nprint(outer(-3), "middle" in dir())');
    await kernel.close();
    expect(cell.stdout).toBe('7 False\n');
    expect((await registry.versions('scale')).map(({ usage }) => usage.calls)).toEqual([0, 1]);
  });

  test('nothing may leave a tool without what it was tested with, or close a circle', async () => {
    const { add, registry } = await chain();
    await expect(registry.delete('scale')).rejects.toThrow(
      'middle and outer would not work without scale',
    );
    expect(
      (await add('scale', 'return 4 if a == 2 else outer(a)', 2, 4)).errors[0]?.message,
    ).toContain('scale calls outer calls middle calls scale');
    await add('scale', 'return a + a', 3, 6);
    await registry.rollback('scale', 1);
    await registry.rollback('scale', 2);
    await add('middle', 'return scale(a) + 0', 3, 6);
    await expect(registry.rollback('scale', 1)).rejects.toThrow('Roll back or delete middle first');
  });

  test('the host tools of what it calls are its own, and are mocked in its cases', async () => {
    const { quote } = shopTools();
    const { smith, registry, folder } = await workshop({ tools: [quote] });
    const tests = [{ ...DOUBLES[0], mocks: { quote: { returns: 4 } } }];
    await smith.submit({ code: scale('return quote(a)'), tests });
    const outer = { code: scale('return scale(a)', 'outer'), tests };
    expect((await (await workshop({}, folder)).smith.submit(outer)).errors[0]?.message).toContain(
      'calls quote',
    );
    await smith.submit(outer);
    expect((await registry.load('outer')).uses).toEqual(['quote']);
  });
});
