import fc from 'fast-check';
import ts from 'typescript';
import { describe, expect, test } from 'vitest';
import { fuzzRuns } from '../../test/support/fuzz.js';
import { guestParsers, HAS_PYTHON } from '../../test/support/guest-parsers.js';
import { declareTools } from './declarations.js';
import { openToolbox, type Toolbox } from './toolbox.js';

const word = fc.constantFrom(
  ...['a', 'b', 'class', 'delete', 'kwargs', 'None', 'Any', 'Promise', 'Record', 'list', 'type'],
  ...['__proto__', 'constructor', '__x', 'a-b', '2', '', 'é', 'ſ', '名', '\ud800', '\u2028'],
);
const text = fc.oneof(
  { weight: 3, arbitrary: word },
  { weight: 1, arbitrary: fc.string({ unit: 'binary', maxLength: 4 }) },
  { weight: 1, arbitrary: fc.string({ unit: fc.constantFrom(...'"\\\n\r\0*/`{#a') }) },
);
const json = fc.oneof(text, fc.jsonValue({ maxDepth: 1 }));
const type = fc.constantFrom('string', 'integer', 'number', 'boolean', 'null', 'array', 'object');
const KEYWORDS = `type enum const default title description properties required items prefixItems
  anyOf allOf $ref additionalProperties pattern minimum format nullable`.split(/\s+/);

const { schema, object } = fc.letrec<Record<'schema' | 'object' | 'plain', object>>((tie) => {
  const some = fc.array(tie('schema'), { maxLength: 3 });
  const notes = { title: text, description: text, default: json };
  const properties = fc.dictionary(text, tie('schema'), { maxKeys: 3 });
  return {
    plain: fc.oneof(
      fc.record({ type: fc.oneof(type, fc.array(type)), ...notes }, { requiredKeys: ['type'] }),
      fc.record({ enum: fc.array(json, { maxLength: 3 }) }),
      fc.record({ $ref: fc.constantFrom('#', '#/$defs/a', '#/$defs/b') }),
    ),
    object: fc.record(
      { properties, required: fc.array(word, { maxLength: 2 }), ...notes },
      { requiredKeys: ['properties'] },
    ),
    schema: fc.oneof(
      { maxDepth: 3, depthSize: 'medium' },
      { weight: 3, arbitrary: tie('plain') },
      { weight: 2, arbitrary: tie('object') },
      fc.dictionary(fc.constantFrom('anyOf', 'oneOf', 'allOf', 'prefixItems'), some, {
        maxKeys: 1,
      }),
      fc.record({ type, items: tie('schema'), additionalProperties: tie('schema') }),
      // Keywords whose values are of the wrong kind.
      fc.dictionary(fc.constantFrom(...KEYWORDS), json, { maxKeys: 2 }),
    ),
  };
});

const anyTool = fc
  .tuple(text, text, object, schema, fc.record({ a: schema, b: schema }))
  .map(([name, description, input, output, $defs]) => ({
    name: name || 'f',
    description,
    input: { ...input, $defs },
    output: { ...output, $defs },
    execute() {},
  }));

/** Checks the tools, unless they are refused for a stated reason. Most must get that far. */
async function forAnyTools(usualRuns: number, check: (toolbox: Toolbox) => unknown) {
  const runs = fuzzRuns(usualRuns);
  let checked = 0;
  const property = fc.asyncProperty(
    fc.array(anyTool, { minLength: 1, maxLength: 2 }),
    async (tools) => {
      const toolbox = await openToolbox(tools).catch((error) => {
        expect(error.code).toBe('invalid-tool');
        expect(error.cause ?? error).not.toBeInstanceOf(TypeError);
        expect(error.cause ?? error).not.toBeInstanceOf(RangeError);
      });
      if (!toolbox) return;
      await check(toolbox);
      checked += 1;
    },
  );
  await fc.assert(property, runs);
  expect(checked).toBeGreaterThan(runs.numRuns / 2);
}

test('a reference that is no URL is refused by name', async () => {
  const tool = { name: 'f', description: '', input: { $ref: '//' }, execute() {} };
  await expect(openToolbox([tool])).rejects.toThrow(/"\$ref" or an "\$id" is no URL/);
});

describe.runIf(HAS_PYTHON)('in Python', () => {
  const call = guestParsers();

  test('any tools compile, with the parameters that the runner binds', () =>
    forAnyTools(100, async (toolbox) => {
      const tools = [...toolbox.values()];
      const source = tools.map((each) => each.source).join('\n\n');
      const expected = tools.map(({ binding }) => [
        binding.name,
        binding.parameters.map(({ name, required }) => [name, required]),
        binding.takesAnyKeyword,
      ]);
      expect(await call('signatures', Buffer.from(source)), source).toEqual(expected);
    }));
});

test('in TypeScript, any tools compile', () => {
  const options = { strict: true, lib: ['lib.es5.d.ts'], types: [] };
  const host = ts.createCompilerHost(options);
  const { getSourceFile } = host;
  const libraries = new Map<string, ts.SourceFile | undefined>();

  return forAnyTools(40, (toolbox) => {
    const declarations = declareTools(toolbox).map((each) => each.source);
    const source = [...declarations, 'export {};'].join('\n\n');
    const file = ts.createSourceFile('tools.ts', source, ts.ScriptTarget.Latest);
    host.getSourceFile = (name, version) => {
      if (name === file.fileName) return file;
      if (!libraries.has(name)) libraries.set(name, getSourceFile(name, version));
      return libraries.get(name);
    };

    const program = ts.createProgram(
      [file.fileName],
      { ...options, target: file.languageVersion },
      host,
    );
    const errors = [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
    ];
    expect(
      errors.map(({ messageText }) => messageText),
      source,
    ).toEqual([]);
    expect(file.statements.filter(ts.isFunctionDeclaration)).toHaveLength(toolbox.size);
  });
});
