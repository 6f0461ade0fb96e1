import { readFileSync } from 'node:fs';
import { Validator } from '@cfworker/json-schema';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configFile, variable } from '../../test/support/config-files.js';
import { readConfig } from './read-config.js';

const published = readFileSync('codewright.schema.json', 'utf8');

test.for<[string, boolean]>([
  ['{}', true],
  ['model: { name: a, baseUrl: b, maxOutputTokens: 9 }', true],
  ['sandbox: { container: { project: A, service: b }, limits: { timeoutMs: 5 } }', true],
  ['sandbox: { image: "Registry.example/a:1", network: true }', true],
  ['policy: { languages: { deny: [bash] }, imports: [os.path] }', true],
  ['agents: { a: { tools: [{ module: t.ts, only: [x] }], maxHandoffs: 0 } }', true],
  [`agents: { a: { maxSteps: "${variable('CW_UNSET:-3')}" } }`, true],
  [`sandbox: { backend: "${variable('CW_UNSET:-wasm')}" }`, true],
  ['modle: local', false],
  ['model: { name: a }', false],
  ['sandbox: { backend: vm }', false],
  ['sandbox: { signal: 1 }', false],
  ['sandbox: { image: "a b" }', false],
  ['sandbox: { limits: { timeoutMs: 0 } }', false],
  ['policy: { languages: [cobol] }', false],
  ['agents: { a: { maxSteps: "3" } }', false],
  ['agents: { a: { maxSteps: 1.5 } }', false],
  ['agents: { a: { tools: t.ts } }', false],
  ['agents: { 1: {} }', false],
])('an editor and the reader agree on %s', async ([yaml, isValid]) => {
  const editor = new Validator(JSON.parse(published), '7').validate(parse(yaml)).valid;
  const reader = await readConfig(configFile(yaml)).then(Boolean, () => false);
  expect({ editor, reader }).toEqual({ editor: isValid, reader: isValid });
});
