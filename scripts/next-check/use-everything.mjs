/** Uses each part of the package that needs files of its own, on `native`, or on `wasm` if that is named. */
import assert from 'node:assert/strict';
import { Agent, createSandbox, openStore, tool } from 'codewright';
import { toUIMessageResponse } from 'codewright/ui';

/** @param {'native' | 'wasm'} backend */
async function use(backend) {
  const sandbox = await createSandbox({ backend });
  const kernel = await sandbox.open();
  assert.equal((await kernel.run('console.log(1)', { language: 'typescript' })).stdout, '1\n');
  assert.equal((await kernel.run('while True: pass', { timeoutMs: 100 })).status, 'timeout');

  const store = await openStore(':memory:');
  const pay = tool({ name: 'pay', description: '', needsApproval: true, execute: () => 2 });
  const agent = new Agent({ sandbox, store, tools: [pay] });
  const paused = await agent.run('Pay.');
  assert.ok(paused.status === 'paused');
  const approvals = Object.fromEntries(paused.approvals.map(({ id }) => [id, { approved: true }]));
  const response = toUIMessageResponse(agent.resumeStream(paused.runId, { approvals }));
  assert.match(await response.text(), /"answer":42/);

  await agent.close();
  await Promise.all([sandbox.close(), store.close()]);
}

// With no top-level await, as this is bundled as CommonJS too.
use(process.argv[2] === 'wasm' ? 'wasm' : 'native').then(() => console.log('It works.'));
