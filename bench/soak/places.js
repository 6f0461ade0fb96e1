/** The sandboxes of a soak: a bare one, and one with a workspace and a server to reach. */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { createSandbox } from 'codewright';

/**
 * `files` are those of its workspace, and `folder` is for the soak's own.
 * @typedef {{ sandbox: import('codewright').Sandbox, folder: string, site?: string,
 *   files?: Map<string, string> }} Place
 */

const FILES = new Map([
  ['note-0.txt', 'From the host.\n'],
  ['note-1.txt', ''],
  ['untouched.txt', 'é語🙂'.repeat(20_000)],
]);

/** @param {'namespaces' | 'landlock' | 'wasm'} backend */
export async function openPlaces(backend) {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-soak-'));
  const workspace = join(folder, 'workspace');
  mkdirSync(workspace);
  for (const [name, text] of FILES) writeFileSync(join(workspace, name), text);

  const server = createServer(repeatBody).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const host = `127.0.0.1:${Object(server.address()).port}`;

  const limits = { memoryMb: 128, diskMb: 8, timeoutMs: 30_000 };
  const options = { ...(backend === 'wasm' ? { backend } : { jail: backend }), limits };
  const bare = { folder, sandbox: await createSandbox(options) };
  const sandbox = await createSandbox({ ...options, workspace, network: { allow: [host] } });
  const furnished = { folder, sandbox, site: `http://${host}`, files: FILES };

  return {
    /** @param {number} number @returns {Place} */
    placeOf: (number) => (number % 2 === 0 ? bare : furnished),
    async close() {
      await Promise.all([bare.sandbox.close(), sandbox.close()]);
      await once(server.close(), 'close');
      const read = (/** @type {string} */ name) => readFileSync(join(workspace, name), 'utf8');
      const left = new Map(readdirSync(workspace).map((name) => [name, read(name)]));
      assert.deepEqual(left, FILES, "the host's workspace has changed");
      rmSync(folder, { recursive: true });
    },
  };
}

/** `/whole/3` gives the body three times, and `/cut/3` breaks off before the end. @type {import('node:http').RequestListener} */
async function repeatBody(request, response) {
  const [, how, times] = String(request.url).split('/');
  const body = await buffer(request);
  const reply = Buffer.alloc(body.length * Number(times), body);
  response.setHeader('content-length', reply.length + (how === 'cut' ? 1 : 0));
  response.write(reply, () => (how === 'cut' ? response.destroy() : response.end()));
}
