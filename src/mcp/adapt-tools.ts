/** A server's list of tools as tools of ours. */
import type { Tool as ListedTool } from '@modelcontextprotocol/client';
import { CodewrightError, messageOf } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { toIdentifier } from '../tools/python-syntax.js';
import { loadSchema } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import { inGroup } from '../tools/tool-groups.js';
import { nameTools, openToolbox } from '../tools/toolbox.js';
import type { McpServerOptions } from './options.js';
import type { Session } from './session.js';
import { fromResult, toArguments } from './values.js';

interface Source {
  server: McpServerOptions;
  label: string;
  session: Session;
  onLeftOut(message: string): void;
}

/** One that cannot be used is left out, unless `only` asks for it. */
export async function adaptTools(listed: ListedTool[], source: Source): Promise<Tool[]> {
  const { server, label, onLeftOut } = source;
  const byName = new Map(listed.map((tool) => [tool.name, tool]));
  checkNames([...byName.keys()], source);

  const tools = new Map<string, Tool>();
  for (const each of byName.values()) {
    if (server.only && !server.only.includes(each.name)) continue;
    try {
      const tool = await adapt(each, source);
      const name = toIdentifier(tool.name);
      const rival = tools.get(name);
      if (rival) nameTools([rival, tool]);
      tools.set(name, inGroup(label, tool));
    } catch (cause) {
      const problem = `The MCP server "${label}": ${messageOf(cause)}`;
      if (server.only) throw new CodewrightError('invalid-tool', problem, { cause });
      onLeftOut(`${problem} "${each.name}" is left out.`);
    }
  }
  return [...tools.values()];
}

/** A typo in `needsApproval` would let a call through. */
function checkNames(names: string[], { server, label }: Source): void {
  for (const key of ['only', 'needsApproval'] as const) {
    const given = server[key];
    const missing = typeof given === 'object' && given.find((name) => !names.includes(name));
    if (!missing) continue;
    throw new CodewrightError(
      'invalid-option',
      `${key}: the MCP server "${label}" has no tool "${missing}". ${suggest(missing, names)}`,
    );
  }
}

async function adapt(listed: ListedTool, { server, session }: Source): Promise<Tool> {
  const { name, title, description, inputSchema, outputSchema, execution } = listed;
  if (execution?.taskSupport === 'required') {
    throw new Error(`The tool "${name}" runs only as an MCP task, which is not supported.`);
  }

  const tool: Tool<Record<string, unknown>> = {
    name: `${server.prefix ?? ''}${name}`,
    description: description ?? title ?? '',
    input: inputSchema,
    // It is only shown, so a tool can do without one that is broken.
    output:
      outputSchema &&
      (await loadSchema(outputSchema, 'output').then(
        () => outputSchema,
        () => undefined,
      )),
    needsApproval: needsApproval(listed, server),
    timeoutMs: server.timeoutMs,
    execute: async (input, { signal }) =>
      fromResult(await session.call(listed, toArguments(input), signal)),
  };
  await openToolbox([tool]);
  return tool;
}

function needsApproval(
  { name, annotations }: ListedTool,
  { needsApproval: rule = false }: McpServerOptions,
): boolean {
  if (rule === 'unless-read-only') return annotations?.readOnlyHint !== true;
  return typeof rule === 'boolean' ? rule : rule.includes(name);
}
