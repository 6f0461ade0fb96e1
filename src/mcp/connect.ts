import type { CallToolResult, ContentBlock, Tool as Listed } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { callbackOf, optionsObject, parseOptions, suggest } from '../core/options.js';
import { type ProgressListener, progressPrinter } from '../core/progress.js';
import { abortable } from '../core/timing.js';
import { isRecord } from '../core/values.js';
import { loadSchema } from '../tools/schema.js';
import { toPythonName } from '../tools/syntax.js';
import type { Tool } from '../tools/tool.js';
import { nameTools, openToolbox } from '../tools/toolbox.js';
import { markOf, unmarkIntegers, withIntegers } from './exact-integers.js';
import { labelOf } from './failures.js';
import { type McpServerOptions, mcpServerOptions } from './options.js';
import { Session } from './session.js';

/** A server's tools. They work, and keep Node from exiting, until it is closed. */
export interface McpConnection {
  /** For the `tools` of an agent or a kernel. */
  readonly tools: Tool[];
  /** Ends the server's process or session. Closing twice is fine. */
  close(): Promise<void>;
}

const connectOptions = optionsObject({
  /** What errors and prompts call the server. Default: its command or its host. */
  name: z.string().min(1).optional(),
  /** Gives up on connecting. It has no effect on a connection that is open. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Hears of tools that are left out. Default: they are printed to stderr. */
  onProgress: callbackOf<ProgressListener>().optional(),
});

/** The options of {@link connectMcp}. */
export interface McpConnectOptions extends z.input<typeof connectOptions> {}

/** Starts or reaches an MCP server, and gives its tools as they are now. */
export async function connectMcp(
  given: McpServerOptions,
  options: McpConnectOptions = {},
): Promise<McpConnection> {
  const server = parseOptions(mcpServerOptions, given, 'connectMcp');
  const settings = parseOptions(connectOptions, options, 'connectMcp');
  const { name: label = labelOf(server), onProgress = progressPrinter(process.stderr) } = settings;

  const session = new Session(server, label);
  try {
    settings.signal?.throwIfAborted();
    const { client, tools: listed } = await abortable(session.connect(), settings.signal);
    checkNames(listed, session);
    const instructions = client.getInstructions();
    const tools = (await adaptAll(listed, session, onProgress)).map((tool) => ({
      ...tool,
      instructions,
    }));
    return { tools, close: () => session.close() };
  } catch (error) {
    await session.close();
    throw error;
  }
}

/** A typo in `needsApproval` would let a call through. */
function checkNames(listed: Listed[], { server, label }: Session): void {
  const names = listed.map(({ name }) => name);
  for (const key of ['only', 'needsApproval'] as const) {
    const given = server[key];
    const missing = typeof given === 'object' && given.find((name) => !names.includes(name));
    if (!missing) continue;
    const problem = `${key}: the MCP server "${label}" has no tool "${missing}".`;
    throw new CodewrightError('invalid-option', `${problem} ${suggest(missing, names)}`);
  }
}

/** A tool that cannot be used is left out, unless `only` asks for it. */
async function adaptAll(listed: Listed[], session: Session, onProgress: ProgressListener) {
  const { only } = session.server;
  const tools = new Map<string, Tool>();
  // A server may list a tool twice.
  for (const each of new Map(listed.map((tool) => [tool.name, tool])).values()) {
    if (only && !only.includes(each.name)) continue;
    try {
      const tool = await adapt(each, session);
      const name = toPythonName(tool.name);
      const rival = tools.get(name);
      // Throws, and says that the two have one name in Python.
      if (rival) nameTools([rival, tool]);
      tools.set(name, tool);
    } catch (cause) {
      const problem = `The MCP server "${session.label}": ${messageOf(cause)}`;
      if (only) throw new CodewrightError('invalid-tool', problem, { cause });
      onProgress({ type: 'notice', message: `${problem} "${each.name}" is left out.` });
    }
  }
  return [...tools.values()];
}

async function adapt(listed: Listed, session: Session): Promise<Tool> {
  const { server, label } = session;
  const { name, title, description, inputSchema, outputSchema, execution } = listed;
  if (execution?.taskSupport === 'required') {
    throw new Error(`The tool "${name}" runs only as an MCP task, which is not supported.`);
  }

  // It is only shown, so a tool can do without one that is broken.
  const output = outputSchema && (await loadSchema(outputSchema, 'output').catch(() => {}));
  const tool: Tool<Record<string, unknown>> = {
    name: `${server.prefix ?? ''}${name}`,
    description: description ?? title ?? '',
    group: label,
    input: inputSchema,
    checksInput: true,
    output: output ? outputSchema : undefined,
    needsApproval: needsApproval(listed, server.needsApproval),
    timeoutMs: server.timeoutMs,
    execute: async (input, { signal }) =>
      fromResult(await session.call(listed, toArguments(input), signal)),
  };
  await openToolbox([tool]);
  return tool;
}

function needsApproval({ name, annotations }: Listed, rule: McpServerOptions['needsApproval']) {
  if (rule === 'unless-read-only') return annotations?.readOnlyHint !== true;
  return typeof rule === 'object' ? rule.includes(name) : rule === true;
}

/** Arguments as JSON, with bytes in base64. Throws where JSON would change a value. */
function toArguments(input: Record<string, unknown>): Record<string, unknown> {
  const json = JSON.stringify(input, (key, value: unknown) => {
    if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
    if (typeof value === 'bigint') return markOf(value);
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw new Error(`${key}: MCP cannot carry the number ${value}. Pass it as text.`);
    }
    return value;
  });
  return JSON.parse(json);
}

/** What code gets for a result. Throws if that is an error. */
function fromResult({ content, structuredContent, isError }: CallToolResult): unknown {
  const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
  if (isError) {
    const details =
      structuredContent === undefined ? '' : unmarkIntegers(JSON.stringify(structuredContent));
    throw new Error(texts.join('\n') || details || 'the tool failed, and did not say why');
  }
  if (structuredContent !== undefined) {
    const value = withIntegers(structuredContent, BigInt);
    const json = JSON.stringify(structuredContent);
    const more = content.filter((block) => block.type !== 'text' || !isCopy(block.text, json));
    if (more.length === 0) return value;
    const _content = more.map(fromBlock);
    return isRecord(value) && !('_content' in value)
      ? { ...value, _content }
      : [value, ..._content];
  }
  if (content.length === 0) return null;
  return texts.length === content.length ? texts.join('\n') : content.map(fromBlock);
}

/** Servers repeat their structured content as text, for clients that read no other. */
function isCopy(text: string, json: string): boolean {
  return /^\s*(\{.*\}|\[.*\])\s*$/s.test(text) || json.includes(JSON.stringify(text).slice(1, -1));
}

function fromBlock(block: ContentBlock): unknown {
  const { type } = block;
  if (type === 'text') return block.text;
  if (type === 'image' || type === 'audio') {
    return { type, mimeType: block.mimeType, data: Buffer.from(block.data, 'base64') };
  }
  if (type === 'resource_link') {
    const { uri, name, description, mimeType } = block;
    return { type, uri, name, description, mimeType };
  }
  const { resource } = block;
  const about = { type, uri: resource.uri, mimeType: resource.mimeType };
  if ('text' in resource) return { ...about, text: resource.text };
  return { ...about, data: Buffer.from(resource.blob, 'base64') };
}
