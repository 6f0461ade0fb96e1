import * as z from 'zod';
import { callback, optionsObject, parseOptions } from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import { progressPrinter } from '../core/progress.js';
import type { Tool } from '../tools/tool.js';
import { adaptTools } from './adapt-tools.js';
import { labelOf } from './explain-failure.js';
import { type McpServerOptions, mcpServerOptions } from './options.js';
import { Session } from './session.js';

/** A server's tools. They work, and keep Node from exiting, until it is closed. */
export interface McpConnection {
  /** For the `tools` of an agent or a kernel. */
  readonly tools: Tool[];
  /** Ends the server's process or session. Closing twice is fine. */
  close(): Promise<void>;
}

/** The options of {@link connectMcp}. */
export interface McpConnectOptions {
  /** What errors and prompts call the server. Default: its command or its host. */
  name?: string;
  /** Gives up on connecting. It has no effect on a connection that is open. */
  signal?: AbortSignal;
  /** Hears of tools that are left out. Default: they are printed to stderr. */
  onProgress?: ProgressListener;
}

const connectOptions = optionsObject({
  name: z.string().min(1).optional(),
  signal: z.instanceof(AbortSignal).optional(),
  onProgress: callback.optional(),
});

/** Starts or reaches an MCP server, and gives its tools as they are now. */
export async function connectMcp(
  server: McpServerOptions,
  options: McpConnectOptions = {},
): Promise<McpConnection> {
  parseOptions(mcpServerOptions, server, 'connectMcp');
  parseOptions(connectOptions, options, 'connectMcp');
  const { name: label = labelOf(server), signal } = options;
  const { onProgress = progressPrinter(process.stderr) } = options;
  const onLeftOut = (message: string) => onProgress({ type: 'notice', message });

  const session = new Session(server, label);
  try {
    const listed = await session.start(signal);
    const tools = await adaptTools(listed, { server, label, session, onLeftOut });
    return { tools, close: () => session.close() };
  } catch (error) {
    await session.close();
    throw error;
  }
}
