import fc from 'fast-check';
import { expect, test } from 'vitest';
import { damaged, fuzzRuns } from '../../../test/support/fuzz.js';
import { getChunks, MemoryChunks, putChunk } from './chunks.js';
import { packSnapshot, readState, unpackSnapshot, writeState } from './kernel-state.js';

const DAMAGED = { code: 'state-damaged' };

const snapshot = fc.tuple(fc.array(fc.uint8Array()), fc.nat()).map(async ([parts, cells]) => {
  const store = new MemoryChunks();
  const chunks = parts.map((part) => putChunk(store, part, false));
  const python = { index: chunks.slice(0, 1), dropped: [], folder: '/work' };
  const state = writeState(store, { cells, python: { ...python, chunks } });
  return { store, state, manifest: { cells, python }, data: await packSnapshot(store, state) };
});

test('a snapshot gives back its chunks and its manifest, wherever it lies in a buffer', async () => {
  const property = fc.asyncProperty(snapshot, fc.nat(9), async (made, offset) => {
    const { store, state, manifest, data } = await made;
    const found = unpackSnapshot(Buffer.concat([Buffer.alloc(offset), data]).subarray(offset));

    expect(found.state).toEqual(state);
    expect(await getChunks(found.chunks, state)).toEqual(await getChunks(store, state));
    expect(await readState(found.chunks, state)).toEqual(manifest);
  });
  await fc.assert(property, fuzzRuns(100));
});

test('any change to its bytes is refused', async () => {
  const { seed } = fuzzRuns(1);
  for (const { data } of await Promise.all(fc.sample(snapshot, { seed, numRuns: 5 }))) {
    const spoiled = damaged(fc.constant([...data]), fc.oneof(fc.constant(0), fc.nat(255)));
    const property = fc.property(spoiled, (bytes) => {
      fc.pre(!Buffer.from(bytes).equals(data));
      expect(() => unpackSnapshot(new Uint8Array(bytes))).toThrow(expect.objectContaining(DAMAGED));
    });
    fc.assert(property, fuzzRuns(100));
  }
});

test('a sound container with any manifest is read, or refused as damaged', async () => {
  const python = { index: [], dropped: [], folder: '/work' };
  const wrong = (...keys: string[]) =>
    fc.dictionary(fc.constantFrom(...keys), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 1 });
  const text = fc
    .tuple(wrong('format', 'cells', 'seed', 'script'), wrong('index', 'installs', 'workspace'))
    .map(([outer, inner]) => ({ format: 1, cells: 0, python: { ...python, ...inner }, ...outer }))
    .map((manifest) => [...Buffer.from(JSON.stringify(manifest))]);

  const property = fc.asyncProperty(fc.oneof(text, damaged(text, fc.nat(255))), async (bytes) => {
    const store = new MemoryChunks();
    const data = await packSnapshot(store, [putChunk(store, new Uint8Array(bytes), true)]);
    const { chunks, state } = unpackSnapshot(data);

    await readState(chunks, state).then(
      (manifest) => expect(manifest.python.index).toBeInstanceOf(Array),
      (error: unknown) => expect(error).toMatchObject(DAMAGED),
    );
  });
  await fc.assert(property, fuzzRuns(300));
});
