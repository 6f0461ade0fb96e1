/** A stand-in for the providers' own APIs, and the events that each of them streams. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Server-sent events, or an HTTP error. */
export type ProviderReply = object[] | { status: number; body: object };

/** Gives the replies in order to requests whose path matches, and 404 to any other. */
export async function startProvider(path: RegExp, replies: ProviderReply[]) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { url = '', headers } = request;
    if (!path.test(url)) return response.writeHead(404).end();
    const reply = replies[requests.length] ?? { status: 400, body: {} };
    requests.push({ url, headers, body: await json(request) });

    if ('status' in reply) return response.writeHead(reply.status).end(JSON.stringify(reply.body));
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(reply.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { requests, origin: `http://127.0.0.1:${Object(server.address()).port}` };
}

/** One piece of a reply. */
export type Piece = { text: string; phase?: string } | { code: string } | { signature: string };

/** A reply of OpenAI's Responses API. */
export function openAiReply(...pieces: Piece[]): object[] {
  const events = pieces.flatMap((piece, output_index) => {
    const id = `item_${output_index}`;
    const frame = (item: object, middle: object[], end = {}) => [
      { type: 'response.output_item.added', output_index, item: { id, ...item } },
      ...middle,
      { type: 'response.output_item.done', output_index, item: { id, ...item, ...end } },
    ];
    if ('signature' in piece) {
      return frame({ type: 'reasoning' }, [], { encrypted_content: piece.signature });
    }
    if ('text' in piece) {
      const delta = { type: 'response.output_text.delta', item_id: id, delta: piece.text };
      return frame({ type: 'message', phase: piece.phase }, [delta]);
    }
    const call = { type: 'function_call', call_id: `call_${output_index}`, name: 'run_code' };
    const end = { arguments: JSON.stringify(piece), status: 'completed' };
    return frame({ ...call, arguments: '' }, [], end);
  });
  const usage = {
    input_tokens: 100,
    input_tokens_details: { cached_tokens: 60 },
    output_tokens: 20,
    output_tokens_details: { reasoning_tokens: 8 },
  };
  return [...events, { type: 'response.completed', response: { usage } }];
}

/** A reply of Anthropic's Messages API. */
export function anthropicReply(pieces: Piece[], stop_reason = 'end_turn'): object[] {
  const blocks = pieces.flatMap((piece, index) => {
    const frame = (content_block: object, ...deltas: object[]) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ];
    if ('signature' in piece) {
      const thinking = { type: 'thinking_delta', thinking: 'Hmm.' };
      return frame({ type: 'thinking', thinking: '' }, thinking, {
        type: 'signature_delta',
        ...piece,
      });
    }
    if ('text' in piece) return frame({ type: 'text', text: '' }, { type: 'text_delta', ...piece });
    const input = { type: 'input_json_delta', partial_json: JSON.stringify(piece) };
    return frame({ type: 'tool_use', id: `toolu_${index}`, name: 'run_code', input: {} }, input);
  });
  const usage = { input_tokens: 10, cache_read_input_tokens: 60, cache_creation_input_tokens: 30 };
  return [
    { type: 'message_start', message: { id: 'msg', role: 'assistant', usage } },
    ...blocks,
    { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 20 } },
    { type: 'message_stop' },
  ];
}

/** A reply of Google's Gemini API. */
export function googleReply(parts: object[], finishReason = 'STOP'): object[] {
  const usageMetadata = {
    promptTokenCount: 100,
    cachedContentTokenCount: 60,
    candidatesTokenCount: 12,
    thoughtsTokenCount: 8,
  };
  return [{ candidates: [{ content: { role: 'model', parts }, finishReason }], usageMetadata }];
}
