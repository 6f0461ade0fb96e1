/** Goes far past each stated limit, checks the refusal, and prints how long it took. */
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, createSandbox, openStore, tool } from 'codewright';
import { serve } from 'codewright/server';
import { scriptedModel } from 'codewright/testing';
import { ms } from '../measure.js';
import { inTime } from './in-time.js';
import { printHead, printRow } from './table.js';

const TOO_LARGE = /over 32 MB; write it to a file/;
const TOO_DEEP = /nested over 100 deep; flatten it/;

/** @param {string} what @param {RegExp} refusal @param {() => Promise<unknown>} attempt */
async function time(what, refusal, attempt) {
  const started = performance.now();
  const said = await inTime(what, attempt().catch(String));
  printRow(what, ms(performance.now() - started));
  assert.match(String(said), refusal, `${what} gave: ${said}`);
}

/** @param {number} depth @param {(inner: object) => object} wrap */
const nested = (depth, wrap) => Array(depth).fill(0).reduce(wrap, {});

/** @param {import('codewright').Sandbox} sandbox */
async function passKernelLimits(sandbox) {
  const results = {
    large: Array(100_000).fill('x'.repeat(1e6)),
    deep: nested(100_000, (inner) => [inner]),
  };
  const tools = Object.entries(results).map(([name, result]) =>
    tool({ name, description: '', input: { type: 'object' }, execute: () => result }),
  );
  const kernel = await sandbox.open({ tools });
  /** @param {string} code @param {string} [language] */
  const cell = (code, language) => async () =>
    (await kernel.run(code, { language })).error?.message;
  await kernel.run('deeply = []\nfor _ in range(100_000): deeply = [deeply]');
  await kernel.run('0', { language: 'javascript' });

  const on = `on ${sandbox.backend}`;
  await time(`A 100 GB answer ${on}`, TOO_LARGE, cell('final_answer(["x" * 10**6] * 10**5)'));
  await time(`A 100 GB tool input ${on}`, TOO_LARGE, cell('deep(v=["x" * 10**6] * 10**5)'));
  await time(`A 100 GB tool result ${on}`, TOO_LARGE, cell('large()'));
  await time(
    `10,000,000 floats as an answer ${on}`,
    TOO_LARGE,
    cell('final_answer([2 / 3] * 10**7)'),
  );
  const zeros = cell('final_answer([[0] * 1000] * 10**6)');
  await time(`1,000,000,000 zeros as an answer ${on}`, TOO_LARGE, zeros);
  const records = cell('final_answer([{"id": 1, "name": "x"}] * 10**7)');
  await time(`10,000,000 records as an answer ${on}`, TOO_LARGE, records);
  const justOver = cell('final_answer([{"id": 1, "name": "x"}] * 2_000_000)');
  await time(`2,000,000 records, just over the limit, ${on}`, TOO_LARGE, justOver);
  await time(`An answer 100,000 deep ${on}`, TOO_DEEP, cell('final_answer(deeply)'));
  await time(`A tool result 100,000 deep ${on}`, TOO_DEEP, cell('deep()'));
  const script = cell('final_answer(Array(1e5).fill("x".repeat(1e6)))', 'javascript');
  await time(`A 100 GB answer from JavaScript ${on}`, TOO_LARGE, script);
  await time(`100 MB of source ${on}`, /Pass large data with writeFile/, cell('x'.repeat(1e8)));
  await time(`Writing a 2 GB file ${on}`, /Raise limits.diskMb/, () =>
    kernel.writeFile('large', new Uint8Array(2e9)),
  );
  const channel = sandbox.backend === 'wasm' ? 3 : 61;
  const prefix = `import os, time\nos.write(${channel}, b"\\xff" * 8)\ntime.sleep(600)`;
  await time(`A frame that claims 8 GB ${on}`, /32 MB; send less at once/, cell(prefix));

  // Only a real file system has sparse files.
  if (sandbox.backend !== 'native') return;
  await kernel.run('with open("sparse", "wb") as file: file.truncate(10**12)');
  await time(`Reading a 1 TB file ${on}`, /Raise limits.diskMb/, () => kernel.readFile('sparse'));
}

/** @param {import('codewright').Sandbox} sandbox */
async function passModelLimits(sandbox) {
  /** @param {string} delta Each part of a reply that never ends. */
  const endless = (delta) => async () => {
    const pull = (/** @type {ReadableStreamDefaultController} */ controller) =>
      controller.enqueue({ type: 'text-delta', delta });
    const doStream = async () => ({ stream: new ReadableStream({ pull }) });
    const agent = new Agent({ model: { ...scriptedModel([]), doStream }, sandbox, maxSteps: 1 });
    return (await agent.run('Go.').finally(() => agent.close())).status;
  };
  await time('A reply without end', /step-limit/, endless('word '.repeat(20)));
  await time('Empty parts without end', /no text. Check its server/, endless(''));

  const input = nested(100_000, (inner) => ({ properties: { inner } }));
  const tools = [tool({ name: 'deep', description: '', input, execute() {} })];
  await time('A schema 100,000 deep', /over 200 deep; put its/, () => sandbox.open({ tools }));
}

/** @param {import('codewright').Sandbox} sandbox */
async function passServerLimits(sandbox) {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-soak-'));
  const store = await openStore(join(folder, 'runs.db'));
  const agent = new Agent({ model: scriptedModel([]), sandbox, store });
  const server = await serve({ agent, port: 0, drainMs: 0 });

  /** @param {string | ReadableStream} body */
  const post =
    (body, type = 'multipart/form-data; boundary=b') =>
    async () => {
      const headers = { authorization: `Bearer ${server.token}`, 'content-type': type };
      const request = { method: 'POST', headers, body, duplex: /** @type {const} */ ('half') };
      return (await fetch(`${server.url}/v1/runs`, request)).text();
    };
  /** @param {string} name @param {string} text */
  const part = (name, text) =>
    `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${text}\r\n`;
  const brackets = (/** @type {number} */ depth) => '['.repeat(depth) + ']'.repeat(depth);

  try {
    const parts = post(`${part('task', 'x').repeat(300_000)}--b--`);
    await time('A form of 300,000 parts', /1000 parts. Send many files as one/, parts);
    const output = post(`${part('output', brackets(1e7))}--b--`);
    await time('A form with a schema 10,000,000 deep', /1 MB. Send a smaller/, output);
    await time('A body 500,000 deep', TOO_DEEP, post(brackets(500_000), 'application/json'));

    let isRefused = false;
    const upload = new ReadableStream({
      pull: (stream) => (isRefused ? stream.close() : stream.enqueue(new Uint8Array(2 ** 16))),
    });
    await time('An upload without end', /25 MB. Send less/, post(upload));
    isRefused = true;
  } finally {
    await server.close();
    await agent.close();
    await store.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

export async function timeRefusals() {
  console.log('\n### Far past each limit');
  printHead('what', 'refused in');
  const native = await createSandbox({ backend: 'native' });
  const wasm = await createSandbox({ backend: 'wasm' });
  await passKernelLimits(native);
  await passKernelLimits(wasm);
  await passModelLimits(native);
  await passServerLimits(native);
  await Promise.all([native.close(), wasm.close()]);
}
