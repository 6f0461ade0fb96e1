/** How a server is described, in code and in codewright.yaml. This file loads no SDK. */
import * as z from 'zod';
import { milliseconds, optionsObject } from '../core/options.js';

/** An MCP server, with either `command` or `url`, and what to take from it. */
export interface McpServerOptions {
  /** A program that speaks MCP on stdio. It runs on the host, unconfined. */
  command?: string;
  args?: readonly string[];
  /** Added to `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`. It gets no other variable. */
  env?: Record<string, string>;
  cwd?: string;
  /** The address of a streamable HTTP server. */
  url?: string;
  headers?: Record<string, string>;
  /** Never needed, but other hosts' settings have it. */
  type?: 'stdio' | 'http' | 'streamable-http';
  /** Goes before each tool's name. Default: none in code, and `<server>_` in codewright.yaml. */
  prefix?: string;
  /** The tools to take, by the server's names for them. Default: all. */
  only?: readonly string[];
  /** For all its tools, those named, or those that the server does not mark as read-only. */
  needsApproval?: boolean | readonly string[] | 'unless-read-only';
  /** Overrides the sandbox's `limits.toolTimeoutMs` for its tools. */
  timeoutMs?: number;
  /** For starting or reaching it, and listing its tools. Default: 60,000. */
  startTimeoutMs?: number;
}

const name = z.string().min(1);
const KEYS_OF = { command: ['args', 'env', 'cwd'], url: ['headers'] } as const;

/** Checks {@link McpServerOptions}. */
export const mcpServerOptions = optionsObject({
  command: name.optional(),
  args: z.array(z.string()).optional(),
  env: z.record(name, z.string()).optional(),
  cwd: name.optional(),
  url: z.string().optional(),
  headers: z.record(name, z.string()).optional(),
  type: z.enum(['stdio', 'http', 'streamable-http']).optional(),
  prefix: z.string().max(64).optional(),
  only: z.array(name).optional(),
  needsApproval: z
    .union(
      [z.boolean(), z.array(name), z.enum(['unless-read-only'])],
      'expected a boolean, the names of tools, or "unless-read-only"',
    )
    .optional(),
  timeoutMs: milliseconds.optional(),
  startTimeoutMs: milliseconds.optional(),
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

function problemWithUrl(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    return 'expected an address such as https://example.com/mcp';
  }
  const { username, password } = new URL(text);
  return username || password ? 'put the login in `headers`, as Authorization' : undefined;
}
