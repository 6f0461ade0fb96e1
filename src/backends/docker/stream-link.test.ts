import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { demultiplex } from './stream-link.js';

test("the engine's stream is read the same however it is cut", async () => {
  const pieces = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.uint8Array({ maxLength: 40 })));
  const property = fc.asyncProperty(pieces, fc.integer({ min: 1, max: 50 }), async (sent, step) => {
    const whole = Buffer.concat(
      sent.flatMap(([source, bytes]) => [
        Buffer.from([source, 0, 0, 0, 0, 0, 0, bytes.length]),
        bytes,
      ]),
    );
    const chunks = [];
    for (let at = 0; at < whole.length; at += step) chunks.push(whole.subarray(at, at + step));

    const errors: Buffer[] = [];
    const stdout = await buffer(
      Readable.from(chunks).pipe(demultiplex((bytes) => errors.push(bytes))),
    );
    const from = (wanted: number) =>
      Buffer.concat(sent.flatMap(([source, bytes]) => (source === wanted ? [bytes] : [])));
    expect([stdout, Buffer.concat(errors)]).toEqual([from(1), from(2)]);
  });
  await fc.assert(property, { seed: 4, numRuns: 200 });
});
