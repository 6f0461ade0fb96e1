/** A set of tools, checked against each other and ready for a kernel. */
import { CodewrightError, messageOf } from '../core/errors.js';
import { loadAdvice, loadSchema, type Schema } from './schema.js';
import type { SchemaNode } from './schema-shape.js';
import { PythonTypes, type Signature, signatureOf } from './signature.js';
import { toPythonName, toScriptName } from './syntax.js';
import { type AnyTool, isPythonTool, type Tool, tool } from './tool.js';

/** A tool with its schema loaded and its Python signature written. */
export interface ReadyTool extends Signature {
  tool: Tool;
  input: Schema;
  output: SchemaNode | undefined;
}

/** Tools by their Python names. */
export type Toolbox = ReadonlyMap<string, ReadyTool>;

const KERNEL_NAMES = ['final_answer', 'ToolError'];
const NO_INPUT = { type: 'object', properties: {} };

/** Loads the host tools' schemas and writes their signatures. */
export async function openToolbox(tools: readonly AnyTool[]): Promise<Toolbox> {
  const named = nameTools(tools);
  const types = new PythonTypes(named.keys());
  const toolbox = new Map<string, ReadyTool>();

  for (const [name, tool] of named) {
    if (isPythonTool(tool)) continue;
    try {
      const given = tool.input ?? NO_INPUT;
      const input = await (tool.checksInput ? loadAdvice(given) : loadSchema(given, 'input'));
      const output = tool.output && (await loadSchema(tool.output, 'output')).json;
      toolbox.set(name, { tool, input, output, ...signatureOf(tool, input.json, output, types) });
    } catch (cause) {
      if (cause instanceof CodewrightError) throw cause;
      throw invalidTool(`The tool "${tool.name}" cannot be used: ${messageOf(cause)}.`, { cause });
    }
  }
  return toolbox;
}

/** Tools by their Python names. Throws if one is malformed, lacks another, or shares its name. */
export function nameTools(tools: readonly AnyTool[]): Map<string, AnyTool> {
  const named = new Map<string, AnyTool>();
  for (const each of tools) {
    if (!isPythonTool(each)) tool(each);
    const name = pythonNameOf(each);
    const hiding = `The tool "${each.name}" would hide the kernel's own \`${name}\`. Rename it.`;
    if (KERNEL_NAMES.includes(name)) throw invalidTool(hiding);
    const rival = named.get(name);
    if (rival) {
      const clash = `The tools "${rival.name}" and "${each.name}" are both \`${name}\` in Python.`;
      throw invalidTool(`${clash} ${adviceOn(rival, each)}`);
    }
    named.set(name, each);
  }

  for (const [name, each] of named) {
    const scriptName = toScriptName(each.name);
    const rival = scriptName !== name && named.get(scriptName);
    if (rival) {
      const clash = `The tools "${rival.name}" and "${each.name}" are both \`${scriptName}\` in JavaScript.`;
      throw invalidTool(`${clash} Rename one.`);
    }

    const uses = isPythonTool(each) ? each.uses : [];
    const missing = uses.filter((used) => !named.has(used)).join(' and ');
    if (missing)
      throw invalidTool(`The tool "${each.name}" calls ${missing}. Add that to \`tools\`.`);
  }
  return named;
}

/** A saved tool goes by the name in its own `def`. */
export function pythonNameOf(given: AnyTool): string {
  return isPythonTool(given) ? given.name : toPythonName(given.name);
}

/** The same tools by their JavaScript names, where a parameter goes by the schema's own key. */
export function scriptToolbox(toolbox: Toolbox): Toolbox {
  return new Map(
    [...toolbox.values()].map((ready) => {
      const name = toScriptName(ready.tool.name);
      const parameters = ready.binding.parameters.map((each) => ({ ...each, name: each.key }));
      return [name, { ...ready, binding: { ...ready.binding, name, parameters } }];
    }),
  );
}

function adviceOn(...rivals: AnyTool[]): string {
  const groups = rivals.flatMap((each) => (isPythonTool(each) ? [] : (each.group ?? [])));
  if (groups.length === 0) return 'Rename one.';
  return `Give the MCP server "${[...new Set(groups)].join('" or "')}" a \`prefix\`, or pick its tools with \`only\`.`;
}

function invalidTool(message: string, options?: ErrorOptions): CodewrightError {
  return new CodewrightError('invalid-tool', message, options);
}
