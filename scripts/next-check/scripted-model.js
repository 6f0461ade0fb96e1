import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/** @typedef {{ text?: string, code?: string, until?: Promise<unknown> }} Reply */

/**
 * Starts an OpenAI-compatible server on loopback, which gives the replies that are put in `script`.
 * Each sends its `text`, waits for its `until`, and then has its `code` run.
 */
export async function startScriptedModel() {
  /** @type {Reply[]} */
  const script = [];
  const server = createServer(async (request, response) => {
    await json(request);
    const { text, code, until } = script.shift() ?? { text: 'The script has run out.' };
    /** @param {object} delta @param {string} [finish] */
    const send = (delta, finish) =>
      response.write(
        `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`,
      );

    response.writeHead(200, { 'content-type': 'text/event-stream' });
    send({ content: text });
    await until;
    const call = { name: 'run_code', arguments: JSON.stringify({ code }) };
    if (code) send({ tool_calls: [{ index: 0, id: 'call', type: 'function', function: call }] });
    send({}, code ? 'tool_calls' : 'stop');
    response.end('data: [DONE]\n\n');
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  const address = server.address();
  if (typeof address !== 'object' || !address) throw new Error('The server has no port.');
  const env = {
    CODEWRIGHT_MODEL: 'openai/scripted',
    OPENAI_BASE_URL: `http://127.0.0.1:${address.port}/v1`,
  };
  return { script, env };
}
