/** One of the servers that replicas.js drives. Its tool writes each call to a file that all share. */
import { appendFileSync } from 'node:fs';
import { Agent, openStore, tool } from 'codewright';
import { serve } from 'codewright/server';
import { scriptedModel } from 'codewright/testing';

const [url = '', callsPath = ''] = process.argv.slice(2);

/** @param {{ role: string, content: string }[]} messages */
function reply(messages) {
  const from = messages.findLastIndex(({ content }) => content.includes('Note #'));
  const mark = /#(\S+)#/.exec(messages[from]?.content ?? '')?.[1];
  const hasWorked = messages.slice(from).some(({ role }) => role === 'assistant');
  // A call that a kill has cut off raises, and is not made again.
  const work = `try:\n    note("${mark}")\nexcept ToolError:\n    unknown = True
marks = globals().get("marks", []) + ["${mark}"]`;
  const answer = 'final_answer([marks, globals().pop("unknown", False)])';
  return `\`\`\`python\n${hasWorked ? answer : work}\n\`\`\``;
}

// A scripted model keeps its requests, so each call has a new one.
const model = {
  ...scriptedModel([]),
  doStream: (/** @type {never} */ call) => scriptedModel([reply]).doStream(call),
};
const note = tool({
  name: 'note',
  description: 'Notes a mark.',
  input: { type: 'object', properties: { mark: { type: 'string' } }, required: ['mark'] },
  execute: ({ mark }) => appendFileSync(callsPath, `${mark}\n`),
});

const store = await openStore(url);
const agent = new Agent({ model, store, tools: [note], sandbox: { backend: 'native' } });
const server = await serve({
  agent,
  port: 0,
  authenticate: ({ headers }) => ({ user: headers.get('x-user') ?? '' }),
});
process.send?.(server.url);

process.on('disconnect', async () => {
  await server.close();
  await agent.close();
  await store.close();
});
