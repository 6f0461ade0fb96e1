/** A user's module that exports what the API gives, with no annotations. It is never run. */

import * as codewright from 'codewright';
import { connectMcp } from 'codewright/mcp';
import { createApi, serve } from 'codewright/server';
import { startWorker, temporalEngine } from 'codewright/temporal';
import { scriptedModel } from 'codewright/testing';
import { createChatHandler } from 'codewright/ui';
import * as z from 'zod';

export const agent = new codewright.Agent();
export const events = agent.stream('');
export const result = await agent.run('', { output: z.number() });
export const asTool = agent.asTool();

export const inner = codewright.workflow({ name: 'i' }).phase('x', { run: () => new Date() });
class Steps {
  @codewright.phase first() {
    return 1;
  }
}
export const flow = codewright
  .workflow({ name: 'n', input: z.object({ a: z.string() }), resources: { db: { open: () => 1 } } })
  .resource('two', { open: () => 'x' })
  .phase('a', { uses: ['db'], run: ({ ask }) => ask(agent, 't') })
  .phase('b', {
    when: () => true,
    run: ({ discuss }) => discuss({ agents: [agent], task: '', until: () => true }),
  })
  .phase('c', { over: () => [1], run: ({ item }) => item })
  .phase('d', { workflow: inner, input: () => ({}) })
  .phases(new Steps());
export const ran = await flow.run({ a: '' });
export const builtIn = codewright.codeToolWorkflow();
export const builtInRan = await builtIn.run({ task: '' });
export const solved = builtInRan.results.solve;

export const sandbox = await codewright.createSandbox();
export const kernel = await sandbox.open();
export const cell = await kernel.run('');
export const codeTool = await codewright.createCodeTool();
export const executed = await codeTool.execute({ code: '' });
export const blocks = codewright.extractCode('');
export const blocksRan = await codewright.executeBlocks(blocks);

export const registry = await codewright.openRegistry('');
export const smith = new codewright.Toolsmith({ registry });
export const made = await smith.create('');
export const versions = await registry.versions('');

export const store = await codewright.openStore('');
export const stored = await store.getEvents('');
export const team = await codewright.openTeam('');

export const model = scriptedModel([]);
export const mcp = await connectMcp({});
export const api = createApi({ agent });
export const server = await serve({ agent });
export const chat = createChatHandler({ agent, authenticate: () => null });
export const engine = temporalEngine();
export const worker = await startWorker(flow);
