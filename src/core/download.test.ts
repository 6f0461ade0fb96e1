import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  type Fault,
  folderWith,
  recordingJob,
  sha256Of,
  startHub,
} from '../../test/support/model-hub.js';
import { downloadFile, type RemoteFile } from './download.js';

const content = randomBytes(300_000);
const file = { name: 'm.gguf', size: content.length, sha256: sha256Of(content) };
const repos = { 'a/b': { 'm.gguf': content } };

const overloaded: Fault = (response) => response.writeHead(503).end();
const silent: Fault = () => {};
const stalls: Fault = (response) => response.write(content.subarray(0, 1000));
const garbles: Fault = (response) => response.end(Buffer.alloc(content.length));

function endsAfter(length: number): Fault {
  return (response) => response.end(content.subarray(0, length));
}

async function setUp(...faults: Fault[]) {
  const server = await startHub(repos);
  server.faults.push(...faults);
  const folder = await folderWith({});
  const target = join(folder, 'm.gguf');
  const resource = {
    url: `${server.url}/a/b/resolve/main/m.gguf`,
    headers: { authorization: 'Bearer hf_test' },
    patience: { stallMs: 1000, retryDelaysMs: [1, 1] },
  };

  return {
    server,
    folder,
    target,
    ranges: () => server.requests.map(({ headers }) => headers.range),
    download: (job = recordingJob(), size: RemoteFile['size'] = file.size) =>
      downloadFile({ ...file, ...resource, size }, target, job),
    async expectWhole() {
      expect(await readdir(folder)).toEqual(['m.gguf']);
      expect(sha256Of(await readFile(target))).toBe(file.sha256);
    },
  };
}

test('downloads a file, and reports progress up to its size', async () => {
  const { download, expectWhole } = await setUp();
  const job = recordingJob();
  await download(job);

  await expectWhole();
  expect(job.progress.at(-1)).toMatchObject({ doneBytes: file.size, totalBytes: file.size });
});

test('a file of unknown size is resumed, reported and held to a limit', async () => {
  const { download, expectWhole, ranges } = await setUp(stalls);
  const job = recordingJob();
  await download(job, { atMost: 1e6 });

  await expectWhole();
  expect(ranges()).toEqual([undefined, 'bytes=1000-']);
  expect(job.progress.at(-1)).toMatchObject({ doneBytes: file.size, totalBytes: file.size });
  await expect(download(job, { atMost: 1000 })).rejects.toThrow('longer than the 1000 bytes');
});

test('an aborted download is resumed by the next', async () => {
  const { download, expectWhole, ranges, target } = await setUp(stalls);
  await expect(download(recordingJob(() => true))).rejects.toThrow(/stopped|aborted/);
  expect(existsSync(target)).toBe(false);

  await download();
  await expectWhole();
  expect(ranges()).toEqual([undefined, 'bytes=1000-']);
});

test.each<[string, Fault]>([
  ['answers 503', overloaded],
  ['never answers', silent],
  ['stalls part way', stalls],
  ['ends early', endsAfter(1000)],
  ['drops the connection', (response) => response.write('', () => response.destroy())],
  ['sends the wrong bytes', garbles],
  ['skips ahead', (response) => response.writeHead(206, { 'content-range': 'bytes 9-9/10' }).end()],
])('recovers when the server %s once', async (_, fault) => {
  const { download, expectWhole } = await setUp(fault);
  await download();
  await expectWhole();
});

test('keeps going while there is headway, even if the server ignores Range', async () => {
  const lengths = [1000, 2000, 100_000, 200_000, content.length];
  const { download, expectWhole, server } = await setUp(...lengths.map(endsAfter));
  await download();

  await expectWhole();
  expect(server.requests).toHaveLength(lengths.length);
});

test.each([10, content.length + 10])('starts again after %i stale bytes', async (length) => {
  const { download, expectWhole, target } = await setUp();
  await writeFile(`${target}.partial`, Buffer.alloc(length));
  await download();
  await expectWhole();
});

test.each<[string, Fault, number]>([
  ['answered 503', overloaded, 3],
  ['ended after 1000 of 300000 bytes', endsAfter(1000), 3],
  ['wrong SHA-256', garbles, 2],
  ['answered 404', (response) => response.writeHead(404).end(), 1],
  ['longer than', (response) => response.end(Buffer.concat([content, content])), 1],
])('gives up with "%s"', async (message, fault, requests) => {
  const { download, server, target } = await setUp(fault, fault, fault, fault);

  await expect(download()).rejects.toThrow(message);
  expect(server.requests).toHaveLength(requests);
  expect(existsSync(target)).toBe(false);
});

test('a redirect to another origin takes the range along, but not the token', async () => {
  const storage = await startHub(repos);
  const location = `${storage.url}/a/b/resolve/main/m.gguf`;
  const { download, expectWhole, server } = await setUp(endsAfter(1000), (response) =>
    response.writeHead(302, { location }).end(),
  );
  await download();

  await expectWhole();
  expect(server.requests[1]?.headers.authorization).toBe('Bearer hf_test');
  expect(storage.requests[0]?.headers.range).toBe('bytes=1000-');
  expect(storage.requests[0]?.headers.authorization).toBeUndefined();
});
