import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test } from 'vitest';
import { createSandbox } from '../index.js';

test('a handler runs the tool in a scope of its choice, once the call has been reported', async () => {
  const storage = new AsyncLocalStorage<string>();
  const sandbox = await createSandbox();
  onTestFinished(() => sandbox.close());
  const where = { name: 'where', description: 'Says where.', execute: () => storage.getStore() };
  const kernel = await sandbox.openForRun({ tools: [where] });

  let reported = 'nothing';
  const { value } = await kernel.run('where()', {
    onToolCall: ({ id }) => {
      reported = id;
    },
    handleCall: (call) => call.execute('call-1', (work) => storage.run(reported, work)),
  });
  expect(value).toBe("'call-1'");
});
