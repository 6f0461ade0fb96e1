/** How a server is described, in code and in codewright.yaml. This file loads no SDK. */
import * as z from 'zod';
import { listOf, milliseconds, optionsObject } from '../core/options.js';

const name = z.string().min(1);
const KEYS_OF = { command: ['args', 'env', 'cwd'], url: ['headers'] } as const;

/** Checks {@link McpServerOptions}, and fills in the defaults. */
export const mcpServerOptions = optionsObject({
  /** A program that speaks MCP on stdio. It runs on the host, unconfined. */
  command: name.optional(),
  /** The program's arguments. */
  args: listOf(z.string()).optional(),
  /** Added to `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`. It gets no other variable. */
  env: z.record(name, z.string()).optional(),
  /** The program's folder. Default: the current one in code, and the file's in codewright.yaml. */
  cwd: name.optional(),
  /** The address of a streamable HTTP server. */
  url: z.string().optional(),
  /** Sent with each request, such as `Authorization`. */
  headers: z.record(name, z.string()).optional(),
  /** The transport. It is never needed, but other hosts' settings have it. */
  type: z.enum(['stdio', 'http', 'streamable-http']).optional(),
  /** Goes before each tool's name. Default: none in code, and `<server>_` in codewright.yaml. */
  prefix: z.string().max(64).optional(),
  /** The tools to take, by the server's names for them. Default: all. */
  only: listOf(name).optional(),
  /** Approval for all its tools, those named, or those that it does not mark as read-only. */
  needsApproval: z
    .union(
      [z.boolean(), listOf(name), z.enum(['unless-read-only'])],
      'expected a boolean, the names of tools, or "unless-read-only"',
    )
    .optional(),
  /** Overrides the sandbox's `limits.toolTimeoutMs` for its tools. */
  timeoutMs: milliseconds.optional(),
  /** The time limit for starting or reaching it, and listing its tools. */
  startTimeoutMs: milliseconds.default(60_000),
}).superRefine((server, context) => {
  const refuse = (path: string[], message: string) =>
    context.addIssue({ code: 'custom', path, message });
  const { command, url, type } = server;
  if ((command === undefined) === (url === undefined)) {
    return refuse([], 'give either `command`, to start a server, or `url`, to reach one');
  }

  const other = url === undefined ? 'url' : 'command';
  for (const key of KEYS_OF[other]) {
    if (server[key] !== undefined) refuse([key], `this goes only with \`${other}\``);
  }
  if (type && (type === 'stdio') === (other === 'command')) {
    refuse(['type'], `this type needs \`${other}\``);
  }
  const problem = url !== undefined && problemWithUrl(url);
  if (problem) refuse(['url'], problem);
});

/** An MCP server, with either `command` or `url`, and what to take from it. */
export interface McpServerOptions extends z.input<typeof mcpServerOptions> {}

/** {@link McpServerOptions} with the defaults filled in. */
export type McpServerSettings = z.output<typeof mcpServerOptions>;

function problemWithUrl(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    return 'expected an address such as https://example.com/mcp';
  }
  const { username, password } = new URL(text);
  return username || password ? 'put the login in `headers`, as Authorization' : undefined;
}
