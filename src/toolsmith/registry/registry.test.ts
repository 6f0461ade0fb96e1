import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, expectTypeOf, onTestFinished, test } from 'vitest';
import { startScript } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { shopTools } from '../../../test/support/stores.js';
import { DOUBLES, scale, toolsmiths } from '../../../test/support/toolsmiths.js';
import {
  type KernelOptions,
  openRegistry,
  type ToolSummary,
  type ToolVersion,
} from '../../index.js';
import { FORMAT } from './folder.js';

const { workshop, sandbox } = await toolsmiths();

/** A workshop on a copy of a kept registry. */
function kept(format = 1) {
  const folder = scratchFolder();
  cpSync(`test/fixtures/registry-${format}`, folder, { recursive: true });
  return workshop({ tools: shopTools().tools }, folder);
}

async function open(options: KernelOptions) {
  const kernel = await sandbox.open(options);
  onTestFinished(() => kernel.close());
  return kernel;
}

const edit = (path: string, change: (text: string) => string) =>
  writeFileSync(path, change(readFileSync(path, 'utf8')));

// These folders are never written again. A new format adds its own.
test.each(Array.from({ length: FORMAT }, (_, index) => index + 1))(
  'a registry of format %i opens whole',
  async (format) => {
    const { registry, smith } = await kept(format);
    const all = await registry.list();
    expect(all.slice(2).map(({ name, needs }) => [name, needs])).toEqual(
      format < 2
        ? []
        : [
            ['upper', []],
            ['upper_all', ['upper']],
          ],
    );
    expect(all.slice(0, 2)).toMatchObject([
      { name: 'settle', kind: 'predefined', uses: ['pay'], edited: false },
      {
        name: 'twice',
        version: 1,
        kind: 'generated',
        description: 'Doubles.',
        tags: ['arithmetic'],
        edited: false,
      },
    ]);
    expect((await registry.versions('twice'))[1]).toMatchObject({
      active: false,
      tests: [{}, { expected: 2n ** 71n }],
    });
    for (const { name } of all) expect((await smith.test(name)).status).toBe('passed');
    expect((await smith.submit({ code: scale('return 4', 'gone'), tests: DOUBLES })).version).toBe(
      2,
    );
    expect(readFileSync(join(registry.folder, 'registry.json'), 'utf8')).toContain(`${FORMAT}`);
  },
);

test('is listed by kind, searched, and described anew', async () => {
  const { registry, folder } = await kept();
  const names = (tools: { name: string }[]) => tools.map(({ name }) => name);
  expect(names(await registry.list({ kind: 'generated' }))).toEqual(['twice']);
  expect(names(await registry.search('a tool for doubling'))).toEqual(['twice']);
  expect(await registry.search('invoices')).toEqual([]);
  expectTypeOf(await registry.list()).toEqualTypeOf<ToolSummary[]>();
  expectTypeOf(await registry.versions('twice')).toEqualTypeOf<ToolVersion[]>();

  await (await openRegistry(folder)).update('settle', { tags: ['invoice'] });
  expect(names(await registry.search('invoices'))).toEqual(['settle']);
  await expect(registry.load('twic')).rejects.toThrow('Did you mean twice?');
  await expect(registry.rollback('twice', 7)).rejects.toThrow('It has: 1, 2');
});

test('a version after a rollback or a delete has a new number, and is active', async () => {
  const { registry, smith } = await kept();
  const submit = () => smith.submit({ code: scale('return a + a', 'twice'), tests: DOUBLES });
  await submit();
  expect((await registry.versions('twice')).map(({ active }) => active)).toEqual([
    false,
    false,
    true,
  ]);
  await registry.delete('twice');
  await expect(registry.versions('twice')).rejects.toMatchObject({ code: 'tool-not-found' });
  await submit();
  expect(await registry.list({ kind: 'generated' })).toMatchObject([
    { version: 4, tags: [], description: 'Scales a whole number.' },
  ]);
});

test('a predefined tool cannot be deleted or shadowed', async () => {
  const { registry, smith } = await kept();
  await expect(registry.delete('settle')).rejects.toThrow('predefined');
  const given = { code: scale('return 4', 'settle'), tests: DOUBLES, replaceTests: true };
  expect((await smith.submit(given)).status).toBe('validation-failed');
  expect((await smith.submit({ ...given, predefined: true })).version).toBe(2);
});

test('a rollback leaves a tool predefined', async () => {
  const { registry, smith } = await kept();
  const given = { code: scale('return a * 2', 'twice'), tests: DOUBLES };
  await smith.submit({ ...given, predefined: true });
  await registry.rollback('twice', 1);
  expect((await registry.list())[1]).toMatchObject({ version: 1, kind: 'predefined' });
  await expect(registry.delete('twice')).rejects.toMatchObject({
    code: 'tool-protected',
    message: expect.stringContaining('predefined'),
  });
  expect((await smith.submit(given)).errors).toMatchObject([{ rule: 'name' }]);
});

test.each(['../up', '/tmp/x', 'a/b', '..', '', 'A', 'a\0', 'nul', 'final_answer', 'look_up_tools'])(
  '%j is no name',
  async (name) => {
    const { registry, smith, folder } = await workshop();
    expect((await smith.submit({ name, code: scale('return 4'), tests: DOUBLES })).status).toBe(
      'validation-failed',
    );
    for (const act of [registry.load, registry.delete, registry.versions]) {
      await expect(act(name)).rejects.toMatchObject({ code: 'invalid-tool' });
    }
    expect(readdirSync(folder)).toEqual([]);
  },
);

test('a link does not lead a tool out of the folder', async () => {
  const [{ smith, folder }, outside] = [await workshop(), scratchFolder()];
  symlinkSync(outside, join(folder, 'scale'));
  await expect(smith.submit({ code: scale('return 4'), tests: DOUBLES })).rejects.toThrow(
    'is a link',
  );
  expect(readdirSync(outside)).toEqual([]);
});

describe('a file that was changed by hand', () => {
  test('is noticed, and must pass again', async () => {
    const { registry, smith, folder } = await kept();
    const path = join(folder, 'twice/1/tool.py');
    edit(path, (text) => text.replace('a * 2', 'a * 3'));
    await expect(registry.load('twice')).rejects.toMatchObject({ code: 'tool-edited' });
    expect((await smith.test('twice')).status).toBe('testing-failed');

    edit(path, (text) => text.replace('a * 3', 'a << 1'));
    expect(await smith.test('twice')).toMatchObject({ status: 'registered', version: 3 });
    expect((await registry.load('twice')).source).toContain('a << 1');
    await expect(registry.rollback('twice', 1)).rejects.toMatchObject({ code: 'tool-edited' });
  });

  test('is noticed in its cases too, but not in its line ends', async () => {
    const { registry, folder } = await kept();
    for (const name of ['1/tool.py', '1/version.json', 'active.json', 'tags.txt']) {
      edit(join(folder, 'twice', name), (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`);
    }
    expect((await registry.list())[1]).toMatchObject({
      version: 1,
      tags: ['arithmetic'],
      edited: false,
    });
    edit(join(folder, 'twice/1/version.json'), (text) =>
      text.replace('"expected": 4', '"expected": 5'),
    );
    await expect(registry.load('twice')).rejects.toMatchObject({ code: 'tool-edited' });
  });

  test("does not weaken the next version's cases", async () => {
    const { smith, folder } = await kept();
    edit(join(folder, 'twice/1/version.json'), (text) =>
      text.replace('"expected": 4', '"expected": 6'),
    );
    const triples = {
      code: scale('return a * 3', 'twice'),
      tests: [{ input: { a: 1 }, expected: 3 }],
    };
    expect(await smith.submit(triples)).toMatchObject({
      status: 'testing-failed',
      errors: [{ rule: 'edited' }],
    });
    expect((await smith.submit({ ...triples, replaceTests: true })).version).toBe(3);
  });

  test.each([
    ['Given.', 'Given.'],
    [undefined, 'Doubles a whole number.'],
  ])('with the description %j is then described as %j', async (description, after) => {
    const { registry, smith, folder } = await workshop();
    await smith.submit({ code: scale('return a * 2'), tests: DOUBLES, description });
    edit(join(folder, 'scale/1/tool.py'), (text) => text.replace('Scales', 'Doubles'));
    await smith.test('scale');
    expect(await registry.list()).toMatchObject([{ version: 2, description: after }]);
  });

  test.each(['1/version.json', 'active.json'])(
    'is listed and can be deleted, if %s is spoilt',
    async (file) => {
      const { registry, folder } = await kept();
      writeFileSync(join(folder, 'twice', file), '{');
      expect(await registry.list()).toMatchObject([
        { name: 'settle' },
        { name: 'twice', problem: expect.stringContaining('cannot be read') },
      ]);
      await registry.delete('twice');
      expect(await registry.list()).toMatchObject([{ name: 'settle' }]);
    },
  );

  test('is named if it cannot be read, and the others are still found', async () => {
    const { registry, folder } = await kept();
    edit(join(folder, 'twice/1/version.json'), (text) => `<<<<<<< HEAD\n${text}`);
    await expect(registry.load('twice')).rejects.toThrow(/twice.1.version\.json cannot be read/);
    expect(await registry.search('settle')).toHaveLength(1);
    writeFileSync(join(folder, 'registry.json'), '{"format": 99}');
    await expect(openRegistry(folder)).rejects.toThrow('Upgrade Codewright');
  });
});

test("a loaded tool's calls need approval as any do, and are counted", async () => {
  const { registry } = await kept();
  const { pay, made } = shopTools();
  const [settle, twice] = [await registry.load('settle'), await registry.load('twice')];
  await expect(open({ tools: [settle] })).rejects.toThrow('calls pay. Add that');
  const kernel = await open({
    tools: [pay, settle, twice],
    onApproval: ({ input }) => ({ approved: Object(input).n === 1 }),
  });

  expect((await kernel.run('settle(1)\nsettle(2)')).error?.traceback).toMatch(
    /<tool settle>.*denied/s,
  );
  await kernel.run('for n in range(250): twice(n)');
  await kernel.run(
    'class Slow:\n    def __mul__(self, _):\n        while True: pass\ntwice(Slow())',
    { timeoutMs: 300 },
  );
  expect(made).toEqual(['pay 1']);
  expect((await registry.versions('settle'))[0]?.usage).toMatchObject({ calls: 2, failures: 1 });
  expect((await registry.versions('twice')).map(({ usage }) => usage)).toEqual([
    { calls: 251, failures: 1, totalMs: expect.toSatisfy((ms) => ms > 0) },
    { calls: 0, failures: 0, totalMs: 0 },
  ]);
});

const submitting = (folder: string, body: string, before = '') => `
  const smith = new api.Toolsmith({ registry: await api.openRegistry(${JSON.stringify(folder)}) });
  const submit = (code) => smith.submit({ code, tests: ${JSON.stringify(DOUBLES)} });
  const code = ${JSON.stringify(scale('return a + a', 'twice'))};
  ${before}
  ${body}`;

test('processes that register at once get a number each', async () => {
  const { registry, folder } = await workshop();
  const script = submitting(
    folder,
    'for (let n = 0; n < 5; n += 1) console.log((await submit(code)).version);',
  );
  const outputs = await Promise.all([1, 2, 3].map(() => startScript(script).finished));
  const numbers = outputs.flatMap(({ stdout }) => stdout.trim().split('\n').map(Number));
  expect(numbers.sort((a, b) => a - b)).toEqual(
    Array.from({ length: 15 }, (_, index) => index + 1),
  );
  expect(await registry.versions('twice')).toHaveLength(15);
});

test.for(['first', 'next'])(
  'a kill around any write of a %s version leaves the old state or the new',
  { timeout: 600_000 },
  async (which) => {
    const stateOf = async (folder: string) => {
      const registry = await openRegistry(folder);
      const tool = (await registry.list()).find(({ name }) => name === 'twice');
      return (
        tool && [(await registry.load('twice')).version, (await registry.versions('twice')).length]
      );
    };
    const [old, next] =
      which === 'first'
        ? [undefined, [1, 1]]
        : [
            [1, 2],
            [3, 3],
          ];
    const seen = new Set<string>();

    for (let point = 1; ; point += 1) {
      const { folder, smith } = await (which === 'first'
        ? workshop({}, join(scratchFolder(), 'new'))
        : kept());
      // A file that is being written is first left half done.
      const trap = `const fs = (await import('node:fs')).default;
      let count = 0;
      const dieIfDue = (act) => ++count === ${point} && (act?.(), process.kill(process.pid, 'SIGKILL'));
      for (const name of ['mkdirSync', 'writeFileSync', 'renameSync', 'rmSync']) {
        const real = fs[name];
        fs[name] = (path, ...rest) => {
          if (!String(path).startsWith(${JSON.stringify(folder)})) return real(path, ...rest);
          if (name === 'writeFileSync') dieIfDue(() => real(path, rest[0].slice(0, 9), rest[1]));
          const result = real(path, ...rest);
          dieIfDue();
          return result;
        };
      }
      (await import('node:module')).syncBuiltinESMExports();`;
      const host = startScript(submitting(folder, 'await submit(code);', trap));
      const { code } = await host.finished;

      const state = await stateOf(folder);
      expect([old, next]).toContainEqual(state);
      if (code === 0) break;
      expect(host.child.signalCode).toBe('SIGKILL');
      seen.add(String(state));
      expect(
        (await smith.submit({ code: scale('return a * 2', 'twice'), tests: DOUBLES })).status,
      ).toBe('registered');
      expect(existsSync(join(folder, 'registry.json'))).toBe(true);
    }
    expect(seen).toEqual(new Set([String(old), String(next)]));
  },
);
