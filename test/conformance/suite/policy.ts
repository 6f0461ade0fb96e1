import { expect, test } from 'vitest';
import type { Bench } from '../../support/backends.js';

export function policy({ open }: Bench): void {
  test('an import list admits its modules, what is under them, and what they use', async () => {
    const imports = ['statistics', 'datetime', 'xml', 'os.path', 'json.*'];
    const kernel = await open({}, { policy: { imports } });

    for (const code of [
      'import statistics\nstatistics.median([1, 2])',
      'import xml.etree.ElementTree as tree',
      'from os import path\nfrom os.path import join',
      'from json.decoder import JSONDecoder',
      'from __future__ import annotations',
      'import datetime\ndatetime.datetime.strptime("2024", "%Y").strftime("%A")',
      'try:\n    import socket\nexcept ImportError:\n    pass',
    ]) {
      expect((await kernel.run(code)).error, code).toBeUndefined();
    }

    for (const [code, name] of [
      ['import os', 'os'],
      ['from os import path, system', 'os'],
      ['import xmlrpc', 'xmlrpc'],
      ['def later():\n    import sys\nlater()', 'sys'],
      ['__import__("sys")', 'sys'],
      ['exec("import sys")', 'sys'],
    ] as const) {
      expect((await kernel.run(code)).error?.message, code).toBe(
        `importing '${name}' is not allowed. Allowed imports: statistics, datetime, xml, os.path, json`,
      );
    }
  });

  test("restricted builtins are gone from the cell's code, not from libraries", async () => {
    const kernel = await open({}, { policy: { builtins: 'restricted' } });
    for (const name of ['eval', 'exec', 'compile', 'open', 'input', 'breakpoint', '__import__']) {
      const { error } = await kernel.run(`${name}("os")`);
      expect(error).toMatchObject({
        name: 'PolicyError',
        message: expect.stringContaining(`'${name}' is not allowed`),
      });
    }

    const code = `import dataclasses, re
@dataclasses.dataclass
class Point:
    x: int
Point(len(re.compile("a").findall("aa"))), ToolError`;
    expect((await kernel.run(code)).value).toBe("(Point(x=2), <class 'ToolError'>)");
    await kernel.run('globals().clear()\n1');
    expect((await kernel.run('eval("1")')).error?.name).toBe('PolicyError');
    await kernel.reset();
    expect((await kernel.run('eval("1")')).error?.name).toBe('PolicyError');
  });

  test('trusted code is free of the policy, and apart from the variables', async () => {
    const policy = { imports: [], builtins: 'restricted', languages: ['js'] } as const;
    const tools = [{ name: 'two', description: 'Gives 2.', execute: () => 2 }];
    const strict = await open({ tools }, { policy });
    const code = 'import os\nfinal_answer(eval("two() + len(os.sep)"))';
    expect((await strict.run(code, { trusted: true })).answer).toEqual({ value: 3 });
    expect((await strict.run(code)).error?.name).toBe('PolicyError');
    await expect(strict.run('1', { trusted: true, language: 'js' })).rejects.toThrow('only Python');

    const kernel = await open({ tools });
    await kernel.run('two = mine = 1');
    const seen = await kernel.run('ours = 1\ntwo(), "mine" in globals()', { trusted: true });
    expect(seen.value).toBe('(2, False)');
    expect((await kernel.run('two, "ours" in globals()')).value).toBe('(1, False)');
  });

  test('a language that is not listed is refused by name', async () => {
    const kernel = await open({}, { policy: { languages: ['py'] } });
    expect((await kernel.run('1')).value).toBe('1');
    expect((await kernel.run('ls', { language: 'sh' })).error?.message).toBe(
      'bash is not allowed. Allowed languages: py',
    );
  });
}
