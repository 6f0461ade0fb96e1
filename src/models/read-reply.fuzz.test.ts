import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzzRuns } from '../../test/support/fuzz.js';
import { CallFailure } from './diagnose.js';
import { readReply } from './read-reply.js';
import { streamParts } from './stream-parts.js';

const FINISH = { type: 'finish', finishReason: { unified: 'stop' } };
const anything = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.double());
const id = fc.constantFrom('a', 'b');
const piece = fc.record({
  type: fc.constantFrom('text-delta', 'reasoning-delta'),
  id,
  delta: fc.string({ unit: 'binary' }),
});
const edge = fc.record({ type: fc.constantFrom('text-start', 'text-end', 'reasoning-end'), id });
const usage = fc.record({
  inputTokens: fc.record({ total: anything, cacheRead: anything }),
  outputTokens: fc.record({ total: anything, reasoning: anything }),
});
const metadata = fc.dictionary(
  fc.constantFrom('openai', 'openaiCompatible', '__proto__'),
  fc.dictionary(fc.constantFrom('phase', 'reasoning_details', '__proto__'), anything),
);

/** What a provider may stream, at any time and with any field wrong. */
const anyPart = fc
  .tuple(
    fc.oneof(
      piece,
      edge,
      fc.constant({ type: 'tool-call', toolCallId: 'c', toolName: 'run_code', input: '{}' }),
      fc.record({ usage }).map((more) => ({ ...FINISH, ...more })),
    ),
    fc.record({ providerMetadata: metadata }, { requiredKeys: [] }),
    fc.dictionary(fc.constantFrom('type', 'id', 'delta', 'input', 'finishReason'), anything, {
      maxKeys: 1,
    }),
  )
  .map((fields) => Object.assign({}, ...fields));

function read(parts: unknown[], onText?: (text: string) => void) {
  const { signal } = new AbortController();
  const stream = new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
  const streamed = streamParts(async () => ({ stream }), { signal, stallTimeoutMs: 60_000 });
  return readReply(streamed, { messages: [], signal, onText }, 'fuzzed');
}

test('a reply has all the text that was streamed, and none of the reasoning', async () => {
  const property = fc.asyncProperty(fc.array(fc.oneof(piece, edge)), async (given) => {
    // Parts with two ids may be open at once, and each is kept whole.
    const parts = given.map((part) => ({ ...part, id: 'a' }));
    const heard: string[] = [];
    const { text, finish } = await read([...parts, FINISH], (each) => heard.push(each));

    const said = parts.flatMap((part) => (part.type === 'text-delta' ? part.delta : [])).join('');
    expect([text, heard.join(''), finish]).toEqual([said, said, 'complete']);
  });
  await fc.assert(property, fuzzRuns(100));
});

test('any stream gives a reply whose tokens can be summed, or a failure to retry', async () => {
  const property = fc.asyncProperty(fc.array(fc.oneof(anyPart, anything)), async (parts) => {
    await read(parts).then(
      ({ text, usage }) => {
        expect(text).toBeTypeOf('string');
        const counts = Object.values(usage);
        expect(counts.filter((each) => !(each >= 0 && Number.isFinite(2 * each)))).toEqual([]);
      },
      (error: unknown) => expect(error).toBeInstanceOf(CallFailure),
    );
  });
  await fc.assert(property, fuzzRuns(150));
});
