import { CodewrightError, messageOf } from '../core/errors.js';
import { toIdentifier } from './python-syntax.js';
import { type AnyTool, isPythonTool } from './python-tool.js';
import { TypeWriter } from './python-types.js';
import { loadSchema, type Schema } from './schema.js';
import type { SchemaNode } from './schema-shape.js';
import { toScriptName } from './script-syntax.js';
import { type Signature, signatureOf } from './signature.js';
import { type Tool, tool } from './tool.js';

/** A tool with its schema loaded and its Python face worked out. */
export interface ReadyTool extends Signature {
  tool: Tool;
  input: Schema;
  output: SchemaNode | undefined;
}

/** Tools by their Python names. */
export type Toolbox = ReadonlyMap<string, ReadyTool>;

// FORWARD: set `endsCell` on the tool.
export const ENDS_CELL = 'endsCell';

const KERNEL_NAMES = ['final_answer', 'ToolError'];
const NO_INPUT = { type: 'object', properties: {} };

/** Tools by their Python names. Throws if a tool is malformed or two names collide. */
export function nameTools(tools: readonly AnyTool[]): Map<string, AnyTool> {
  const named = new Map<string, AnyTool>();
  for (const each of tools.map((given) => (isPythonTool(given) ? given : tool(given)))) {
    const name = toIdentifier(each.name);
    const rival = named.get(name);
    if (rival || KERNEL_NAMES.includes(name)) {
      const clash = rival
        ? `The tools "${rival.name}" and "${each.name}" are both \`${name}\` in Python. ${adviceOn(rival, each)}`
        : `The tool "${each.name}" would hide the kernel's own \`${name}\`. Rename it.`;
      throw new CodewrightError('invalid-tool', clash);
    }
    named.set(name, each);
  }

  for (const [name, each] of named) {
    const scriptName = toScriptName(name);
    const rival = scriptName !== name && named.get(scriptName);
    if (!rival) continue;
    const clash = `The tools "${rival.name}" and "${each.name}" are both \`${scriptName}\` in JavaScript. Rename one.`;
    throw new CodewrightError('invalid-tool', clash);
  }

  for (const { name, uses } of tools.filter(isPythonTool)) {
    const missing = uses.filter((used) => !named.has(used));
    if (missing.length === 0) continue;
    throw new CodewrightError(
      'invalid-tool',
      `The tool "${name}" calls ${missing.join(' and ')}. Add that to \`tools\`.`,
    );
  }
  return named;
}

function adviceOn(...rivals: AnyTool[]): string {
  const groups = rivals.flatMap((each) => (isPythonTool(each) ? [] : (each.group ?? [])));
  if (groups.length === 0) return 'Rename one.';
  return `Give the MCP server "${[...new Set(groups)].join('" or "')}" a \`prefix\`, or pick its tools with \`only\`.`;
}

/** Loads the host tools' schemas and writes their signatures. */
export async function openToolbox(tools: readonly AnyTool[]): Promise<Toolbox> {
  const named = nameTools(tools);
  const types = new TypeWriter(named.keys());
  const toolbox = new Map<string, ReadyTool>();

  for (const [name, each] of named) {
    if (isPythonTool(each)) continue;
    try {
      const input = await loadSchema(each.input ?? NO_INPUT, 'input');
      const output = each.output && (await loadSchema(each.output, 'output'));
      const described = {
        name,
        description: each.description,
        input: input.json,
        output: output?.json,
      };
      const signature = signatureOf(described, types);
      if (each.endsCell) signature.binding.endsCell = true;
      if (each.definesTools) signature.binding.definesTools = true;
      toolbox.set(name, { tool: each, input, output: output?.json, ...signature });
    } catch (cause) {
      if (cause instanceof CodewrightError) throw cause;
      const message = `The tool "${each.name}" cannot be used: ${messageOf(cause)}.`;
      throw new CodewrightError('invalid-tool', message, { cause });
    }
  }
  return toolbox;
}

/** The same tools by their JavaScript names, where a parameter goes by the schema's own key. */
export function scriptToolbox(toolbox: Toolbox): Toolbox {
  return new Map(
    [...toolbox.values()].map((ready) => {
      const name = toScriptName(ready.binding.name);
      const parameters = ready.binding.parameters.map((each) => ({ ...each, name: each.key }));
      return [name, { ...ready, binding: { ...ready.binding, name, parameters } }];
    }),
  );
}
