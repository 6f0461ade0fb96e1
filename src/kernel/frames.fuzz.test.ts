import { PassThrough } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { damaged, fuzzRuns } from '../../test/support/fuzz.js';
import { guestParsers, HAS_PYTHON } from '../../test/support/guest-parsers.js';
import { settingsOf } from '../backends/options.js';
import type { Ending } from './backend.js';
import { askingFirst } from './call-handler.js';
import { CellRun } from './cell-run.js';
import { Connection } from './connection.js';
import { decodeFrame, encodeFrame, FrameSplitter, frameType, MAX_FRAME_BYTES } from './frames.js';

const { limits } = settingsOf({});
const NO_FILES = { changed: [], removed: [] };

const soundFrame = fc
  .tuple(fc.string({ unit: 'binary' }), fc.uint8Array())
  .map(([text, payload]) => encodeFrame({ ...{ text }, type: 'run' }, payload));
const soundStream = fc.array(soundFrame).map((frames) => Buffer.concat(frames));

const anything = fc.jsonValue({ maxDepth: 2 });
const value = fc.oneof(anything, fc.record({ $cw: fc.constantFrom('bigint', 1), value: anything }));
/** What a kernel may say, at any time and with any field wrong. */
const guestFrame = fc
  .tuple(
    fc.constantFrom(
      { type: 'output', stream: 'stdout' },
      { type: 'tool-call', id: 1, name: 'f', input: {}, waiting: true },
      { type: 'waiting', waiting: true },
      { type: 'tool-use', name: 'f', version: 1, calls: 1, failures: 0, ms: 1, isInside: true },
      { type: 'answer', value: 1 },
      { type: 'out-of-memory' },
      { type: 'result', files: NO_FILES },
      { type: 'crashed', reason: 'it exited' },
      { type: 'undone', state: 'restored' },
      { type: 'done' },
    ),
    fc.dictionary(fc.constantFrom('value', 'input', 'id', 'error', 'exitCode', 'files'), value, {
      maxKeys: 1,
    }),
    fc.uint8Array(),
  )
  .map(([message, fields, payload]) => encodeFrame({ ...message, ...fields }, payload));
const guestStream = fc.array(guestFrame).map((frames) => Buffer.concat(frames));

function spoiled(stream: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  const bytes = stream.map((whole) => [...whole]);
  return fc
    .oneof(bytes, damaged(bytes, fc.nat(255)), fc.array(fc.oneof(fc.constant(0), fc.nat(255))))
    .map((each) => Buffer.from(each));
}

function inChunks(stream: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer[]> {
  const sizes = fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 });
  return fc.tuple(stream, sizes).map(([whole, cycle]) => {
    const chunks: Buffer[] = [];
    for (let at = 0; at < whole.length; at += chunks.at(-1)?.length ?? 0) {
      chunks.push(whole.subarray(at, at + Number(cycle[chunks.length % cycle.length])));
    }
    return chunks;
  });
}

/** The format read in the plainest way, from a whole stream. */
function framesIn(stream: Buffer): { frames: Buffer[]; oversized?: Buffer } {
  const frames: Buffer[] = [];
  for (let rest = stream; rest.length >= 8; ) {
    const body = rest.readUInt32BE(0) + rest.readUInt32BE(4);
    if (body > MAX_FRAME_BYTES) return { frames, oversized: rest.subarray(0, 8) };
    if (rest.length < 8 + body) break;
    frames.push(rest.subarray(0, 8 + body));
    rest = rest.subarray(8 + body);
  }
  return { frames };
}

/** Runs a cell on a kernel that says this and no more. */
function runAgainst(chunks: Buffer[]) {
  const output = new PassThrough();
  const ended = new Promise<Ending>((resolve) => {
    output.on('end', () => resolve({ reason: 'it ended', outOfMemory: false }));
  });
  const input = new PassThrough().resume();
  const connection = new Connection({ input, output, ended, kill() {}, hold() {} });
  for (const chunk of chunks) output.write(chunk);
  output.end();

  const cell = new CellRun(connection, {
    message: { type: 'run', language: 'python', code: '', number: 1 },
    ...{ toolbox: new Map(), limits, timeoutMs: 60_000, runId: undefined },
    ...{ onIdle() {}, onUse() {}, onOutput() {}, onToolCall() {}, onToolResult() {} },
    handleCall: askingFirst(undefined),
    signal: new AbortController().signal,
  });
  return cell.run().then(({ result }) => result);
}

describe('the host', () => {
  test('reads what it wrote', () => {
    const property = fc.property(fc.string({ unit: 'binary' }), fc.uint8Array(), (text, bytes) => {
      const frame = encodeFrame({ ...{ text }, type: 'run' }, bytes);
      expect(frameType(frame)).toBe('run');
      expect(decodeFrame(frame)).toEqual({
        header: { type: 'run', text },
        payload: Buffer.from(bytes),
      });
    });
    fc.assert(property, fuzzRuns(100));
  });

  test('finds the same frames however any bytes are cut', () => {
    const property = fc.property(inChunks(spoiled(soundStream)), (chunks) => {
      const { frames, oversized } = framesIn(Buffer.concat(chunks));
      const splitter = new FrameSplitter();
      const found: Buffer[] = [];
      function split() {
        for (const chunk of chunks) {
          splitter.push(chunk);
          for (let frame = splitter.next(); frame; frame = splitter.next()) found.push(frame);
        }
        return splitter.bufferedBytes;
      }

      if (oversized) expect(split).toThrow(/32 MB/);
      else expect(split()).toBe(Buffer.concat(chunks).length - Buffer.concat(frames).length);
      expect(found.map((frame) => frame.toString('hex'))).toEqual(
        frames.map((frame) => frame.toString('hex')),
      );
    });
    fc.assert(property, fuzzRuns(200));
  });

  test('refuses an oversized frame from its prefix alone', () => {
    const splitter = new FrameSplitter();
    splitter.push(Buffer.from([1, 0, 0, 0, 1, 0, 0, 1]));
    expect(() => splitter.next()).toThrow(/32 MB/);
  });

  test('ends a cell with a consistent result, whatever the kernel says', async () => {
    const property = fc.asyncProperty(inChunks(spoiled(guestStream)), async (chunks) => {
      const { status, state, error, exitCode, answer } = await runAgainst(chunks);
      expect(error === undefined).toBe(status === 'ok');
      expect(exitCode === 0).toBe(status === 'ok');
      if (!answer) expect(state === 'kept').toBe(status === 'ok' || status === 'error');
    });
    await fc.assert(property, fuzzRuns(200));
  });
});

describe.runIf(HAS_PYTHON)('the guest', () => {
  const call = guestParsers();

  test('relays the frames that the host would find, up to the prefix of an oversized one', async () => {
    const property = fc.asyncProperty(inChunks(spoiled(soundStream)), async (chunks) => {
      const { frames, oversized } = framesIn(Buffer.concat(chunks));
      const expected = [...frames, ...(oversized ? [oversized] : [])];
      const relayed = [await call('relay', chunks)].flat();
      expect(oversized ? relayed.slice(0, expected.length) : relayed).toEqual(
        expected.map((frame) => new Uint8Array(frame)),
      );
    });
    await fc.assert(property, fuzzRuns(50));
  });

  test('refuses a header that only begins as JSON', async () => {
    const frame = Buffer.from('\0\0\0\x03\0\0\0\0{}x');
    expect(await call('echo', frame)).toEqual([new Uint8Array(), 'refusal']);
  });

  test('reads frames as the host does, and stops at the first that is damaged', async () => {
    const property = fc.asyncProperty(spoiled(soundStream), async (stream) => {
      const { frames, oversized } = framesIn(stream);
      const read = [];
      for (const frame of frames) {
        try {
          const header = frame.subarray(8, 8 + frame.readUInt32BE(0));
          new TextDecoder('utf-8', { fatal: true }).decode(header);
          read.push(decodeFrame(frame));
        } catch {
          break;
        }
      }

      const [echoed, ending] = Object(await call('echo', stream));
      expect(framesIn(Buffer.from(echoed)).frames.map(decodeFrame)).toEqual(read);
      expect(ending).toBe(oversized || read.length < frames.length ? 'refusal' : 'end');
    });
    await fc.assert(property, fuzzRuns(50));
  });
});
