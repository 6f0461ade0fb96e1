/**
 * A server with no SDK, which would round numbers. Its one tool gives back the text of its
 * arguments, beside some text and an image. With the argument `json` or `sse` it serves HTTP, and prints its port.
 */
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';

const SCHEMA = `{"type":"object","properties":{
"id":{"type":"integer","maximum":9223372036854775807,"minimum":0,"exclusiveMinimum":true},
"order":{"type":"string","pattern":"(?i)^asc$"},"wait":{"type":"string","format":"duration"}}}`;

const results = {
  initialize: () =>
    '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"a","version":"1"},"instructions":"Weights are in stones."}',
  'tools/list': () => `{"tools":[{"name":"echo","inputSchema":${SCHEMA.replaceAll('\n', '')}}]}`,
  'tools/call': (line) =>
    `{"content":[{"type":"text","text":"90s"},{"type":"text","text":"Cut short."},{"type":"image","mimeType":"image/png","data":"AQI="}],"structuredContent":${/"arguments":(\{.*?\})/.exec(line)?.[1]}}`,
};

function replyTo(line) {
  const { id, method } = JSON.parse(line);
  return id === undefined ? '' : `{"jsonrpc":"2.0","id":${id},"result":${results[method](line)}}`;
}

const [mode] = process.argv.slice(2);
if (mode) {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const reply = replyTo(await text(request));
    const type = mode === 'sse' ? 'text/event-stream' : 'application/json';
    response.writeHead(reply ? 200 : 202, { 'content-type': type });
    for (const character of reply && mode === 'sse' ? `data: ${reply}\n\n` : reply) {
      response.write(character);
    }
    response.end();
  }).listen(0, '127.0.0.1', () => console.log(`port ${server.address().port}.`));
} else {
  for await (const line of createInterface({ input: process.stdin })) console.log(replyTo(line));
}
