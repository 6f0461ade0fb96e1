import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { createSandbox } from 'codewright';
import { compare, race } from './measure.js';

/** @typedef {import('./measure.js').Row} Row */

const MB = 2 ** 20;

/** Python that fetches so many MB into a file, and gives the ms that it took. */
const download = (/** @type {string} */ host, /** @type {number} */ mb, path = 'big') => `
import os, shutil, time, urllib.request
started = time.perf_counter()
with urllib.request.urlopen("http://${host}/${mb}") as reply, open("${path}", "wb") as file:
    shutil.copyfileobj(reply, file)
    assert file.seekable() and (file.tell() == ${mb * MB} or "${path}" == os.devnull)
took = time.perf_counter() - started
if "${path}" != os.devnull: os.remove("${path}")
print(took * 1000)`;

/** @returns {Promise<Row[]>} */
export async function benchNetwork() {
  const server = fork(fileURLToPath(import.meta.url), ['serve']);
  const host = `127.0.0.1:${(await once(server, 'message'))[0]}`;
  const headers = { [host]: { authorization: 'Bearer stand-in-token' } };
  const rows = [];

  for (const [title, network] of Object.entries({
    '': { allow: [host] },
    ', with a secret to mask': { allow: [host], headers },
  })) {
    const sandbox = await createSandbox({ network });
    const kernel = await sandbox.open();
    const inKernel = async (/** @type {string} */ code) => {
      const { stdout, error } = await kernel.run(code);
      if (error) throw new Error(error.traceback);
      return Number(stdout);
    };

    const times = await race(9, {
      ours: () => inKernel(download(host, 100)),
      direct: () => outside(download(host, 100, `/dev/shm/codewright-bench-${process.pid}`)),
    });
    const against = /** @type {[string, number]} */ (['the same outside', times.direct]);
    rows.push(compare(`A 100 MB download${title}`, times.ours, against, { atMost: 2 }));

    if (title) {
      const small = await peakDuring(() => inKernel(download(host, 100, '/dev/null')));
      const large = await peakDuring(() => inKernel(download(host, 1000, '/dev/null')));
      rows.push({
        work: "The host's peak memory, for 1,000 MB",
        ours: `${Math.round(large / MB)} MB`,
        against: `for 100 MB: ${Math.round(small / MB)} MB`,
        ratio: `${(large / small).toFixed(2)}×`,
        goal: 'at most 1.25×',
        met: large / small <= 1.25,
      });
    }
    await sandbox.close();
  }
  server.kill();
  return rows;
}

/** Our own code, and no model's. @param {string} code */
async function outside(code) {
  const env = { PATH: process.env.PATH };
  return Number((await promisify(execFile)('python3', ['-c', code], { env })).stdout);
}

/** @param {() => Promise<unknown>} work */
async function peakDuring(work) {
  let peak = 0;
  const timer = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 5);
  await work().finally(() => clearInterval(timer));
  return peak;
}

/** In a process of its own. The path is the size in MB. */
function serve() {
  const block = Buffer.alloc(MB, 'A line of a table, 12345, 67.89\n');
  const server = createServer(async ({ url = '' }, response) => {
    const mb = Number(url.slice(1));
    response.setHeader('content-length', mb * MB);
    for (let sent = 0; sent < mb; sent += 1) {
      if (!response.write(block)) await once(response, 'drain');
    }
    response.end();
  });
  server.listen(0, '127.0.0.1', () => process.send?.(Object(server.address()).port));
}

if (process.argv[2] === 'serve') serve();
