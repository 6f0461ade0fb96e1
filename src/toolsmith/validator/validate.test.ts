import fc from 'fast-check';
import { expect, test } from 'vitest';
import { forEachBackend } from '../../../test/support/backends.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { scale, toolsmiths } from '../../../test/support/toolsmiths.js';
import {
  openRegistry,
  Toolsmith,
  type ToolsmithOptions,
  type ValidatorFinding,
  type ValidatorRule,
} from '../../index.js';

const { workshop } = await toolsmiths({ policy: { imports: [], languages: ['typescript'] } });

async function found(code: string, validator?: ToolsmithOptions['validator']) {
  const findings: ValidatorFinding[] = await (await workshop({ validator })).smith.validate(code);
  return findings.map(({ rule, line }) => `${line} ${rule}`);
}

test('no text in the code is run on its way to the parser', async () => {
  const text = String.raw`'\"))); final_answer(1) # \\ \N{x} ${'\u2028😀'}'`;
  expect(await found(scale(`return len(r${text}) + eval(a)`))).toEqual(['3 forbidden-call']);
});

// Each has a Python of another version, and so another syntax tree.
forEachBackend('the validator', ({ sandbox }) => {
  test('reports every finding with its rule and line, and runs nothing', async () => {
    const smith = new Toolsmith({
      sandbox: sandbox(),
      registry: await openRegistry(scratchFolder()),
    });
    const code = `import os.path as p, math
from subprocess import run
while True: pass
def scale(a, b: int):
    return f"{eval(a)} exec(b)" + a.__class__.__name__
`;
    expect(await smith.validate(code)).toMatchObject([
      { rule: 'import', line: 1, severity: 'error', message: expect.stringContaining('os') },
      { rule: 'import', line: 2 },
      { rule: 'endless-loop', line: 3, severity: 'warning' },
      { rule: 'type-hints', line: 4, message: expect.stringContaining('parameter a') },
      { rule: 'type-hints', line: 4 },
      { rule: 'docstring', line: 4 },
      { rule: 'forbidden-call', line: 5, message: expect.stringContaining('eval') },
      { rule: 'introspection', line: 5 },
    ]);
  });
});

test.each([
  ['from os import path', 'import'],
  ['from . import other', 'import'],
  ['from pathlib import os', 'import'],
  ['import random; random._os.getcwd()', 'import'],
  ['import importlib; importlib.import_module("os")', 'forbidden-call'],
  ['from importlib import import_module as load; load("os")', 'forbidden-call'],
  ['return list(map(eval, a))', 'forbidden-call'],
  ['import builtins as b; b.eval(a)', 'forbidden-call'],
  ['from builtins import exec as run; run(a)', 'forbidden-call'],
  ['__import__("os")', 'forbidden-call'],
  ['[input for input in a]; input()', 'forbidden-call'],
  ['return __builtins__', 'introspection'],
  ['return scale.__globals__', 'introspection'],
  ['return a *', 'syntax'],
  ['break', 'syntax'],
  ['while 1:\n        for _ in a: break', 'endless-loop'],
  [
    'import itertools\n    for _ in itertools.count():\n        def inner(): return',
    'endless-loop',
  ],
])('%j is found', async (body, rule) => {
  expect(await found(scale(body))).toEqual([expect.stringMatching(`^[34] ${rule}$`)]);
});

test.each([
  'import re, osmosis, system; return re.compile("eval(a)")  # import os',
  'from re import compile; return compile(a)',
  'open = a.open; return open(), a.eval()',
  'def inner(input, *, exec=None): return input, exec',
  'class Box(list):\n        def __init__(self): super().__init__(); self.n = type(self).__name__',
  'while True:\n        if a: return a',
  'while True:\n        for _ in a: pass\n        else: break',
  'while a: pass',
  'import io; return io.StringIO(a.os), a.sys',
])('%j is no finding', async (body) => {
  expect(await found(scale(body))).toEqual([]);
});

test.each([
  ['re', 'compile(a)', []],
  ['re', 'eval(a)', ['4 forbidden-call']],
  ['math', 'compile(a)', ['4 forbidden-call']],
  ['io', 'open(a)', []],
  ['importlib', 'import_module(a)', ['4 forbidden-call']],
])('after from %s import *, %s gives %j', async (module, call, findings) => {
  expect(await found(`from ${module} import *\n${scale(`return ${call}`)}`)).toEqual(findings);
});

test('nothing in a comment or a string is a finding', async () => {
  const { smith } = await workshop({
    validator: { rules: [{ name: 'own', pattern: /danger/, message: '' }] },
  });
  const words = fc.array(
    fc.constantFrom(
      'import os',
      'eval(a)',
      'a.__dict__',
      'while True:',
      'danger',
      '"',
      '\\',
      '\n',
      '{',
      'é😀',
    ),
  );
  const property = fc.asyncProperty(words, async (parts) => {
    const text = JSON.stringify(parts.join(' '));
    expect(await smith.validate(scale(`return ${text}  # ${text}`))).toEqual([]);
  });
  await fc.assert(property, { seed: 8, numRuns: 50 });
});

test.each([
  ['x = 1', '1 function'],
  [`async ${scale('pass')}`, '1 function'],
  [scale('pass').replace('a: int', '*a: int'), '1 function'],
  [scale('pass', 'sum'), '1 function'],
  [`x = ${'('.repeat(5000)}`, '1 syntax'],
  [`x = 1${' + 1'.repeat(20_000)}`, '1 syntax'],
  ['x = "\0"', '1 syntax'],
  ['#'.repeat(100_001), '1 size'],
])('what cannot be a tool is refused, case %#', async (code, finding) => {
  expect(await found(code)).toEqual([finding]);
});

test('lists can be changed, and rules added', async () => {
  const code = scale(
    'import os, json\n    import numpy as np\n    print(np.load(a), getattr(a, "b"))',
  );
  expect(await found(code, { blockedImports: ['json'], forbiddenCalls: ['numpy.load'] })).toEqual([
    '3 import',
    '5 forbidden-call',
  ]);
  expect(await found(code, { allowedImports: ['os', 'json'], forbiddenCalls: [] })).toEqual([
    '4 import',
  ]);
  expect(await found('def f(a): pass', { typeHints: false, docstring: false })).toEqual([]);

  const rules = [
    { name: 'quiet', pattern: '\\bprint\\(', message: 'No printing.' },
    {
      name: 'few',
      check: ({ imports }) => imports.slice(2).map(({ line }) => ({ line, message: 'Too many.' })),
    },
  ] satisfies ValidatorRule[];
  expect(await found(code, { blockedImports: [], forbiddenCalls: [], rules })).toEqual([
    '4 few',
    '5 quiet',
  ]);
  await expect(
    found(code, { rules: [{ name: 'bad', pattern: '(', message: '' }] }),
  ).rejects.toThrow(/rules/);
});

test('a rule may keep settings of its own on `this`', async () => {
  const rule = {
    name: 'word',
    word: 'danger',
    check({ code }) {
      return code.includes(this.word) ? [{ message: 'no', line: 1 }] : [];
    },
  };
  expect(String(await found('danger = 1', { rules: [rule] }))).toContain('word');
});

test.each(['open(a)', 'import io; io.open(a)', 'from codecs import open; open(a)'])(
  '%s is allowed, unless `open` is forbidden',
  async (body) => {
    expect(await found(scale(body))).toEqual([]);
    expect(await found(scale(body), { forbiddenCalls: ['open'] })).toEqual(['3 forbidden-call']);
  },
);
