import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { createCodeTool, openRegistry, openStore, tool } from '../../src/index.js';
import type { McpServerOptions } from '../../src/mcp.js';
import { openToolbox } from '../../src/tools/toolbox.js';
import { python, scriptedAgents } from '../support/agents.js';
import { scratchFolder } from '../support/scratch.js';
import { awkward, connect, everything, filesystem } from './servers.js';
import { copyOfRegistry } from './stored-registry.js';

const agentWith = await scriptedAgents();

const PLACES = ['docs', 'wiki', 'photos', 'archive', 'reports', 'shared', 'backup', 'inbox'];
const official = await Promise.all([filesystem('test/mcp'), everything].map(listOf));
/** The official servers' tools, under several names. */
const listed = PLACES.flatMap((place) =>
  official.flat().map((each) => ({ ...each, name: `${place}_${each.name}` })),
).slice(0, 200);

async function listOf(server: { command: string; args: string[] }) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ ...server, stderr: 'ignore' }));
  const { tools } = await client.listTools().finally(() => client.close());
  return tools.filter(({ execution }) => execution?.taskSupport !== 'required');
}

async function serve(list: object[], options?: McpServerOptions) {
  const file = join(scratchFolder(), 'tools.json');
  writeFileSync(file, JSON.stringify(list));
  return (await connect({ ...awkward(file), ...options })).tools;
}

async function promptWith(options: Parameters<typeof agentWith>[1]): Promise<string> {
  const { agent, model } = agentWith([python('final_answer(1)')], options);
  await agent.run('Go.');
  return model.requests[0]?.map(({ content }) => content).join('\n') ?? '';
}

test('with 200 tools, the prompt is at least 10 times smaller than with their schemas', async () => {
  const tools = await serve(listed);
  expect(tools).toHaveLength(200);
  const [bare, prompt] = [await promptWith({}), await promptWith({ tools })];
  for (const { name } of tools) expect(prompt).toContain(name.replaceAll('-', '_'));

  const schemas = listed.map(({ name, description, inputSchema }) => ({
    name,
    description,
    inputSchema,
  }));
  const signatures = [...(await openToolbox(tools)).values()].map(({ source }) => source);
  const rivals = { schemas: JSON.stringify(schemas), signatures: signatures.join('\n\n') };
  for (const [name, text] of Object.entries(rivals)) {
    const size = bare.length + text.length;
    const ratio = size / prompt.length;
    console.log(`${prompt.length} characters; with ${name}, ${size}: ${ratio.toFixed(1)} times`);
    expect(ratio).toBeGreaterThanOrEqual(10);
  }
});

test("up to 20 are shown in full, one's own always are, and names are bounded", async () => {
  const own = tool({ name: 'mine', description: 'My own.', execute: () => 1 });
  const few = await promptWith({ tools: [own, ...(await serve(listed.slice(0, 20)))] });
  expect(few).toContain('def docs_read_file(');
  expect(few).not.toContain('look_up_tools');

  const list = Array.from({ length: 400 }, (_, n) => ({
    name: `t${n}`,
    inputSchema: { type: 'object' },
  }));
  const many = await promptWith({ tools: [own, ...(await serve(list))] });
  expect(many.match(/^def \w+/gm)).toEqual(['def mine', 'def look_up_tools']);
  expect(many).toContain('t299, and 100 more');
});

test('the model finds tools by words or names, uncut, and may call any', async () => {
  const { agent, told } = agentWith(
    [
      python('print(look_up_tools("rename a file in the wiki"))'),
      python('look_up_tools("docs_echo, wiki_get-sum")'),
      python('print(look_up_tools("zzzz"))\ninbox_move_file(src="a")'),
      python('final_answer(inbox_move_file("a", "b"))'),
    ],
    { tools: await serve(listed) },
  );
  expect(await agent.run('Go.')).toMatchObject({
    answer: { name: 'inbox_move_file', input: { source: 'a', destination: 'b' } },
  });
  expect(told(1)).toContain('def wiki_move_file(source: str, destination: str)');
  expect(told(1)).toContain('Also matching: ');
  expect(told(1)).not.toContain('characters cut');
  expect(told(2).match(/def \w+/g)).toEqual(['def docs_echo', 'def wiki_get_sum']);
  expect(told(3)).toMatch(/Nothing matches.*Hint: .*look_up_tools\("inbox_move_file"\)/s);
});

test('a code tool that takes TypeScript looks up declarations', async () => {
  const tools = await serve(listed);
  const code = await createCodeTool({
    tools,
    language: 'typescript',
  });
  onTestFinished(() => code.close());
  expect(code.description).not.toContain('declare function docs_echo');
  const { observation } = await code.execute({
    code: 'console.log(await look_up_tools({ query: "docs_echo" }))',
  });
  expect(observation).toContain('declare function docs_echo(');
});

test("a run that used both a registry's search and the look-up can be resumed", async () => {
  const store = await openStore(join(scratchFolder(), 'runs.db'));
  onTestFinished(() => store.close());
  const registry = await openRegistry(copyOfRegistry());
  const options = async () => ({
    store,
    registry,
    tools: await serve(listed, { needsApproval: ['docs_echo'] }),
  });

  const first = agentWith(
    [
      python('saved = search_tools("twice")\nfound = look_up_tools("docs_echo")'),
      python('final_answer([len(saved), found[:13], docs_echo("hi")["input"]])'),
    ],
    await options(),
  );
  const paused = await first.agent.run('Go.');
  if (paused.status !== 'paused') return expect.unreachable(paused.status);

  const approvals = Object.fromEntries(paused.approvals.map(({ id }) => [id, { approved: true }]));
  const { agent } = agentWith([], await options());
  expect(await agent.resume(paused.runId, { approvals })).toMatchObject({
    answer: [1, 'def docs_echo', { message: 'hi' }],
  });
});
