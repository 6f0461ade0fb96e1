/**
 * A server that does what the official ones do not. Its argument is `endless`, `modern`, or a JSON
 * file of tools to list in place of its own.
 */
import { readFileSync } from 'node:fs';
import { Server } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const PAGE_SIZE = 7;
const [mode = ''] = process.argv.slice(2);
const inputSchema = { type: 'object' };
const broken = { type: 'object', properties: { a: { $ref: '#/nowhere' } } };

const tools = mode.endsWith('.json')
  ? JSON.parse(readFileSync(mode, 'utf8'))
  : [
      ...['say-back', 'say_back', 'die', 'hang', 'status', 'flood', 'refuse'].map((name) => ({
        name,
        inputSchema,
      })),
      { name: 'bad_input', inputSchema: broken },
      { name: 'bad_output', inputSchema, outputSchema: broken },
    ];
let cancelled = 0;

function createServer() {
  const server = new Server({ name: 'awkward', version: '1' }, { capabilities: { tools: {} } });
  server.setRequestHandler('tools/list', ({ params }) => {
    const from = Number(params?.cursor ?? 0);
    const to = from + PAGE_SIZE;
    const hasMore = mode === 'endless' || to < tools.length;
    return { tools: tools.slice(from, to), nextCursor: hasMore ? String(to) : undefined };
  });

  server.setRequestHandler('tools/call', async ({ params }, { mcpReq: { signal } }) => {
    switch (params.name) {
      case 'die':
        console.error(`out of cheese, with ${process.env.TOKEN}`);
        return process.exit(3);
      case 'hang':
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        cancelled += 1;
        return { content: [] };
      case 'status':
        return { content: [], structuredContent: { pid: process.pid, cancelled } };
      case 'flood':
        return { content: [{ type: 'text', text: 'x'.repeat(11 * 2 ** 20) }] };
      case 'refuse':
        throw new Error('not today');
      default:
        return { content: [], structuredContent: { name: params.name, input: params.arguments } };
    }
  });
  return server;
}

serveStdio(createServer, { legacy: mode === 'modern' ? 'reject' : 'serve' });
