import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** Starts an OpenAI-compatible server on loopback, which replies with the last `<code>` it is sent. */
export async function startEchoModel() {
  const server = createServer(async (request, response) => {
    const { messages } = JSON.parse(await text(request));
    const [content] = /<code>.*<\/code>/.exec(messages.at(-1).content) ?? [''];
    const event = { choices: [{ index: 0, delta: { content }, finish_reason: 'stop' }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`data: ${JSON.stringify(event)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  const address = server.address();
  if (typeof address !== 'object' || !address) throw new Error('The server has no port.');
  return {
    CODEWRIGHT_MODEL: 'openai/echo',
    OPENAI_BASE_URL: `http://127.0.0.1:${address.port}/v1`,
  };
}
