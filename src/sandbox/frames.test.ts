import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeFrame, encodeFrame, FrameSplitter, frameType } from './frames.js';

test('frames come out whole however the stream is cut', () => {
  const frames = fc.array(fc.tuple(fc.string({ unit: 'binary' }), fc.uint8Array()));
  const property = fc.property(
    frames,
    fc.infiniteStream(fc.integer({ min: 1, max: 40 })),
    (sent, sizes) => {
      let stream = Buffer.concat(
        sent.map(([text, payload]) => encodeFrame({ ...{ text }, type: 'run' }, payload)),
      );
      const splitter = new FrameSplitter();
      const received = [];
      while (stream.length > 0) {
        const size = sizes.next().value;
        splitter.push(stream.subarray(0, size));
        stream = stream.subarray(size);
        for (let frame = splitter.next(); frame; frame = splitter.next()) {
          const { header, payload } = decodeFrame(frame);
          expect(frameType(frame)).toBe('run');
          received.push([Object(header).text, new Uint8Array(payload)]);
        }
      }
      expect(received).toEqual(sent);
      expect(splitter.bufferedBytes).toBe(0);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('an oversized frame is refused from its prefix alone', () => {
  const splitter = new FrameSplitter();
  splitter.push(Buffer.from([1, 0, 0, 0, 1, 0, 0, 1]));
  expect(() => splitter.next()).toThrow(/32 MB/);
});
