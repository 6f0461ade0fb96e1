import { resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import { connectMcp, type McpServerOptions } from '../../src/mcp.js';
import { start } from '../support/processes.js';

const official = (name: string) =>
  resolve(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
const node = (...args: string[]) => ({ command: process.execPath, args });

export const everything = node(official('everything'));
export const filesystem = (folder: string) => node(official('filesystem'), folder);
export const awkward = (...mode: string[]) => node(resolve('test/mcp/awkward-server.js'), ...mode);
export const literal = node(resolve('test/mcp/literal-server.js'));
export const script = (source: string) => node('--eval', source);

/** Starts server-everything on loopback, by default on a free port. */
export function everythingOverHttp(port = '0') {
  const preload = resolve('test/mcp/on-loopback.js');
  return overHttp(['--import', preload, ...everything.args, 'streamableHttp'], port);
}

/** Starts a server that prints its port. */
export async function overHttp(args: string[], port = '0') {
  const server = start(args, { env: { PORT: port } });
  let printed = '';
  server.child.stdout?.on('data', (text) => {
    printed += text;
  });
  await server.shows(/port \d+\./);
  return { ...server, url: `http://127.0.0.1:${/port (\d+)/.exec(printed)?.[1]}/mcp` };
}

/** A connection that is closed when the test ends, with its notices and a way to call a tool. */
export async function connect(server: McpServerOptions) {
  const notices: string[] = [];
  const connection = await connectMcp(server, {
    name: 'test',
    onProgress: ({ message }) => notices.push(message),
  });
  onTestFinished(() => connection.close());

  const call = async (name: string, input = {}, signal = new AbortController().signal) =>
    connection.tools.find((tool) => tool.name === name)?.execute(input, { signal, callId: '' });
  return { ...connection, notices, call };
}
