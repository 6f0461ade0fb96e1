import { Command } from 'commander';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { addInputFlags } from '../../src/cli/workflow/input-flags.js';
import { addWorkflowFlags } from '../../src/cli/workflow/workflow-flags.js';
import { loadSchema } from '../../src/tools/schema.js';

const INPUT = z.object({
  userName: z.string().describe('Who it is for.'),
  count: z.int().min(1).default(3),
  ratio: z.number().nullable().optional(),
  mode: z.enum(['fast', 'slow']).default('fast'),
  dryRun: z.boolean().default(true),
  noCache: z.boolean().optional(),
  tag: z.array(z.string()).default(['x']),
  sizes: z.array(z.int()).optional(),
  box: z.object({ width: z.number() }).optional(),
  limit: z.union([z.number(), z.literal('auto')]).optional(),
  baseURL: z.string().optional(),
  json: z.boolean().optional(),
  store: z.string().optional(),
});

async function flagsFor(source: Parameters<typeof loadSchema>[0] = INPUT) {
  const schema = await loadSchema(source, 'input');
  const command = new Command().exitOverride().configureOutput({ writeErr() {} });
  const flags = addInputFlags(command, schema.json, addWorkflowFlags(new Command()).options);
  addWorkflowFlags(command);

  const parse = (line: string) => {
    command.parse(line.split(' ').filter(Boolean), { from: 'user' });
    return flags.read();
  };
  const explain = async (line: string) =>
    flags.explain((await schema.check(parse(line))).issues ?? []);
  return { command, parse, explain };
}

test.for<[string, object]>([
  ['', {}],
  ['--user-name 007 --base-url=--x', { userName: '007', baseURL: '--x' }],
  ['--count 4 --ratio -0.5 --mode slow', { count: 4, ratio: -0.5, mode: 'slow' }],
  ['--dry-run --no-cache', { dryRun: true, noCache: true }],
  ['--no-dry-run', { dryRun: false }],
  ['--tag a --tag b --sizes 1', { tag: ['a', 'b'], sizes: [1] }],
  ['--no-tag', { tag: [] }],
  ['--box {"width":2}', { box: { width: 2 } }],
  ['--limit 2', { limit: 2 }],
  ['--limit auto', { limit: 'auto' }],
  ['--input-json --input-store a --store b', { json: true, store: 'a' }],
  ['--json', {}],
])('"%s" is read by the types of the fields', async ([line, input]) => {
  expect((await flagsFor()).parse(line)).toEqual(input);
});

test.for<[string, RegExp]>([
  ['--count 1.5', /--count.*whole number/],
  ['--ratio much', /--ratio.*a number/],
  ['--mode quick', /--mode.*one of: fast, slow/],
  ['--sizes 1 --sizes x', /--sizes.*whole number/],
  ['--box {width}', /--box.*JSON/],
  ['--usr-name a', /Did you mean --user-name/],
])('"%s" is refused by its name', async ([line, message]) => {
  const { parse } = await flagsFor();
  expect(() => parse(line)).toThrow(message);
});

test("the schema's objections name flags", async () => {
  expect(await (await flagsFor()).explain('--count 0 --box {}')).toMatch(
    /^--user-name is required; --count: Too small.*; --box\["width"\]: /,
  );
});

test('so do those of a plain JSON Schema', async () => {
  const properties = { isOk: { type: 'boolean' }, item: { type: 'array' } };
  const { explain } = await flagsFor({ type: 'object', properties, required: ['isOk', 'item'] });
  expect(await explain('')).toBe(
    '--is-ok or --no-is-ok is required; --item or --no-item is required',
  );
});

test('the help has descriptions, types, limits and defaults', async () => {
  const help = (await flagsFor()).command.helpInformation().replace(/ +/g, ' ');
  expect(help).toContain('--user-name <text> Who it is for. (required)');
  expect(help).toContain('--count <integer> (minimum 1; default: 3)');
  expect(help).toContain('--mode <fast|slow> (default: "fast")');
  expect(help).toContain('--tag <text> (default: ["x"]; repeatable)');
  expect(help).toContain('--input-store <text> (sets "store")');
});
