import * as v from 'valibot';
import { afterAll, describe, expect, expectTypeOf, test } from 'vitest';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { createSandbox, type Tool, tool } from '../index.js';
import { describeIssues } from './schema.js';
import { openToolbox } from './toolbox.js';

const sandbox = await createSandbox({ backend: 'wasm' });
afterAll(() => sandbox.close());

const make = (rest: Partial<Tool>) =>
  tool({ name: 'f', description: 'Does it.', execute() {}, ...rest });
const object = (properties: object, required = Object.keys(properties)) => ({
  type: 'object',
  properties,
  required,
});

async function ready(rest: Partial<Tool>) {
  const [only] = (await openToolbox([make(rest)])).values();
  if (!only) throw new Error('no tool');
  return only;
}
const headerOf = async (input: Tool['input']) =>
  (await ready({ input })).source.match(/^def f\((.*)\) ->/m)?.[1];

describe('signatures', () => {
  test('show types, defaults, notes and the return shape', async () => {
    const { source } = await ready({
      name: 'search',
      description: 'Find documents.',
      input: z.object({
        limit: z.number().max(50).default(5),
        query: z.string().describe('Words to find.'),
      }),
      output: z.array(
        z.object({ title: z.string(), year: z.int().optional().describe('If known.') }),
      ),
    });
    expect(source).toBe(`class SearchResultItem(TypedDict):
    title: str
    year: NotRequired[int]  # If known.

def search(query: str, limit: float = 5) -> list[SearchResultItem]:
    """Find documents.

    Args:
        query: Words to find.
        limit: (maximum 50)
    """`);
  });

  test.each([
    [undefined, ''],
    [{ type: 'object' }, '**kwargs'],
    [{ ...object({ a: true }), additionalProperties: true }, 'a: Any, **kwargs'],
    [object({ a: { anyOf: [{ type: 'null' }, { type: 'integer' }] } }), 'a: int | None'],
    [object({ a: { type: ['string', 'boolean'] } }, []), 'a: str | bool | None = None'],
    [
      object({ a: { enum: ['x', 1, null] }, b: { const: true } }),
      'a: Literal["x", 1] | None, b: Literal[True]',
    ],
    [
      object({ a: { type: 'object', additionalProperties: { type: 'number' } } }),
      'a: dict[str, float]',
    ],
    [object({ a: { type: 'array', prefixItems: [{ type: 'string' }, {}] } }), 'a: tuple[str, Any]'],
    [object({ a: { type: 'string', nullable: true } }), 'a: str | None'],
    [object({ from: {}, 'x-y': {}, '2fa': {} }), 'from_: Any, x_y: Any, _2fa: Any'],
    [{ allOf: [object({ a: {} }), object({ b: {} })] }, 'a: Any, b: Any'],
    [
      { oneOf: [object({ k: { const: 1 }, a: {} }), object({ k: { const: 2 } })] },
      'k: Literal[1, 2], a: Any = None',
    ],
    [{ $ref: '#/$defs/A', $defs: { A: object({ a: { type: 'string' } }) } }, 'a: str'],
    [z3.object({ a: z3.string(), b: z3.number().int().default(2) }), 'a: str, b: int = 2'],
    [v.object({ a: v.array(v.string()) }), 'a: list[str]'],
    [z.object({ a: z.string().transform(Number), b: z.coerce.date() }), 'a: str, b: str'],
    [
      { '~standard': { version: 1, vendor: 'own', validate: (value: unknown) => ({ value }) } },
      '**kwargs',
    ],
  ])('%# has the parameters of its schema', async (input, parameters) => {
    expect(await headerOf(input as Tool['input'])).toBe(parameters);
  });

  test('a recursive $ref is named, checked at depth, and can be built by its name', async () => {
    const node = object(
      { label: { type: 'string' }, children: { type: 'array', items: { $ref: '#/$defs/node' } } },
      ['label'],
    );
    const input = { ...object({ tree: { $ref: '#/$defs/node' } }), $defs: { node } };
    expect((await ready({ input })).source).toContain(
      'class Node(TypedDict):\n    label: str\n    children: NotRequired[list[Node]]',
    );

    const kernel = await sandbox.open({ tools: [make({ input, execute: () => 'fine' })] });
    expect((await kernel.run('f(Node(label="a", children=[{"label": "b"}]))')).value).toBe(
      "'fine'",
    );
    expect((await kernel.run('f({"label": "a", "children": [{"label": 5}]})')).error?.message).toBe(
      'bad arguments for f: tree["children"][0]["label"]: type "number" is invalid. Expected "string"',
    );
  });

  test('references that double at each level stay small', async () => {
    const pair = (level: number) => ({
      type: 'array',
      prefixItems: Array(2).fill({ $ref: `#/$defs/${level + 1}` }),
    });
    const $defs = {
      ...Array.from({ length: 60 }, (_, level) => pair(level)),
      60: { type: 'string' },
    };
    const { source } = await ready({ input: { ...object({ a: { $ref: '#/$defs/0' } }), $defs } });
    expect(source.length).toBeLessThan(10_000);
  });
});

describe('JSON Schema checks', () => {
  const problemOf = async (input: object, value: unknown) => {
    const { issues } = await (await ready({ input })).input.check(value);
    return issues && describeIssues(issues);
  };

  test('take a bigint for an integer, and no inherited name for a property', async () => {
    expect(await problemOf(object({ n: { type: 'integer' } }), { n: 10n ** 400n })).toBeUndefined();
    expect(await problemOf(object({ constructor: { type: 'string' } }, []), {})).toBeUndefined();
    expect(await problemOf(object({ toString: {} }), {})).toMatch(/required property "toString"/);
  });

  test('name an extra property, but not a wrong one as extra', async () => {
    const closed = { ...object({ a: { type: 'string' } }), additionalProperties: false };
    expect(await problemOf(closed, { a: 1 })).toBe(
      'a: type "number" is invalid. Expected "string"',
    );
    expect(await problemOf(closed, { a: '', b: 1 })).toMatch(/"b"/);
  });
});

test('a pattern written for another engine works, and a broken one is refused at set-up', async () => {
  const withPattern = (pattern: string) =>
    ready({ input: object({ a: { type: 'string', pattern } }) });
  for (const pattern of ['^[\\w\\-\\_]+$', '^[\\w-.]+$']) {
    const { check } = (await withPattern(pattern)).input;
    expect([(await check({ a: 'a-_' })).issues, (await check({ a: '!' })).issues?.length]).toEqual([
      undefined,
      1,
    ]);
  }
  await expect(withPattern('(')).rejects.toThrow(/regular expression/);
});

test('dates and bigints are made where Zod asks for them, and a throw is an issue', async () => {
  const input = z.object({
    at: z.array(z.date()),
    n: z.bigint(),
    json: z.string().transform((text) => JSON.parse(text)),
  });
  const { check } = (await ready({ input })).input;
  expect(await check({ at: ['2024-02-29T08:00:00'], n: 5, json: '1' })).toEqual({
    value: { at: [new Date('2024-02-29T08:00Z')], n: 5n, json: 1 },
  });
  expect((await check({ at: ['soon'], n: 5.5, json: '1' })).issues).toHaveLength(2);
  expect((await check({ at: [], n: 1, json: '{' })).issues?.[0]?.message).toMatch(/JSON/);
});

describe('set-up errors', () => {
  test.each([
    [[{ name: 'get-user' }, { name: 'get_user' }], /"get-user" and "get_user" are both `get_user`/],
    [[{ name: 'final_answer' }], /would hide/],
    [[{ input: object({ 'a-b': {}, a_b: {} }) }], /"a-b" and "a_b" are both `a_b`/],
    [[{ input: z.string() }], /must be an object schema/],
    [[{ input: object({ a: { $ref: '#/$defs/gone' } }) }], /points to nothing/],
  ])('%# says what to change', async (tools, message) => {
    await expect(openToolbox(tools.map(make))).rejects.toMatchObject({
      code: 'invalid-tool',
      message: expect.stringMatching(message),
    });
  });

  test('a malformed definition is refused where it is written', () => {
    expect(() => make({ input: { query: z.string() } })).toThrow(
      /tool "f": input: expected a Standard Schema/,
    );
    expect(() => make(JSON.parse('{"parameters": {}}'))).toThrow(
      /unknown option "parameters"; the options are name/,
    );
  });
});

test('the input of execute is typed from the schema', async () => {
  const add = tool({
    name: 'add',
    description: 'Adds.',
    input: z.object({ a: z.number(), b: z.number().default(1) }),
    execute: ({ a, b }) => a + b,
  });
  expectTypeOf(add.execute).parameter(0).toEqualTypeOf<{ a: number; b: number }>();
  expect((await (await sandbox.open({ tools: [add] })).run('add(2)')).value).toBe('3');
});
