import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { configFile, variable as v } from '../../test/support/config-files.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { CodewrightError, messageOf } from '../core/errors.js';
import { findConfig, loadEnvFile } from './files.js';
import { readConfig } from './read-config.js';

const read = (yaml: string | Uint8Array) => readConfig(configFile(yaml));
const refusalOf = (yaml: string | Uint8Array) =>
  read(yaml).then(
    (config) => expect.unreachable(`accepted ${JSON.stringify(config)}`),
    (error) => messageOf(error).replace(/^.*codewright\.yaml:?/gm, ''),
  );
const agent = (...lines: string[]) => ['agents:\n  main:', ...lines].join('\n    ');

beforeEach(() => void vi.stubEnv('CW_SECRET', 'hunter2'));
afterEach(() => void vi.unstubAllEnvs());

test.for<[string, RegExp]>([
  [agent('max_steps: 3'), /^3:5: agents.main: unknown key "max_steps". Did you mean "maxSteps"/],
  ['sandbox: { limits: { timeout: 3 } }', /^1:22: .*"timeoutMs"/],
  ['sandbox: { memoryMb: 99 }', /belongs under "limits"/],
  ['instructions: Hi', /belongs to an agent/],
  ['sandbox:\n  backend: wsam', /^2:12: sandbox.backend: .*"wasm"/],
  ['model: { name: a, base_url: b }', /baseUrl: this is missing.*\n.*Did you mean "baseUrl"/],
  ['models: { fast: local }\nmodel: fsat', /^2:8: model: unknown model "fsat". .*"fast"/],
  ['model: opnai/x', /Did you mean "openai"/],
  [agent('handoffs: [mian]'), /^3:16: .*unknown agent "mian". Did you mean "main"/],
  ['agents: { a: { calls: [b] }, b: { calls: [a] } }', /cycle \(a → b → a\)/],
  ['agents: { 2: {} }', /only digits/],
  ['sandbox: { container: 5 }', /container: expected text, or keys with values/],
  ['toolsmith: { validator: { rules: [{ name: a, check: b }] } }', /unknown key "check"/],
  [agent('store: a'), /unknown key "store"/],
  ['model: local\nmodel: local', /^2:1: duplicate key "model"/],
  ['agents:\n\tmain:\n\t\tmaxSteps: 2', /^2:1: .*tab/],
  ['sandbox:\n\u00a0\u00a0backend: wasm', /2:1: .*non-breaking/],
  ['models:\n  a:\u00a0local\n  b: local', /^2:3: .*non-breaking/],
  ['```yaml\nmodel: local\n```', /^1:1: .*Markdown fence/],
  ['model: “local”', /^1:8: these are typographic quotes[^\n]*$/],
  [agent('instructions: Rule one: be brief'), /^3:19: text that holds ": " needs quotes[^\n]*$/],
  [`model: { name: ${v('CW_SECRET')}, baseUrl: b }`, /^1:\d+: inside .* needs quotes[^\n]*$/],
  [`sandbox:\n  packages: [${v('CW_SECRET')}]`, /^2:\d+: inside .* needs quotes[^\n]*$/],
  [agent(String.raw`tools: ["C:\Users\me.ts"]`), /^3:\d+: .*Windows path/],
  [agent(String.raw`tools: ["C:\tools\new.ts"]`), /^3:\d+: .*Windows path/],
  ['model: local\n---\nmodel: local', /^2:1: a second document/],
  [agent('images: yes'), /expected true or false/],
  ['policy:\n  imports:', /^2:\d+: policy.imports: this has no value/],
  [`\nmodel: ${v('CW_UNSET')}`, /^2:8: model: CW_UNSET is not set[^\n]*$/],
  [agent(`instructions: a ${v('b c')}`), /for a plain/],
  ['- a', /^1:1: expected keys with values/],
  ['agents: { __proto__: {} }', /cannot be a key/],
  ['a: &a [*a]', /alias holds itself/],
  ['a: &a { <<: *a }', /alias holds itself/],
])('names the mistake in %j', async ([yaml, expected]) => {
  expect(await refusalOf(yaml)).toMatch(expected);
});

test('reports all mistakes at once, in order', async () => {
  const yaml = agent('calls: [x]', 'maxSteps: 0', 'tool: []', `model: ${v('CW_UNSET')}`, 'tool: 1');
  expect((await refusalOf(yaml)).match(/^\d+/gm)).toEqual(['3', '4', '5', '6', '7']);
});

test.for([
  `model: ${v('CW_SECRET')}`,
  `sandbox:\n  backend: ${v('CW_SECRET')}`,
  agent(`maxSteps: ${v('CW_SECRET')}`, `calls: ["${v('CW_SECRET')}"]`),
  'model:\n  apiKey:hunter2',
  'model: { apiKey:hunter2 }',
  ...['*', '!', '|', '@', '"\\U', '"a" ', '[', ']', '!a!', '&a &'].map(
    (start) => `model:\n  apiKey: ${start}hunter2`,
  ),
])('shows no secret from %j', async (yaml) => {
  expect(await refusalOf(yaml)).not.toContain('hunter');
});

test('refuses what is over a limit, before building it', async () => {
  // 9 ** 20 values, which no amount of time would be enough to expand.
  const levels = Array.from(
    { length: 20 },
    (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`,
  );
  expect(await refusalOf(['a0: &a0 [x]', ...levels].join('\n'))).toContain('over 10000');
  expect(await refusalOf('['.repeat(200_000))).toContain('over 32 levels');
  expect(await refusalOf('#'.repeat(300_000))).toContain('256 KB');
});

test('reads files as they are saved', async () => {
  const yaml = `---\n${agent('instructions: |', '  “Café”', '  \tb')}\n`;
  const windows = `\ufeff${yaml.replaceAll('\n', '\r\n')}`;
  for (const saved of [windows, Buffer.from(windows, 'utf16le'), yaml.replaceAll('\n', '\r')]) {
    expect(await read(saved)).toEqual({ agents: { main: { instructions: '“Café”\n\tb\n' } } });
  }
  expect(await refusalOf(Buffer.from('# é\n', 'latin1'))).toContain('Save it as UTF-8');
  expect(await read('# nothing yet\n')).toEqual({});
});

test('follows anchors and merge keys', async () => {
  const yaml = 'agents:\n  a: &a { maxSteps: 2, images: true }\n  b: { maxSteps: 3, <<: *a }';
  expect((await read(yaml)).agents?.b).toEqual({ maxSteps: 3, images: true });
});

test('expands variables, typed where the schema wants it, with .env below the environment', async () => {
  vi.stubEnv('CW_STEPS', undefined);
  const yaml = agent(
    `maxSteps: ${v('CW_STEPS')}`,
    `description: ${v('CW_STEPS')}`,
    `images: ${v('CW_UNSET:-true')}`,
    `budget: { timeMs: "${v('CW_STEPS')}" }`,
    `instructions: ${v('CW_SECRET')} $${v('x')} $5`,
  );
  const path = configFile(yaml, { '.env': '\ufeffCW_STEPS="12"\r\nexport CW_SECRET=other\r\n' });
  expect((await readConfig(path)).agents?.main).toEqual({
    maxSteps: 12,
    description: '12',
    images: true,
    budget: { timeMs: 12 },
    instructions: `hunter2 ${v('x')} $5`,
  });
});

test("resolves paths on the host against the file's folder", async () => {
  const path = configFile(`models: { file: local/m.gguf, hub: local/owner/repo }
sandbox: { backend: local, python: venv/bin/python, workDir: out, mounts: [data] }
agents:
  a: { tools: [t.ts, { module: u.ts }], sandbox: { python: python3 } }
  b: { sandbox: { container: app, workDir: out, python: bin/python } }`);
  const at = (name: string) => join(dirname(path), name);
  expect(await readConfig(path)).toMatchObject({
    models: { file: `local/${at('m.gguf')}`, hub: 'local/owner/repo' },
    sandbox: { python: at('venv/bin/python'), workDir: at('out'), mounts: [at('data')] },
    agents: {
      a: { tools: [at('t.ts'), { module: at('u.ts') }], sandbox: { python: 'python3' } },
      b: { sandbox: { workDir: 'out', python: 'bin/python' } },
    },
  });
});

test('finds one config in a folder, and passes over a .env that is a folder', async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, '.env'));
  await expect(loadEnvFile(folder)).resolves.toBeUndefined();
  writeFileSync(join(folder, 'codewright.yml'), '');
  expect(findConfig(folder)).toBe(join(folder, 'codewright.yml'));
  expect(findConfig(join(folder, '.env'))).toBeUndefined();
  writeFileSync(join(folder, 'codewright.yaml'), '');
  expect(() => findConfig(folder)).toThrow('Keep one');
});

const EXAMPLE =
  /```yaml\n(.*?)```/s.exec(readFileSync('docs/guides/configure-with-yaml.md', 'utf8'))?.[1] ?? '';

test('reads the example in the docs', async () => {
  expect(Object.keys((await read(EXAMPLE)).agents ?? {})).toEqual(['coordinator', 'analyst']);
});

test('any text arrives unchanged, from a variable or escaped', async () => {
  const unit = fc.constantFrom(...'a1 :#"\'\n{}[]$*&-é', v('CW_SECRET'));
  const property = fc.asyncProperty(fc.string({ unit }), async (text) => {
    vi.stubEnv('CW_TEXT', text);
    const main = { description: v('CW_TEXT'), instructions: text.replace(/\$\{/g, '$$$&') };
    const { agents } = await read(stringify({ agents: { main } }));
    expect(agents).toEqual({ main: { description: text, instructions: text } });
  });
  await fc.assert(property, { seed: 5, numRuns: 100 });
});

test('a damaged file is read, or refused with a line', async () => {
  const insert = fc.constantFrom(...'\t\n:{}[]"\'*&!|-?#%', '<<: ', '? ', '---\n');
  const edit = fc.tuple(fc.nat(EXAMPLE.length), fc.nat(8), insert);
  const property = fc.asyncProperty(edit, async ([at, cut, added]) => {
    await read(EXAMPLE.slice(0, at) + added + EXAMPLE.slice(at + cut)).catch((error) => {
      expect(error).toBeInstanceOf(CodewrightError);
      expect(error.code).toBe('invalid-config');
      expect(messageOf(error)).toMatch(/codewright\.yaml:\d+:\d+: /);
    });
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
});
