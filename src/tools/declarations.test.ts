import ts from 'typescript';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { declareTools } from './declarations.js';
import { type Tool, tool } from './tool.js';
import { nameTools, openToolbox } from './toolbox.js';

const make = (name: string, rest: Partial<Tool> = {}) =>
  tool({ name, description: '', execute() {}, ...rest });
const declare = async (...tools: Tool[]) =>
  declareTools(await openToolbox(tools))
    .map(({ source }) => source)
    .join('\n\n');

function compilerErrors(source: string): string[] {
  const options = { strict: true, lib: ['lib.es2015.d.ts'], types: [] };
  const host = ts.createCompilerHost(options);
  const { readFile } = host;
  host.readFile = (name) => (name === 'cell.ts' ? source : readFile(name));
  const program = ts.createProgram(['cell.ts'], options, host);
  return ts
    .getPreEmitDiagnostics(program, program.getSourceFile('cell.ts'))
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
}

test('a plain tool is one line', async () => {
  const input = z.object({ query: z.string(), limit: z.number().optional() });
  expect(await declare(make('search', { input, output: z.array(z.string()) }))).toBe(
    'declare function search(input: { query: string; limit?: number }): Promise<string[]>;',
  );
});

test('awkward tools compile, and their types hold', async () => {
  const tree = z.object({
    name: z.string().describe('Ends */ early?').default('*/'),
    get children() {
      return z.array(tree).optional();
    },
  });
  const shape = z.discriminatedUnion('kind', [
    z.object({ kind: z.literal('dot') }),
    z.object({ kind: z.literal('box'), 'top-left': z.tuple([z.number(), z.number()]) }),
  ]);
  const source = await declare(
    make('delete', { description: 'a */ b\n*/ c', input: tree, output: z.json() }),
    make('draw', { input: shape, output: z.array(z.enum(['a', 'b']).nullable()) }),
    make('ping', {
      output: { $ref: '#/$defs/Promise', $defs: { Promise: { properties: { ok: { const: 1 } } } } },
    }),
  );
  const uses = `
    delete_({ children: [{ children: [{ name: 'leaf' }] }] });
    const drawn: Promise<('a' | 'b' | null)[]> = draw({ kind: 'box', 'top-left': [1, 2] });
    ping().then(({ ok }): 1 | undefined => ok);
    // @ts-expect-error
    delete_({ children: [{ name: 1 }] });
    // @ts-expect-error
    draw({ kind: 'box' });`;
  expect(compilerErrors(source + uses), source).toEqual([]);
});

test('a schema of exponential size stays short', async () => {
  const $defs = Object.fromEntries(
    Array.from({ length: 30 }, (_, level) => {
      const next = level < 29 ? { $ref: `#/$defs/T${level + 1}` } : { type: 'string' };
      return [`T${level}`, { type: 'array', prefixItems: [next, next] }];
    }),
  );
  const source = await declare(make('big', { output: { $ref: '#/$defs/T0', $defs } }));
  expect(source.length).toBeLessThan(10_000);
});

test('names that collide in JavaScript are refused', () => {
  expect(() => nameTools([make('delete'), make('delete_')])).toThrow(/`delete_` in JavaScript/);
});
