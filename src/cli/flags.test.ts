import { Command } from 'commander';
import { expect, test } from 'vitest';
import { addFlags, agentOptionsOf, flagsOf, optionsOf } from './flags.js';

function parse(line: string) {
  const command = new Command().exitOverride().configureOutput({ writeErr() {} });
  addFlags(command, flagsOf('agent'), flagsOf('sandbox'), flagsOf('serve'));
  return command.parse(line.split(' '), { from: 'user' }).opts();
}

test('flags set the options that they name, in their units', () => {
  const flags = parse(
    '--max-steps 3 --images --package a --package b --timeout 1.5 --container app/web --drain 0 --queue 0',
  );

  expect(agentOptionsOf(flags)).toEqual({
    maxSteps: 3,
    images: true,
    sandbox: {
      packages: ['a', 'b'],
      container: { project: 'app', service: 'web' },
      limits: { timeoutMs: 1500 },
      policy: {},
    },
  });
  expect(optionsOf('serve', flags)).toEqual({ drainMs: 0, limits: { queuedRuns: 0, perUser: {} } });
});

test('--timeout takes Infinity for no limit', () => {
  expect(optionsOf('sandbox', parse('--timeout Infinity'))).toEqual({
    limits: { timeoutMs: Number.POSITIVE_INFINITY },
  });
});

test.for([
  ['--max-steps 0', 'Give a whole number of at least 1.'],
  ['--max-steps 1.5', 'Give a whole number of at least 1.'],
  ['--memory 10', 'Give a whole number of at least 64.'],
  ['--timeout soon', 'Give a number above 0.'],
  ['--drain=', 'Give a number of at least 0.'],
  ['--port 70000', 'Give at most 65535.'],
  ['--backend vm', 'Allowed choices are auto, wasm'],
])("%s is refused by its option's schema", ([line = '', advice]) => {
  expect(() => parse(line)).toThrow(advice);
});
