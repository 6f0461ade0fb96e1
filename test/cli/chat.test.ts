import { spawnSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { python } from '../support/agents.js';
import { AVAILABLE } from '../support/backends.js';
import { codewright, codewrightOnTerminal, modelFlags } from '../support/command.js';
import { scratchFolder } from '../support/scratch.js';

const hasPython = spawnSync('python3', ['-c', 'import pty']).status === 0;

test('variables last from turn to turn', async () => {
  const model = await modelFlags([
    python('x = 20\nfinal_answer(x)'),
    python('final_answer(x + 1)'),
  ]);
  const { code, stdout } = await codewright(['chat', ...model], { input: 'Set x.\r\n\r\nAdd one.' })
    .finished;
  expect({ code, stdout }).toEqual({ code: 0, stdout: '20\n21\n' });
});

test('/rewind takes turns back, with their variables and files', async () => {
  const count = python(
    'n = globals().get("n", 0) + 1\nopen("f", "a").write("x")\nfinal_answer(f"{n} {open(\'f\').read()}")',
  );
  const model = await modelFlags(Array(5).fill(count));
  const input = [
    '/rewind',
    'A',
    'B',
    'C',
    '/rewind 9',
    '/rewind 2',
    'D',
    '/rewind',
    '/rewind',
    'E',
  ];
  const { stdout, stderr } = await codewright(['chat', ...model], { input: input.join('\n') })
    .finished;
  expect(stdout).toBe('1 x\n2 xx\n3 xxx\n2 xx\n1 x\n');
  expect(stderr).toMatch(/no turn to take back.*from 1 to 3.*after "A".*at the start/s);
});

test.runIf(hasPython || process.env.CI)(
  'on a terminal it has colour and a spinner, and Ctrl-C stops only the turn',
  async () => {
    const model = await modelFlags([
      python('x = 20\nfinal_answer(x * 101)'),
      python('x = 0\nprint("bu" + "sy", end="\\n")\nwhile True: pass'),
      python('final_answer(x * 303)'),
    ]);
    const chat = codewrightOnTerminal(['chat', ...model]);
    const type = (keys: string) => chat.child.stdin?.write(keys);

    await chat.shows('> ');
    type('Set x.\r');
    await chat.shows(/2020\r\n.*> /s);
    type('Spin.\r');
    await chat.shows('busy');
    await chat.shows('Running');
    type('\x03');
    await chat.shows(/Stopped\..*> /s);
    type('half typed');
    await chat.shows('half typed');
    type('\x03Go on.\r');
    await chat.shows(/6060.*> /s);
    type('exit\r');

    const { code, stdout } = await chat.finished;
    expect(code).toBe(0);
    expect(stdout).toContain('\x1b[35mwhile\x1b[39m');
    expect(stdout).toMatch(/[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]/);
  },
);

test.runIf(AVAILABLE.includes('native'))(
  'files outlast a turn that is stopped as the sandbox starts',
  async () => {
    const folder = scratchFolder();
    const [slowPython, asked, go, file] = ['python', 'asked', 'go', 'a.txt'].map((name) =>
      join(folder, name),
    );
    const script = `#!/bin/sh\ntrap '' INT\ntouch ${asked}\nuntil [ -e ${go} ]; do sleep 0.1; done\nexec python3 "$@"`;
    writeFileSync(slowPython, script, { mode: 0o755 });
    writeFileSync(file, 'still here');
    const model = await modelFlags([python('final_answer(open("a.txt").read())')]);
    const flags = ['--python', slowPython, '--file', file, ...model];
    const { child, shows } = codewrightOnTerminal(['chat', ...flags]);

    await shows('> ');
    child.stdin?.write('One.\r');
    await expect.poll(() => existsSync(asked)).toBe(true);
    child.stdin?.write('\x03');
    await shows(/Stopped\..*> /s);
    writeFileSync(go, '');
    child.stdin?.write('Two.\r');
    await expect(shows('still here')).resolves.toBeUndefined();
  },
);
