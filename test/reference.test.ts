/** What is generated from the options' schemas, and what users see of them in an editor. */
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { fieldsOf, PublicTypes } from '../scripts/reference/types.js';
import { isRecord } from '../src/core/values.js';

test('the generated files are current (npm run reference)', async () => {
  const checking = promisify(execFile)(process.execPath, ['scripts/reference.js', '--check']);
  await expect(checking).resolves.toMatchObject({ stderr: '' });
});

test('every key of codewright.yaml has a description', () => {
  const bare: string[] = [];
  JSON.parse(readFileSync('codewright.schema.json', 'utf8'), (name, value) => {
    const keys = name === 'properties' && isRecord(value) ? Object.entries(value) : [];
    for (const [key, schema] of keys) if (isRecord(schema) && !schema.description) bare.push(key);
    return value;
  });
  expect(bare).toEqual([]);
});

test("the built declarations have each option's type, description and default", () => {
  const built = optionsIn(new PublicTypes('dist'));

  expect(built).toMatchObject({
    'AgentOptions.maxHandoffs': expect.stringMatching(/^number: How often .+ Default: 8\.$/),
    'SandboxOptions.limits.memoryMb': expect.stringMatching(/^number: .+ Default: 512\.$/),
    'Config.agents.sandbox.limits.memoryMb': expect.stringMatching(/Default: 512\.$/),
  });
  expect(built).toEqual(optionsIn(new PublicTypes('src')));
});

/** What a hover shows for each option, by its path. */
function optionsIn(types: PublicTypes): Record<string, string> {
  const hovers: Record<string, string> = {};

  function visit(type: Parameters<PublicTypes['render']>[0], above: string): void {
    for (const field of types.objectsIn(type).flatMap(fieldsOf)) {
      const path = `${above}.${field.name}`;
      const held = types.typeOf(field);
      const nested = types.objectsIn(held);
      const shown = nested.length > 0 ? 'object' : types.render(held);
      const description = types.describe(field);
      if (description) hovers[path] = `${shown}: ${description}`;
      for (const each of nested) {
        if (types.isPlainData(each) && !types.exportedName(each)) visit(each, path);
      }
    }
  }

  for (const [name, { type }] of types.exports) {
    if (/(Options|Overrides|Config)$/.test(name)) visit(type, name);
  }
  return hovers;
}
